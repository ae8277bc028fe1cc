"""Holds back a pass that rests on a service not being called, until some call to it is seen.

A client that ignores the proxy calls its service unseen, and would pass every check for absence.
"""

import threading
from collections.abc import Iterator

from heyllm_core import kinds
from heyllm_core.checks.service_requests import services_ruled_out
from heyllm_core.cli.flags import EXEC
from heyllm_core.model.records import Notice, Result, notice
from heyllm_core.model.status import Failure, Status
from heyllm_core.text import jsontext
from heyllm_core.text.display import some
from heyllm_core.text.unlisted import saw_no_call


class UnseenServices:
    """For one run. Threads may share it."""

    def __init__(self) -> None:
        self._listed: set[str] = set()  # for the cases that ran
        self._seen: set[str] = set()
        self._held: list[tuple[Result, set[str]]] = []
        self._lock = threading.Lock()

    def note_call_to(self, service: str) -> None:
        self._seen.add(service)

    def note(self, result: Result) -> None:
        for attempt in result.get("attempts", ()):
            self._listed.update(result.get("case", {}).get("services", ()))
            steps = attempt.get("steps", ())
            self._seen.update(str(s.get("service")) for s in steps if "service" in s)

    def holds(self, result: Result, line: bytes) -> bool:
        """Whether it is held back. `line` is the result with its secrets masked."""
        if "services" not in result.get("case", ()):
            return False
        with self._lock:
            self.note(result)
            if unseen := _ruled_out_by(result) - self._seen:
                self._held.append((jsontext.loads(line), unseen))
            return bool(unseen)

    def released(self, *, is_over: bool) -> list[Result]:
        """Those that need wait no longer. Once the run `is_over`, that is all of them."""
        with self._lock:
            held = [(result, unseen - self._seen) for result, unseen in self._held]
            self._held = [(result, unseen) for result, unseen in held if unseen and not is_over]
        ready = ((result, unseen) for result, unseen in held if is_over or not unseen)
        return [_unverified(result, unseen) if unseen else result for result, unseen in ready]

    def notices(self) -> Iterator[Notice]:
        for name in sorted(self._listed - self._seen):
            yield notice("warning", saw_no_call(name), EXEC)


def _ruled_out_by(result: Result) -> set[str]:
    if result["status"] not in (Status.PASS, Status.PENDING):
        return set()
    case = result["case"]
    expects = (block.expect for block in kinds.of(case).blocks(result.get("resolved", {})))
    specs = [expect["serviceCalls"] for expect in expects if "serviceCalls" in expect]
    return {name for spec in specs for name in services_ruled_out(spec, case["services"])}


def _unverified(result: Result, unseen: set[str]) -> Result:
    message = (
        f"nothing was verified: no case of this run called {some(sorted(unseen))}, so the tap may "
        "not see such calls. Run it with a case that does, or see the warning below"
    )
    failures = [Failure("serviceCalls", message).record()]
    attempts = [attempt.copy() for attempt in result["attempts"]]
    for attempt in attempts:
        attempt["status"] = Status.UNVERIFIED
        attempt.pop("briefs", None)
    return result | {"status": Status.UNVERIFIED, "failures": failures, "attempts": attempts}
