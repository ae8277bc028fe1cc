"""YAML 1.2 as JSON values that remember where they were written.

PyYAML supplies the events. Building the values here gives the 1.2 core schema (`no` and `12:30`
are strings), positions for messages, repeated keys as problems, and limits on hostile input.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from heyllm_core.text import encoding

MAX_DEPTH = 100
MAX_ALIASED_VALUES = 5_000_000
MAX_ALIASED_TEXT = 2_000_000_000

Position = tuple[int, int]

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(
    r"(?P<decimal>[-+]?[0-9]{1,4000})|(?P<prefixed>0o[0-7]{1,3000}|0x[0-9a-fA-F]{1,3000})"
    r"|(?P<float>[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?)"
    r"|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)"
)
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_CORE = "tag:yaml.org,2002:"
_TAGS = {None, "!", *(_CORE + name for name in "str int float bool null seq map merge".split())}
_TAGS_OF_TEXT = ("!", _CORE + "str")
_HINTS = {
    "mapping values are not allowed": "quote a value that holds ': ', or check the indentation",
    "cannot start any token": "indent with spaces, and quote a value that starts with @, ` or %",
    "tab character": "indent with spaces",
    "unknown escape": "write patterns in single quotes, where a backslash is plain text",
    "expected key": "check the indentation and the quotes",
    "expected ',' or": "close the bracket, or quote a value that holds , [ ] { or }",
    "expected ':'": "check the indentation; is there a merge-conflict marker?",
    "end of stream": "close the quote",
}


class Map(dict[str, Any]):
    __slots__ = ("at", "places")
    at: Position
    places: dict[str, Position]


class Seq(list[Any]):
    __slots__ = ("at", "places")
    at: Position
    places: list[Position]


class YamlError(Exception):
    def __init__(self, message: str, at: Position) -> None:
        super().__init__(message)
        self.message = message
        self.at = at


@dataclass
class Loaded:
    documents: list[Any]
    problems: list[YamlError]  # those that did not stop the reading


def load(data: bytes, *, any_yaml: bool = False) -> Loaded:
    """Read a file, or raise YamlError. `any_yaml` admits what JSON cannot hold, such as tags."""
    try:
        text = encoding.decode(data)
    except encoding.NotText as error:
        raise YamlError(str(error), (error.line, 1)) from error
    if bad := re.search("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]", text):
        fix = "save the file as UTF-8" if bad[0] == "\0" else 'escape it inside "double quotes"'
        at = text.count("\n", 0, bad.start()) + 1, bad.start() - text.rfind("\n", 0, bad.start())
        raise YamlError(f"YAML cannot hold the character U+{ord(bad[0]):04X}; {fix}", at)
    try:
        return _Builder(events(text), any_yaml, bool(_SURROGATE.search(text))).read()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error) from error
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise YamlError(f"invalid YAML: {error}", (1, 1)) from error


def documents_of(data: bytes) -> list[Any]:
    """Those that are not empty. Raises YamlError at the first problem of any kind."""
    loaded = load(data)
    if loaded.problems:
        raise loaded.problems[0]
    return [document for document in loaded.documents if document is not None]


def events(text: str) -> Iterator[Any]:
    # libyaml is several times faster, but refuses the surrogate pairs that JSON writers emit.
    fast = yaml.__with_libyaml__ and not _SURROGATE.search(text)
    loader = yaml.CSafeLoader(text) if fast else yaml.SafeLoader(text)
    return iter(loader.get_event, None)


def locate(value: Any, path: Sequence[str | int]) -> Position:
    """Where `path` is written, or else the nearest thing around it that is."""
    at: Position = getattr(value, "at", (1, 1))
    for step in path:
        try:
            at, value = value.places[step], value[step]
        except (AttributeError, LookupError, TypeError):
            break
    return at


def _syntax_error(error: yaml.MarkedYAMLError) -> YamlError:
    problem = error.problem or "cannot be read"
    hint = next((f"; {fix}" for sign, fix in _HINTS.items() if sign in problem), "")
    mark = error.problem_mark or error.context_mark
    if error.context_mark and mark and error.context_mark.line != mark.line:
        problem += f" ({error.context} from line {error.context_mark.line + 1})"
    at = (mark.line + 1, mark.column + 1) if mark else (1, 1)
    return YamlError(f"invalid YAML: {problem}{hint}", at)


def _position(event: Any) -> Position:
    mark = event.start_mark
    return mark.line + 1, mark.column + 1


class _Builder:
    def __init__(self, events: Iterator[Any], any_yaml: bool, pair_surrogates: bool) -> None:
        self._events = events
        self._any_yaml = any_yaml
        self._pair_surrogates = pair_surrogates
        self._problems: list[YamlError] = []
        # An anchor's value, and the values, text and depth that each use of it adds.
        self._anchors: dict[str, tuple[Any, int, int, int]] = {}
        self._values = self._text = self._deepest = 0

    def read(self) -> Loaded:
        documents = [
            self._node(next(self._events), 0)
            for event in self._events
            if isinstance(event, yaml.DocumentStartEvent)
        ]
        return Loaded(documents, self._problems)

    def _problem(self, message: str, event: Any) -> None:
        self._problems.append(YamlError(message, _position(event)))

    def _reach(self, depth: int, event: Any) -> None:
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise YamlError(f"nested more than {MAX_DEPTH} levels deep", _position(event))

    def _node(self, event: Any, depth: int) -> Any:
        if type(event) is yaml.ScalarEvent and event.tag is None and event.anchor is None:
            self._values += 1  # Most nodes are like this, and need nothing that follows.
            return self._scalar(event)
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if event.tag not in _TAGS and not self._any_yaml:
            self._problem(f"unknown tag {event.tag}; quote a value that starts with '!'", event)
        if event.anchor is None:
            return self._value(event, depth)
        values, text, deepest, self._deepest = self._values, self._text, self._deepest, depth
        value = self._value(event, depth)
        sizes = self._values - values, self._text - text, self._deepest - depth
        self._anchors[event.anchor] = value, *sizes
        self._deepest = max(deepest, self._deepest)
        return value

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            message = f"*{event.anchor} has no anchor above it; quote a value that starts with '*'"
            raise YamlError(message, _position(event))
        value, values, text, height = self._anchors[event.anchor]
        self._values += values
        self._text += text
        self._reach(depth + height, event)
        if self._values > MAX_ALIASED_VALUES or self._text > MAX_ALIASED_TEXT:
            raise YamlError("aliases expand this file beyond the limit", _position(event))
        return value

    def _value(self, event: Any, depth: int) -> Any:
        self._values += 1
        if isinstance(event, yaml.ScalarEvent):
            return self._scalar(event)
        self._reach(depth + 1, event)
        if isinstance(event, yaml.MappingStartEvent):
            return self._mapping(event, depth + 1)
        items = Seq()
        items.at, items.places = _position(event), []
        while not isinstance(item := next(self._events), yaml.SequenceEndEvent):
            items.places.append(_position(item))
            items.append(self._node(item, depth + 1))
        return items

    def _string(self, event: Any) -> str:
        text: str = event.value
        self._text += len(text)
        if self._pair_surrogates:
            return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        return text

    def _scalar(self, event: Any) -> Any:
        text = self._string(event)
        if event.tag in _TAGS_OF_TEXT or (event.style and event.tag is None):
            return text
        if text in _WORDS:
            return _WORDS[text]
        number = _NUMBER.fullmatch(text)
        if number is None:
            return text
        if number["decimal"] or number["prefixed"]:
            return int(text, 10 if number["decimal"] else 0)
        if number["float"] and math.isfinite(real := float(text)):
            # JSON has one kind of number, and `maxTokens: 1e3` must be sent as 1000.
            return int(real) if real.is_integer() and abs(real) < 2**53 else real
        if not self._any_yaml:
            self._problem(f"{text[:20]} is not a finite number; quote it to mean the text", event)
        return text

    def _mapping(self, start: Any, depth: int) -> Map:
        entries = Map()
        entries.at, entries.places = _position(start), {}
        merged: list[Any] = []
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            plain = isinstance(event, yaml.ScalarEvent)
            key = self._node(event, depth) if not plain or event.anchor else None
            key = self._string(event) if plain else key
            value = self._node(next(self._events), depth)
            if not isinstance(key, str):
                if not self._any_yaml:
                    self._problem("a key must be text; quote a value that starts with {{", event)
            elif key == "<<" and plain and not event.style:
                sources = value if isinstance(value, list) else [value]
                merged += [source for source in sources if isinstance(source, Map)]
                if not all(isinstance(source, Map) for source in sources):
                    self._problem("<< merges a mapping, or a list of mappings", event)
            elif key in entries:
                first = entries.places[key][0]
                self._problem(f"repeated key '{key}' (also on line {first}); keep one", event)
            else:
                entries[key], entries.places[key] = value, _position(event)
        for source in merged:
            for key in (key for key in source if key not in entries):
                entries[key], entries.places[key] = source[key], source.places[key]
        return entries
