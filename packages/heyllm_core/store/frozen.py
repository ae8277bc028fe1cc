"""Frozen calls and frozen judgments. Each has one file for each case."""

from pathlib import Path
from typing import Any, cast

import msgspec

from heyllm_core.model.calls import Recording
from heyllm_core.model.values import JsonObject
from heyllm_core.store import files

_FIELDS = {
    "fingerprint": str,
    "item": str,
    "criterion": str,
    "model": str,
    "verdict": str,
    "votes": list,
}


class FrozenCalls(files.CaseFiles):
    NAME = "calls"

    def get(self, case_id: str) -> list[Recording]:
        path = self.path_of(case_id)
        return self.load(path)[1] if path.exists() else []

    def of_layer(self, case_id: str) -> list[Recording]:
        """Those of every case in the layer of this one."""
        paths = sorted(self.path_of(case_id).parent.glob("*.json"))
        return [recording for path in paths for recording in self.load(path)[1]]

    def load(self, path: Path) -> tuple[str, list[Recording]]:
        content = files.read(path, id=str, calls=list)
        calls = checked(content["calls"], path)
        for call in calls:
            call["request"] = self.shared.unpack(call["request"], path)
        return content["id"], calls

    def put(self, case_id: str, calls: list[Recording]) -> None:
        if not calls:
            self.remove(case_id)
            return
        packed = [{**call, "request": self.shared.pack(call["request"])} for call in calls]
        self.shared.write_for([call["request"] for call in packed])
        # An app may depend on the order of an answer's keys.
        files.write(self.path_of(case_id), {"id": case_id, "calls": packed}, sort=False)


def checked(calls: list[Any], path: Path) -> list[Recording]:
    for number, call in enumerate(calls, 1):
        try:
            has_a_body = msgspec.convert(call, Recording).keys() & {"json", "events", "base64"}
        except msgspec.ValidationError:
            has_a_body = set()
        if not has_a_body:
            raise files.Unreadable(path, f"call {number} is damaged; restore it from git")
    return cast(list[Recording], calls)


class Judgments(files.CaseFiles):
    NAME = "judgments"

    def get(self, case_id: str) -> list[JsonObject]:
        path = self.path_of(case_id)
        return self.load(path)[1] if path.exists() else []

    def load(self, path: Path) -> tuple[str, list[JsonObject]]:
        content = files.read(path, id=str, verdicts=list)
        for verdict in content["verdicts"]:
            for name, kind in _FIELDS.items():
                if not isinstance(verdict, dict) or not isinstance(verdict.get(name), kind):
                    raise files.Unreadable(
                        path, f"a verdict has no valid '{name}'; restore it from git"
                    )
        return content["id"], content["verdicts"]

    def put(self, case_id: str, verdicts: list[JsonObject]) -> None:
        ordered = sorted(verdicts, key=lambda verdict: (verdict["item"], verdict["fingerprint"]))
        if ordered:
            files.write(self.path_of(case_id), {"id": case_id, "verdicts": ordered})
        else:
            self.remove(case_id)
