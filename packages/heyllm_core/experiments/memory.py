"""Keeps how each probe of a case came out, so that `--resume` does not pay for it again."""

from collections import Counter
from typing import cast

from heyllm_core.identity.setup import probe_key
from heyllm_core.model.attempts import Attempt
from heyllm_core.model.cases import Case
from heyllm_core.model.records import Result
from heyllm_core.model.steps import Step
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.store.cache import Journal
from heyllm_core.text import jsontext


class ProbeMemory:
    """It holds no reply: only what the sequential test reads."""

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
        if any("error" in step for step in result["attempts"][0].get("steps", ())):
            attempt["steps"] = [cast(Step, {"type": "call", "error": "left out"})]
        kept = {"type": "result", "id": result["id"], "status": result["status"]}
        self._journal.put(slot, "", jsontext.dumps({**kept, "attempts": [attempt]}))
