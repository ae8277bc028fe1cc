"""The explanations that wait for the end of a report. Many take little memory."""

import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from heyllm_core.text import jsontext

_PACKED_TOGETHER = 200


class Block(NamedTuple):
    text: str
    alike: list[str]  # lines about the cases that are folded under it
    cases: int


class Blocks:
    """They are compressed rather than spooled, so that a full disk still gets its report."""

    def __init__(self, most_alike: int | None) -> None:
        self._most_alike = most_alike
        self._packed: list[bytes] = []
        self._latest: list[tuple[str, str]] = []
        self._alike: dict[str, list[str]] = {}
        self._unshown: Counter[str] = Counter()

    def has(self, key: str) -> bool:
        return key in self._alike

    def add(self, block: str, key: str = "") -> None:
        """Further cases with the same `key` are only listed under it."""
        if key:
            self._alike[key] = []
        self._latest.append((block, key))
        if len(self._latest) >= _PACKED_TOGETHER:
            self._packed.append(zlib.compress(jsontext.dumps(self._latest), 1))
            self._latest = []

    def add_alike(self, key: str, line: str) -> None:
        if len(self._alike[key]) == self._most_alike:
            self._unshown[key] += 1
        else:
            self._alike[key].append(line)

    def __iter__(self) -> Iterator[Block]:
        packs = (jsontext.loads(zlib.decompress(pack)) for pack in self._packed)
        for block, key in chain(chain.from_iterable(packs), self._latest):
            more = [f"    and {self._unshown[key]:,} more"] if key in self._unshown else []
            alike = self._alike.get(key, [])
            yield Block(block, alike + more, 1 + len(alike) + self._unshown[key])
