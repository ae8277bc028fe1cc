"""Calls the functions that a case's `$check`s name, and reads what they return.

One process serves a file for the whole run, a call at a time. So a function need not be safe for
threads, and its time-out counts only its own work.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from heyllm_core.checks import trajectory
from heyllm_core.errors import Unverified, suggest
from heyllm_core.hosts.host import HostError, TimedOut
from heyllm_core.hosts.services import Service, checks_in
from heyllm_core.kinds.unseen import sees_tool_calls
from heyllm_core.matchers.functions import Ruling, Target, target_of
from heyllm_core.model.cases import subject_of
from heyllm_core.model.observation import Observation
from heyllm_core.model.values import JsonObject
from heyllm_core.suite.endpoints import shows_calls
from heyllm_core.text.display import show, tail
from heyllm_core.text.jsontext import as_text, is_number
from heyllm_exec.context import Context

_TIMEOUT_MS = 30_000
_KEYS = ("pass", "score", "reason")
_SPEAKERS = ("system", "user", "assistant")


class Functions:
    def __init__(self, context: Context, targets: list[Target]) -> None:
        """Loads them, so that one which cannot start costs no call to a model."""
        self._context = context
        self._timeout = context.case.get("settings", {}).get("checkTimeoutMs", _TIMEOUT_MS) / 1000
        subject, request = subject_of(context.case), context.resolved.get("request", {})
        self._sees_calls = context.is_tapped or (
            sees_tool_calls(subject) if subject else shows_calls(request)
        )
        self._hosts = {target.file: self._host_of(target) for target in targets}

    def _host_of(self, target: Target) -> Service:
        context, case = self._context, self._context.case
        root, folder = context.given.get("checksIn", (context.root, context.folder))
        key = root, folder, target, *case["layer"].get("env", ())
        if key not in context.session.check_hosts:
            child = context.environment.child_settings._replace(root=Path(root))
            host = checks_in(Path(folder, target.file), child)
            self._send(host, target, {})
            context.session.check_hosts[key] = host
        return context.session.check_hosts[key]

    def caller(
        self, seen: Observation, scores: dict[str, list[float]]
    ) -> Callable[[str, Any], Ruling]:
        """For one observation. Each score is added to `scores`, under its function's name."""

        def call(written: str, value: Any) -> Ruling:
            target = target_of(written)
            if target is None or target.file not in self._hosts:
                raise Unverified(f"$check cannot call {show(written)}; write it in the case itself")
            answer = self._send(
                self._hosts[target.file], target, {"arguments": [value, self._surroundings(seen)]}
            )
            if "assertion" in answer:
                return Ruling(False, answer["assertion"] or "an assertion failed")
            returned = _understood(answer["returned"], written)
            if returned.get("score") is not None:
                scores.setdefault(target.function, []).append(returned["score"])
            return Ruling(returned["pass"], as_text(returned.get("reason") or ""))

        return call

    def _surroundings(self, seen: Observation) -> JsonObject:
        context, reply = self._context, seen.reply or ""
        cells = context.environment.restore(context.case.get("row", {}).get("vars", {}))
        said = [line for line in seen.exchange() if line["role"] in _SPEAKERS]
        answer = [] if seen.reply is None else [{"role": "assistant", "content": reply}]
        return {
            "vars": context.environment.variables | cells,
            "reply": reply,
            # An empty list would say that there were none.
            "toolCalls": trajectory.tool_calls(seen) if self._sees_calls else None,
            "messages": [*said, *answer],
            "data": seen.model_steps[-1].get("data") if seen.model_steps else None,
        }

    def _send(self, host: Service, target: Target, message: JsonObject) -> Any:
        try:
            return host.call({"name": target.function, **message}, self._timeout)[0]
        except HostError as error:
            host.show_output()
            fix = "; raise settings.checkTimeoutMs" if isinstance(error, TimedOut) else ""
            said = f"{target.file}:{target.function}: {error}{fix}\n{tail(error.trace, 1000)}"
            raise Unverified(said.rstrip(), "$check") from error


def _understood(returned: Any, written: str) -> JsonObject:
    if isinstance(returned, bool):
        return {"pass": returned}
    if not isinstance(returned, dict) or not isinstance(returned.get("pass"), bool):
        found = "nothing" if returned is None else show(returned)
        wanted = "true or false, or {pass, score, reason}"
        raise Unverified(f"{written} returned {found}; it must return {wanted}")
    for key in sorted(returned.keys() - _KEYS):
        raise Unverified(f"{written} returned the unknown key '{key}'; {suggest(key, _KEYS)}")
    if (score := returned.get("score")) is not None and not (is_number(score) and 0 <= score <= 1):
        raise Unverified(f"{written} returned the score {show(score)}; a score is from 0 to 1")
    return returned
