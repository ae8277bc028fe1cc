"""A store of fakellm-assert: one JSON object from fingerprints to verdicts."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from heyllm_core.store import files
from heyllm_snap.entries import Entry, Findings

FOLDER = Path(".fakellm/judgments")
_FIELDS = "criterion fingerprint judge_model judged_at reasoning response_excerpt verdict".split()


class FakellmStore:
    has_cases = False

    def __init__(self, path: Path) -> None:
        self.path = path
        self._records: dict[str, Any] = files.read_json(path)
        if not isinstance(self._records, dict):
            raise files.Unreadable(path, "it must be a JSON object of verdicts")

    def entries(self) -> Iterator[Entry]:
        for key, record in self._records.items():
            if not isinstance(record, dict):
                raise files.Unreadable(
                    self.path, f"{key[:12]} is not a verdict; `verify` lists such"
                )
            model, criterion, verdict = (
                str(record.get(k, "")) for k in ("judge_model", "criterion", "verdict")
            )
            yield Entry(key, model, record, None, criterion, verdict)

    def verify(self) -> Findings:
        problems = [
            f"{key[:12]}: {problem}"
            for key, record in self._records.items()
            for problem in _problems(key, record)
        ]
        return Findings(len(self._records), problems)

    def remove(self, doomed: list[Entry]) -> None:
        gone = {entry.fingerprint for entry in doomed}
        kept = {key: record for key, record in self._records.items() if key not in gone}
        # Byte for byte as fakellm writes it.
        files.replace(self.path, (json.dumps(kept, indent=2, sort_keys=True) + "\n").encode())


def _problems(key: str, record: Any) -> Iterator[str]:
    if not isinstance(record, dict):
        yield "the record is not an object"
        return
    if missing := [name for name in _FIELDS if name not in record]:
        yield f"missing fields: {', '.join(missing)}"
    if "verdict" in record and record["verdict"] not in ("pass", "fail"):
        yield "the verdict is neither pass nor fail"
    if record.get("fingerprint") and record["fingerprint"] != key:
        yield "its fingerprint differs from its key"
    if record.get("verdict") == "fail" and not str(record.get("reasoning") or "").strip():
        yield "a failing verdict has no reasoning"
