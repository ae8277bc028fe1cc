"""The record: all that heyllm commits of a project's cases, as its tools read and change it."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from heyllm_core.cli import lifecycle
from heyllm_core.errors import Refusal, Unverified
from heyllm_core.model.calls import Recording
from heyllm_core.model.cases import Case
from heyllm_core.model.recorded import CALLS, CASE, JUDGMENTS, accepted_rate, newest_in
from heyllm_core.model.values import JsonObject
from heyllm_core.store import files
from heyllm_core.store.index import Index, Version
from heyllm_core.store.media import MediaStore
from heyllm_core.store.packs import Key
from heyllm_core.text import jsontext

_Found = TypeVar("_Found")
_MOST_TRIES = 5


class _Unsaved(NamedTuple):
    value: bytes  # as JSON, which takes far less memory
    case: Case | None


class Record:
    """Threads may share it. What is put is read back at once, and stored by `save`."""

    def __init__(self, store: Path) -> None:
        """`store` is a .heyllm folder."""
        self.store = store
        self._index: Index | None = None
        self._unsaved: dict[Key, _Unsaved] = {}
        self._lock = threading.RLock()

    def look(self, into: Callable[[Index], _Found]) -> _Found:
        """Another tool of the pipe may replace a file while we read, and then we begin again."""
        for _ in range(_MOST_TRIES):
            try:
                with self._lock:
                    index = self._index = self._index or Index(self.store)
                return into(index)
            except FileNotFoundError as error:
                self._index, gone = None, error
        raise files.Unreadable(Path(gone.filename), f"cannot read it: {gone.strerror}")

    def versions(self, kind: str, case_id: str) -> list[Version]:
        """There are several only after a merge. Then the one to go by is the first."""
        key = kind, case_id
        if unsaved := self._unsaved.get(key):
            return [Version("", value)] if (value := jsontext.loads(unsaved.value)) else []
        found = self.look(lambda index: index.versions(key))
        if len(found) < 2:
            return found
        if kind == CASE:
            return _by_weight(found, self.look(lambda index: index.before_the_branches(key)))
        firsts = [each.write for each in self.versions(CASE, case_id)[:1]]
        return sorted(found, key=lambda each: each.write not in firsts)

    def ids(self, kind: str) -> list[str]:
        return self.look(lambda index: sorted(index.ids(kind)))

    def has_any(self, kind: str, layer: str = "") -> bool:
        return self.look(lambda index: any(True for _ in index.ids(kind, layer)))

    def baseline(self, case_id: str) -> JsonObject | None:
        """Ours, or else the npm tool's."""
        for version in self.versions(CASE, case_id):
            if "baseline" in version.value:
                return {"id": case_id, **version.value["baseline"]}
        return self.from_npm.get(case_id)

    @property
    def from_npm(self) -> dict[str, JsonObject]:
        return self.look(lambda index: index.old_files.from_npm)

    def calls(self, case_id: str) -> list[Recording]:
        """After a merge, those of both branches, since either may hold today's requests."""
        return [call for each in self.versions(CALLS, case_id) for call in each.value]

    def calls_beside(self, case_id: str) -> Iterator[Recording]:
        """Those of the cases in its layer that made calls such as embeddings, the busiest first."""
        layer = case_id.partition("/")[0]

        def busiest(index: Index) -> list[str]:
            listed = (
                pair for each in index.sources for pair in each.listed.get("relays", {}).items()
            )
            ids = [each for each, _ in sorted(listed, key=lambda pair: -pair[1])]
            return [*dict.fromkeys([*ids, *index.old_files.ids(CALLS, layer)])]

        # Every frozen case asks for these, and few take any, so nothing is read until one does.
        for each in self.look(busiest):
            if each.startswith(f"{layer}/"):
                yield from self.calls(each)

    def verdicts(self, case_id: str) -> list[JsonObject]:
        """Where two branches got different verdicts on one output, a failure counts."""
        found: dict[str, JsonObject] = {}
        for verdict in (v for each in self.versions(JUDGMENTS, case_id) for v in each.value):
            if verdict["fingerprint"] not in found or verdict["verdict"] == "fail":
                found[verdict["fingerprint"]] = verdict
        return list(found.values())

    def put(self, kind: str, case_id: str, value: Any, case: Case | None = None) -> None:
        """An empty value removes the entry. `case` tells what is to be masked in it."""
        unsaved = _Unsaved(jsontext.dumps(value or None), case)
        with self._lock:
            self._unsaved[kind, case_id] = unsaved

    def save(self) -> list[Key]:
        """Stores all that was put as one file, and returns the entries that it changed."""
        with self._lock:
            if not self._unsaved:
                return []
            from heyllm_core.store import masking, writing  # Most runs write nothing.

            values = {key: jsontext.loads(each.value) for key, each in self._unsaved.items()}
            cases = {key: each.case for key, each in self._unsaved.items() if each.case}
            values = masking.masked(values, cases, self.store.parent)
            media = MediaStore(self.store.parent)
            for key in (key for key in cases if key[0] == CASE):
                media.freeze(values[key])
            with writing.locked(self.store) as index:
                changed = writing.add(self.store, values, index)
            self._unsaved, self._index = {}, None
            return changed

    @property
    def needs_migration(self) -> bool:
        return self.look(lambda index: index.old_files.are_there)

    def migrate(self, cases: Mapping[str, Case]) -> int:
        """Moves the files of version 1 into one of today's, and says how many there were."""
        if not (number := self.look(lambda index: len(index.old_files.paths()))):
            return 0
        from heyllm_core.store import masking, writing

        with self._lock, writing.locked(self.store) as index:
            for problem in index.old_files.misplaced():
                raise Refusal(problem)
            values = {key: index.old_files.get(*key) for key in index.only_in_old_files()}
            any_case = next(iter(cases.values()), Case(id="", name=""))  # for its settings
            own = {key: cases.get(key[1], any_case) for key in values}
            values = masking.masked(values, own, self.store.parent, only_if_sent=True)
            writing.migrate(self.store, values, index)
            self._index = None
        return number


def _by_weight(versions: Iterable[Version], base: Any) -> list[Version]:
    """As in a merge of text, the branch that changed more counts.

    Without their common past, it is the one that accepted a fall, and else the stricter.
    """
    before = newest_in(base) if base else None

    def weight(version: Version) -> tuple[float, ...]:
        held = newest_in(version.value)
        rate, score = accepted_rate(held), held.get("score", 0)
        leaks = len(held.get("accepted", {}).get("leaks", ()))
        if before is None:
            return held.get("accepted", {}).get("falls", 0), -leaks, rate, score
        has_new_leaks = leaks != len(before.get("accepted", {}).get("leaks", ()))
        moves = abs(rate - accepted_rate(before)), abs(score - before.get("score", 0))
        return has_new_leaks, *moves, -leaks, rate, score

    return sorted(versions, key=weight, reverse=True)


_records: dict[Path, Record] = {}


def record_in(store: Path) -> Record:
    """The one that all of this process shares."""
    if store not in _records:
        if not _records:
            lifecycle.at_exit(_save_what_is_paid_for)
        _records.setdefault(store, Record(store))
    return _records[store]


def record_at(root: Path) -> Record:
    return record_in(root / ".heyllm")


def save_all() -> None:
    """A tool calls this before it passes a run's `end` on, so that the next finds its entries."""
    for record in list(_records.values()):
        try:
            record.save()
        except Unverified as error:  # A pattern ran out of time.
            raise Refusal(f"nothing was stored: {error.message}") from error


def _save_what_is_paid_for() -> None:
    with contextlib.suppress(Refusal):
        save_all()
