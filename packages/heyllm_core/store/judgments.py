"""Frozen judgments: a judge's verdicts, one file for each case."""

from pathlib import Path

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
