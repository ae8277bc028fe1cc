"""Folds calls through a reducer, keeping the state and the effects."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

from heyllm_core.errors import Failed
from heyllm_core.model.attempts import CallRecord
from heyllm_core.model.observation import ReducerState
from heyllm_core.model.steps import ReducerStep
from heyllm_core.model.values import JsonObject
from heyllm_core.text.display import show
from heyllm_exec.checkpoint import AttemptLog
from heyllm_exec.context import Context
from heyllm_exec.reducers.command import CommandReducer
from heyllm_exec.reducers.module import ModuleReducer

_TIMEOUT_MS = 30_000


class Fold:
    """One attempt's reducer. Each has a process of its own, so that no state can leak."""

    def __init__(self, spec: Mapping[str, Any], context: Context, log: AttemptLog) -> None:
        self._log = log
        self.state = spec.get("initialState", {})
        self.effects: list[Any] = []
        self._calls = 0
        try:
            kind = ModuleReducer if "module" in spec else CommandReducer
            self._reducer = kind(spec, context, _TIMEOUT_MS)
        except Failed as error:
            raise Failed(error.message, "reducer") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._log.steps:
            self._log.fields.update({"state": self.state, "effects": self.effects})
        self._reducer.close()

    def apply(self, calls: Iterable[CallRecord]) -> None:
        for call in calls:
            sent: JsonObject = {"name": call["name"], "args": call.get("args", {})}
            try:
                answer = self._reducer.step(self._calls, self.state, sent)
                effects = [] if answer.get("effects") is None else answer["effects"]
                if not isinstance(effects, list):
                    raise Failed(f"the reducer's effects must be a list, not {show(effects)}")
            except Failed as error:
                raise Failed(error.message, f"call {self._calls + 1} ({call['name']})") from error
            self._calls += 1
            self.state = answer["state"]
            self.effects = [*self.effects, *effects]
            self._log.add(ReducerStep(type="reducer", name=call["name"], effects=effects))

    def finish(self) -> None:
        try:
            self._reducer.finish()
        except Failed as error:
            raise Failed(error.message, "reducer") from error

    def observed(self, label: str = "") -> ReducerState:
        return ReducerState(self.state, self.effects, label)
