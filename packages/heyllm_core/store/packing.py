"""Writes many JSON values as lines in which nothing long stands twice, and reads one back.

A value that is used again gets a line of its own. A list or a text that repeats a stretch of an
earlier one names that stretch, which keeps an agent's growing history linear in size.

    {"@": 7}                        the value on line 7, counted from 0
    {"@": [7, 2, 5]}                in a list: the items 2 to 4 of the list on line 7
    {"@text": ["a", {"@": [...]}]}  these joined; a stretch of a text is counted in characters

A key of the data itself that starts with @ gets a second one.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

from heyllm_core.text import jsontext

_WORTH_A_NAME = 48  # characters
_WORTH_SPLITTING = 200
_AFTER_A_SENTENCE = re.compile(r"(?<=\n)|(?<=[.!?] )|(?<=\\n)|(?<=\},)")
_NAMED_LINE = re.compile(rb'\{"@":\[?(\d+)')


class _Stretch(NamedTuple):
    source: "_Node"
    start: int
    stop: int


@dataclass(eq=False, slots=True)
class _Node:
    """One distinct value."""

    kind: str  # "plain", "dict", "list" or "text"
    content: Any  # a plain value, or the keys of a dict
    items: Sequence["_Node"]  # the pieces, for a text
    size: int
    parts: Sequence["_Node | _Stretch"] = ()
    uses: int = 0
    is_a_source: bool = False
    line: int | None = None


_Place = tuple[_Node, int]


class Packer:
    """Add all values first, since only then is it known which are used again."""

    def __init__(self) -> None:
        self.lines: list[bytes] = []
        self._nodes: dict[object, _Node] = {}
        self._values: list[_Node] = []
        # Where each item of a list, or piece of a text, has stood.
        self._first: dict[tuple[str, _Node], _Place] = {}
        self._latest: dict[tuple[str, _Node], _Place] = {}

    def add(self, value: Any) -> None:
        # Otherwise each value would rest on the one before it, and reading one would read all.
        self._latest.clear()
        self._values.append(self._node(value))

    def finish(self) -> list[int]:
        """Fills `lines`, and returns the line of each value that was added."""
        return [self._line_of(node) for node in self._values]

    def _node(self, value: Any) -> _Node:
        if isinstance(value, str):
            if len(value) < _WORTH_SPLITTING:
                return self._plain(value, value)
            if value not in self._nodes:
                pieces = [self._plain(each, each) for each in _AFTER_A_SENTENCE.split(value)]
                self._nodes[value] = self._sequence("text", pieces) if pieces[1:] else pieces[0]
            return self._nodes[value]
        if isinstance(value, dict):
            items = tuple(map(self._node, value.values()))
            if (key := (tuple(value), items)) not in self._nodes:
                size = sum(map(len, value)) + sum(item.size for item in items)
                self._nodes[key] = _Node("dict", key[0], items, size)
                for item in items:
                    item.uses += 1
            return self._nodes[key]
        if isinstance(value, list) and not all(map(jsontext.is_number, value)):
            items = tuple(map(self._node, value))
            if items not in self._nodes:
                self._nodes[items] = self._sequence("list", items)
            return self._nodes[items]
        return self._plain(jsontext.dumps(value), value)  # As JSON, 1 differs from 1.0 and true.

    def _plain(self, key: str | bytes, value: Any) -> _Node:
        if key not in self._nodes:
            self._nodes[key] = _Node("plain", value, (), len(key))
        return self._nodes[key]

    def _sequence(self, kind: str, items: Sequence[_Node]) -> _Node:
        parts: list[_Node | _Stretch] = []
        position = 0
        while position < len(items):
            if stretch := self._repeated(kind, items, position):
                stretch.source.is_a_source = True
                position += stretch.stop - stretch.start
                parts.append(stretch)
            else:
                items[position].uses += 1
                parts.append(items[position])
                position += 1
        node = _Node(kind, None, items, sum(item.size for item in items), parts)
        for position, item in reversed(list(enumerate(items))):
            self._first.setdefault((kind, item), (node, position))
            self._latest[kind, item] = node, position
        return node

    def _repeated(self, kind: str, items: Sequence[_Node], position: int) -> _Stretch | None:
        """The stretch of an earlier sequence that these items go on with, if one is worth it."""
        key = kind, items[position]
        if (place := self._latest.get(key) or self._first.get(key)) is None:
            return None
        source, start = place
        length, size, most = 0, 0, min(len(items) - position, len(source.items) - start)
        while length < most and items[position + length] is source.items[start + length]:
            size += items[position + length].size
            length += 1
        is_worth_it = size >= _WORTH_A_NAME and (length > 1 or kind == "text")
        return _Stretch(source, start, start + length) if is_worth_it else None

    def _line_of(self, node: _Node) -> int:
        if node.line is None:
            written = jsontext.dumps(self._spelt_out(node))
            node.line = len(self.lines)
            self.lines.append(written)
        return node.line

    def _written(self, part: _Node | _Stretch) -> Any:
        if isinstance(part, _Stretch):
            source, start, stop = part
            if source.kind == "text":
                ends = [0, *accumulate(piece.size for piece in source.items[:stop])]
                start, stop = ends[start], ends[stop]
            return {"@": [self._line_of(source), start, stop]}
        if part.is_a_source or (part.uses > 1 and part.size >= _WORTH_A_NAME):
            return {"@": self._line_of(part)}
        return self._spelt_out(part)

    def _spelt_out(self, node: _Node) -> Any:
        if node.kind == "plain":
            return node.content
        if node.kind == "dict":
            keys = ("@" + key if key.startswith("@") else key for key in node.content)
            return dict(zip(keys, map(self._written, node.items), strict=True))
        parts = [self._written(part) for part in node.parts]
        if node.kind == "list":
            return parts
        joined: list[Any] = []
        for part in parts:
            if isinstance(part, str) and joined and isinstance(joined[-1], str):
                joined[-1] += part
            else:
                joined.append(part)
        return joined[0] if len(joined) == 1 and isinstance(joined[0], str) else {"@text": joined}


def unpack(number: int, line_at: Callable[[int], bytes]) -> Any:
    """The value on that line. It shares no part with itself, or with any other."""
    lines: dict[int, bytes] = {}
    waiting = [number]
    while waiting:
        if (needed := waiting.pop()) not in lines:
            lines[needed] = line_at(needed)
            waiting += map(int, _NAMED_LINE.findall(lines[needed]))
    values: dict[int, Any] = {}
    for each in sorted(lines):  # A line names only earlier ones.
        value = jsontext.loads(lines[each])
        values[each] = _expanded(value, values) if b'"@' in lines[each] else value
    return jsontext.loads(jsontext.dumps(values[number]))


def _expanded(value: Any, lines: dict[int, Any]) -> Any:
    if isinstance(value, list):
        items: list[Any] = []
        for item in value:
            is_a_stretch = isinstance(item, dict) and isinstance(item.get("@"), list)
            items += _expanded(item, lines) if is_a_stretch else [_expanded(item, lines)]
        return items
    if not isinstance(value, dict):
        return value
    if "@text" in value:
        return "".join(_expanded(part, lines) for part in value["@text"])
    if isinstance(named := value.get("@"), list):
        return lines[named[0]][named[1] : named[2]]
    if named is not None:
        return lines[named]
    return {key.removeprefix("@"): _expanded(item, lines) for key, item in value.items()}
