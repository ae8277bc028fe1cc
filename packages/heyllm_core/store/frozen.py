"""Frozen calls and frozen judgments. Each has one file for each case."""

from pathlib import Path
from typing import Any, cast

from heyllm_core.model.calls import Recording
from heyllm_core.model.values import JsonObject
from heyllm_core.store import files
from heyllm_core.store.files import SharedValues

_FIELDS_OF_A_CALL = {
    "method": str,
    "path": str,
    "request": object,
    "status": int,
    "contentType": str,
}
_FIELDS = {
    "fingerprint": str,
    "item": str,
    "criterion": str,
    "model": str,
    "verdict": str,
    "votes": list,
}


class FrozenCalls:
    def __init__(self, store: Path) -> None:
        """`store` is a .heyllm folder."""
        self.folder = store / "calls"
        self._shared = SharedValues(store)

    def get(self, case_id: str) -> list[Recording]:
        path = files.case_file(self.folder, case_id)
        return self.load(path)[1] if path.exists() else []

    def of_layer(self, case_id: str) -> list[Recording]:
        """Those of every case in the layer of this one."""
        paths = sorted(files.case_file(self.folder, case_id).parent.glob("*.json"))
        return [recording for path in paths for recording in self.load(path)[1]]

    def load(self, path: Path) -> tuple[str, list[Recording]]:
        content = files.read(path, id=str, calls=list)
        calls = checked(content["calls"], path)
        for call in calls:
            call["request"] = self._shared.unpack(call["request"], path)
        return content["id"], calls

    def put(self, case_id: str, calls: list[Recording]) -> None:
        path = files.case_file(self.folder, case_id)
        if not calls:
            path.unlink(missing_ok=True)
            return
        packed = [{**call, "request": self._shared.pack(call["request"])} for call in calls]
        self._shared.write_for([call["request"] for call in packed])
        # An app may depend on the order of an answer's keys.
        files.write(path, {"id": case_id, "calls": packed}, sort=False)


def checked(calls: list[Any], path: Path) -> list[Recording]:
    for number, call in enumerate(calls, 1):
        is_sound = isinstance(call, dict) and all(
            name in call and isinstance(call[name], kind)
            for name, kind in _FIELDS_OF_A_CALL.items()
        )
        if not is_sound or not _has_a_body(call):
            raise files.Unreadable(path, f"call {number} is damaged; restore it from git")
    return cast(list[Recording], calls)


def _has_a_body(call: dict[str, Any]) -> bool:
    events = call.get("events")
    has_events = isinstance(events, list) and all(isinstance(event, str) for event in events)
    return "json" in call or has_events or isinstance(call.get("base64"), str)


class Judgments:
    def __init__(self, store: Path) -> None:
        """`store` is a .heyllm folder."""
        self.folder = store / "judgments"

    def get(self, case_id: str) -> list[JsonObject]:
        path = files.case_file(self.folder, case_id)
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
        path = files.case_file(self.folder, case_id)
        if verdicts:
            ordered = sorted(
                verdicts, key=lambda verdict: (verdict["item"], verdict["fingerprint"])
            )
            files.write(path, {"id": case_id, "verdicts": ordered})
        else:
            path.unlink(missing_ok=True)
