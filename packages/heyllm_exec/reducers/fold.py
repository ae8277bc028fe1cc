"""Folds calls through a reducer, keeping the state and the effects."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

from heyllm_core.errors import Failed
from heyllm_core.hosts.host import Died, Host, HostError, node_argv, python_argv
from heyllm_core.model.attempts import CallRecord
from heyllm_core.model.observation import ReducerState
from heyllm_core.model.steps import ReducerStep
from heyllm_core.model.values import JsonObject
from heyllm_core.text.display import show, tail
from heyllm_exec.checkpoint import AttemptLog
from heyllm_exec.context import Context
from heyllm_exec.reducers.command import CommandReducer

_TIMEOUT_MS = 30_000


class ModuleReducer:
    """A reducer in a JavaScript or Python file.

    The state stays in the host between calls, so that it may hold a Set or a dataclass. We see a
    JSON picture of each output, and tell the host which part of it to carry on with.
    """

    def __init__(self, spec: Mapping[str, Any], context: Context, timeout_ms: int) -> None:
        file = context.folder / spec["module"]
        if not file.is_file():
            raise Failed(f"no file '{spec['module']}'; paths start at the folder of the YAML file")
        if file.suffix == ".py":
            target = f"{file}:{spec.get('export', 'reduce')}"
            argv = python_argv(
                context.environment.child_settings.interpreter, "reducer", target, str(context.root)
            )
        else:
            argv = node_argv("reducer", str(file), spec.get("export", "default"))
        command = context.command(argv, spec, timeout_ms)
        self._timeout = command.timeout
        self._carry = "given"
        try:
            self._host = Host(command)
        except HostError as error:
            raise Failed(_words(f"{spec['module']} did not load: {error}", error.trace)) from error

    def step(self, _index: int, state: Any, call: JsonObject) -> JsonObject:
        message = {"carry": self._carry, "call": call, "state": state}
        try:
            output = self._host.call(message, self._timeout)
        except HostError as error:
            said = self._host.take_chatter() if isinstance(error, Died) else error.trace
            raise Failed(_words(f"the reducer failed: {error}", said)) from error
        if output is None:
            raise Failed("the reducer returned nothing; return the state, even if it is unchanged")
        if _is_mistake(output, state):
            raise Failed(
                f"the reducer must return a state or {{state, effects}}, not {show(output)}"
            )
        if not _is_envelope(output, state):
            self._carry = "output"
            return {"state": output}
        self._carry = "inner" if "state" in output else "same"
        return {"state": state, **output}

    def finish(self) -> None:
        pass

    def close(self) -> None:
        self._host.kill()


def _words(message: str, more: str) -> str:
    return f"{message}\n{tail(more, 1000)}".rstrip()


def _is_mistake(output: Any, before: Any) -> bool:
    """A near miss of {state, effects}. Taken for a state, it would lose its effects in silence."""
    known = before.keys() if isinstance(before, dict) else ()
    keys = output.keys() - known if isinstance(output, dict) else set()
    return (keys == {"error"} and len(output) == 1 and bool(known)) or keys >= {"state", "effect"}


def _is_envelope(output: Any, before: Any) -> bool:
    """Whether `output` is {state, effects}, and not a state that has such a key of its own."""
    if not isinstance(output, dict) or not output.keys() & {"state", "effects"}:
        return False
    if isinstance(before, dict) and (own := before.keys() & {"state", "effects"}):
        return isinstance(output.get("state"), dict) and own <= output["state"].keys()
    return output.keys() <= {"state", "effects"} or output.keys() >= {"state", "effects"}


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
