"""Which files of the record hold an entry, and which version of it is the current one.

Each write names the earlier ones that it knew of. A version is current unless a write that holds
the same entry knew of it. So after a merge, an entry that both branches wrote has two.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from heyllm_core.model.recorded import KINDS
from heyllm_core.store import version1
from heyllm_core.store.packs import FIRST_PARTS, Key, Listed, Pack

FOLDER = "record"


class Source(NamedTuple):
    """A write, in the file that holds it."""

    name: str
    after: frozenset[str]
    listed: Listed
    pack: Pack

    def all_keys(self) -> Iterator[Key]:
        return ((kind, each) for kind, ids in self.listed["lines"].items() for each in ids)

    def removes(self, key: Key) -> bool:
        return self.listed["lines"][key[0]][key[1]] is None

    def value_of(self, key: Key) -> Any:
        line = self.listed["lines"][key[0]][key[1]]
        return None if line is None else self.pack.value_at(line)

    def knew_of(self, other: "Source") -> bool:
        return other.name in self.after or (other.name == version1.WRITE != self.name)


class Version(NamedTuple):
    write: str
    value: Any


class Index:
    """A .heyllm folder as it was when this was made. Of each file it reads the first line."""

    def __init__(self, store: Path) -> None:
        self.old_files = version1.OldFiles(store)
        self.packs = [Pack(path) for path in sorted((store / FOLDER).glob(FIRST_PARTS))]
        self.sources = [
            Source(listed.get("name", pack.name), frozenset(listed["after"]), listed, pack)
            for pack in self.packs
            for listed in pack.writes
        ]

    def holders(self, key: Key) -> list[Source]:
        return [each for each in self.sources if key[1] in each.listed["lines"].get(key[0], ())]

    def current(self, key: Key) -> list[Source]:
        return _latest(self.holders(key))

    def versions(self, key: Key) -> list[Version]:
        """The current ones that differ. A removal on one branch yields to a change on another."""
        if not (holders := self.holders(key)):
            old = self.old_files.get(*key)
            return [Version(version1.WRITE, old)] if old else []
        versions: list[Version] = []
        for source in _latest(holders):
            value = source.value_of(key)
            if value is not None and all(value != each.value for each in versions):
                versions.append(Version(source.name, value))
        return versions

    def before_the_branches(self, key: Key) -> Any:
        """The value that all current versions replaced, unless it has been pruned."""
        holders = self.holders(key)
        current = _latest(holders)
        common = _latest([old for old in holders if all(new.knew_of(old) for new in current)])
        return common[0].value_of(key) if common else None

    def ids(self, kind: str, layer: str = "") -> Iterator[str]:
        """Of the entries that are there, in no order, and each once."""
        seen = set()
        prefix = f"{layer}/" if layer else ""
        for source in self.sources:
            for each in source.listed["lines"].get(kind, ()):
                if each.startswith(prefix) and each not in seen:
                    seen.add(each)
                    if not all(own.removes((kind, each)) for own in self.current((kind, each))):
                        yield each
        for each in self.old_files.ids(kind, layer):
            if each.startswith(prefix) and each not in seen:
                seen.add(each)
                yield each

    def only_in_old_files(self) -> list[Key]:
        keys = ((kind, each) for kind in KINDS for each in self.old_files.ids(kind))
        return [key for key in dict.fromkeys(keys) if not self.holders(key)]


def _latest(holders: Sequence[Source]) -> list[Source]:
    if len(holders) < 2:
        return list(holders)
    # The newest write knows of most others, so few are compared with all.
    latest: list[Source] = []
    for each in sorted(holders, key=lambda each: (-len(each.after), each.name)):
        if not any(other.knew_of(each) for other in (*latest, *holders)):
            latest.append(each)
    return latest
