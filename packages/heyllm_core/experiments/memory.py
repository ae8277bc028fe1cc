"""Keeps how each probe of a case came out, so that `--resume` does not pay for it again."""

from collections import Counter
from typing import cast

from heyllm_core.identity.setup import probe_key
from heyllm_core.model.attempts import Attempt
from heyllm_core.model.cases import Case
from heyllm_core.model.records import Result, Start, new_start
from heyllm_core.model.status import FailureRecord
from heyllm_core.model.steps import Step, errors_in
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.store.cache import Journal
from heyllm_core.store.local import store_at
from heyllm_core.store.runs import RunLog
from heyllm_core.text import jsontext


class ProbeMemories:
    """Those of one run."""

    def __init__(self, start: Start | None, *, resume: bool) -> None:
        resumed = start if start and resume else new_start()  # Only heyllm-exec notes a new run.
        self._run_log = RunLog(resumed, store_at, resume=resume, changed_only=False)

    def of(self, environment: CaseEnvironment) -> "ProbeMemory":
        policy = self._run_log.policy(environment.case, environment.root, ())
        journal = Journal(store_at(environment.root), environment.case["id"], policy)
        return ProbeMemory(journal, environment)


class ProbeMemory:
    """It holds no reply: only what the rules read."""

    def __init__(self, journal: Journal, environment: CaseEnvironment) -> None:
        self._journal = journal
        self._environment = environment
        self._sent: Counter[str] = Counter()

    def next_slot(self, probe: Case) -> str:
        key = probe_key(probe, probe["root"] == str(self._environment.root), self._environment)
        self._sent[key] += 1
        return f"probe {key} {self._sent[key]}"

    def get(self, slot: str) -> Result | None:
        result: Result | None = self._journal.get(slot, "")
        return result

    def forget(self) -> None:
        if self._sent:
            self._journal.forget("probe ")

    def put(self, slot: str, result: Result) -> None:
        attempt: Attempt = {"judgments": []} if "judgments" in result["attempts"][0] else {}
        if result["attempts"][0].get("unpatched"):
            attempt["unpatched"] = True
        if errors_in(result["attempts"][0].get("steps", ())):
            attempt["steps"] = [cast(Step, {"type": "call", "error": "left out"})]
        attempt["status"] = result["status"]
        attempt["failures"] = [_outline(each) for each in result["attempts"][0].get("failures", ())]
        kept = {"type": "result", "id": result["id"], "status": result["status"]}
        self._journal.put(slot, "", jsontext.dumps({**kept, "attempts": [attempt]}))


def _outline(failure: FailureRecord) -> FailureRecord:
    outline: FailureRecord = {"path": failure["path"], "message": "it failed in a probe"}
    if failure.get("forbidden") and "expected" in failure:
        outline |= {"forbidden": True, "expected": failure["expected"]}
    return outline
