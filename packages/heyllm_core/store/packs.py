"""The files of the record. Each is named by its content, and is never edited.

A file is JSON Lines. Its first line says what it holds, and the rest are packed values. It needs
no other file but its own further parts, so git can merge, revert or drop any of them alone.
"""

import codecs
import hashlib
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, TypedDict, cast

from heyllm_core.store import files
from heyllm_core.store.packing import Packer, unpack
from heyllm_core.text import jsontext

VERSION = 2
SUFFIX = ".jsonl"
FIRST_PARTS = "?" * 16 + SUFFIX  # as a glob
_PART_BYTES = 4 << 20  # Hosts refuse files of 100 MB, and one case should not have to read that.

Key = tuple[str, str]  # the kind of an entry, and the id of its case


class Write(NamedTuple):
    """The entries that were stored at one time."""

    name: str  # of the file that first held it; empty if that is the one being written
    after: Sequence[str]  # the writes that it knew of, whose entries of the same key it replaces
    entries: Mapping[Key, Any]  # None removes an entry
    relays: Mapping[str, int]  # by id: the frozen calls that ask for no reply, such as embeddings


class Listed(TypedDict):
    """A write in a file's first line."""

    name: NotRequired[str]
    after: list[str]
    lines: dict[str, dict[str, int | None]]  # by kind, and then by id
    relays: NotRequired[dict[str, int]]


class _Head(TypedDict):
    version: int
    parts: list[tuple[int, str]]  # the number of lines and the hash of each
    writes: list[Listed]


class Pack:
    """Raises Unreadable if the file is damaged, and FileNotFoundError if it has just gone."""

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.name.removesuffix(SUFFIX)
        with path.open("rb") as file:
            first = b"".join(_lines_in(file.readline())[:1])
        self._head = self._checked(first)
        self.writes = self._head["writes"]
        self._starts = [0, *accumulate(lines for lines, _ in self._head["parts"])]
        self._parts: dict[int, list[bytes]] = {}

    @property
    def paths(self) -> list[Path]:
        return [_part_path(self.path, number) for number in range(len(self._head["parts"]))]

    def value_at(self, line: int) -> Any:
        return unpack(line, self._line_at)

    def verify(self) -> None:
        for number in range(len(self.paths)):
            self._part(number)

    def _checked(self, first: bytes) -> _Head:
        head = jsontext.loads_or(first, None)
        version = head.get("version") if isinstance(head, dict) else None
        if isinstance(version, int) and version > VERSION:
            raise files.Unreadable(self.path, files.too_new(version, VERSION))
        if _hash([first]) != self.name:
            raise _damage_in(self.path)
        return cast(_Head, head)

    def _line_at(self, line: int) -> bytes:
        number = bisect_right(self._starts, line) - 1
        return self._part(number)[line - self._starts[number]]

    def _part(self, number: int) -> list[bytes]:
        if number not in self._parts:
            path = self.paths[number]
            if not path.exists() and self.path.exists():
                raise files.Unreadable(self.path, f"{path.name} is missing; commit it too")
            lines = _lines_in(path.read_bytes())[0 if number else 1 :]
            if _hash(lines) != self._head["parts"][number][1]:
                raise _damage_in(path)
            self._parts[number] = lines
        return self._parts[number]


def write(folder: Path, writes: Sequence[Write]) -> Path:
    """All or nothing: the further parts count only once the first is there."""
    packer = Packer()
    for each in writes:
        for _, value in _by_case(each):
            if value is not None:
                packer.add(value)
    numbers = iter(packer.finish())
    listed = []
    for each in writes:
        own: Listed = {"after": sorted(each.after), "lines": {}}
        for (kind, case_id), value in _by_case(each):
            own["lines"].setdefault(kind, {})[case_id] = None if value is None else next(numbers)
        if each.relays:
            own["relays"] = dict(sorted(each.relays.items()))
        listed.append({"name": each.name, **own} if each.name else own)
    parts = _in_parts(packer.lines)
    sums = [[len(part), _hash(part)] for part in parts]
    head = jsontext.dumps({"version": VERSION, "parts": sums, "writes": listed})
    path = folder / f"{_hash([head])}{SUFFIX}"
    parts[0].insert(0, head)
    for number, part in reversed(list(enumerate(parts))):
        files.replace(_part_path(path, number), b"\n".join(part) + b"\n")
    return path


def _by_case(each: Write) -> list[tuple[Key, Any]]:
    """A case's entries share values, and so should share a part."""
    return sorted(each.entries.items(), key=lambda entry: entry[0][::-1])


def _in_parts(lines: Sequence[bytes]) -> list[list[bytes]]:
    parts: list[list[bytes]] = [[]]
    size = 0
    for line in lines:
        if size > _PART_BYTES:
            parts.append([])
            size = 0
        parts[-1].append(line)
        size += len(line)
    return parts


def _part_path(first: Path, number: int) -> Path:
    return first.with_suffix(f".{number + 1}{SUFFIX}") if number else first


def _lines_in(data: bytes) -> list[bytes]:
    """git or an editor may have changed the line ends, or added a byte order mark."""
    return list(filter(None, data.removeprefix(codecs.BOM_UTF8).splitlines()))


def _hash(lines: Sequence[bytes]) -> str:
    return hashlib.sha256(b"\n".join(lines)).hexdigest()[:16]


def _damage_in(path: Path) -> files.Unreadable:
    data = path.read_bytes()
    if data.startswith(b"version https://git-lfs"):
        return files.Unreadable(path, "it is a Git LFS pointer; run `git lfs pull`")
    if conflict := files.conflict_in(path, data.decode(errors="replace")):
        return conflict
    cause = "it has been edited, renamed or cut short"
    return files.Unreadable(path, f"{cause}; restore it from git, or delete it and record again")
