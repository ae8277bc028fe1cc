"""Misses: the cases that failed when their neighbours were given baselines.

Only passes become baselines, so baselines alone would say that every case always passed. Together
with these files they tell how the suite did the first time that each version was recorded.
"""

from collections.abc import Iterator
from pathlib import Path

from heyllm_core.model.values import JsonObject
from heyllm_core.statistics import Tally
from heyllm_core.store import files


class Misses:
    def __init__(self, store: Path) -> None:
        """`store` is a .heyllm folder."""
        self.folder = store / "misses"

    def get(self, case_id: str) -> JsonObject | None:
        path = files.case_file(self.folder, case_id)
        return self.load(path) if path.exists() else None

    def load(self, path: Path) -> JsonObject:
        miss = files.read(path, id=str, setup=str, usual=dict)
        check_usual(miss, path)
        return miss

    def all(self) -> Iterator[JsonObject]:
        return map(self.load, files.case_files(self.folder))

    def put(self, miss: JsonObject) -> None:
        files.write(files.case_file(self.folder, miss["id"]), miss)

    def remove(self, case_id: str) -> None:
        files.case_file(self.folder, case_id).unlink(missing_ok=True)


def usual_field(tally: Tally) -> JsonObject:
    return {"passes": tally[0], "attempts": sum(tally)}


def usual_of(holder: JsonObject) -> Tally | None:
    """From a baseline or a miss."""
    usual = holder.get("usual")
    return (usual["passes"], usual["attempts"] - usual["passes"]) if usual else None


def check_usual(holder: JsonObject, path: Path) -> None:
    if "usual" not in holder:
        return
    usual = holder["usual"] if isinstance(holder["usual"], dict) else {}
    passes, attempts = usual.get("passes"), usual.get("attempts")
    if not (isinstance(passes, int) and isinstance(attempts, int) and 0 <= passes <= attempts):
        cause = "its `usual` is not a count of passes and attempts; restore it from git"
        raise files.Unreadable(path, cause)
