"""The syntax of refs and `{{NAME}}` placeholders. A kind says where each may stand."""

import enum
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from heyllm_core.text import jsontext
from heyllm_core.text.trees import map_strings

PLACEHOLDER = re.compile(r"\{\{ *([^\W\d](?:[\w.-]|\[\d+\])*) *\}\}")

SCHEMES = ("file:", "exec:")

KeyPath = tuple[str | int, ...]


class Role(enum.Enum):
    PROSE = enum.auto()  # an unknown name stays literal
    DATA = enum.auto()  # as PROSE, and a placeholder that is the whole value keeps its type
    NUMBER = enum.auto()  # as DATA, and text that spells a number is read as one
    PATTERN = enum.auto()  # as PROSE, and a foreign value inside a longer pattern is escaped
    URL = enum.auto()
    SHELL = enum.auto()
    EXACT = enum.auto()  # a header, argument or path: an unknown name is an error
    MEDIA = enum.auto()  # as EXACT, for the path of an image, a PDF or a sound


LENIENT = (Role.PROSE, Role.DATA, Role.NUMBER, Role.PATTERN)


class Ref(NamedTuple):
    scheme: str  # "file" or "exec"
    target: str


class Yields(enum.Enum):
    """What a place wants from a ref."""

    TEXT = enum.auto()
    MESSAGE = enum.auto()  # as TEXT, but people write here, so the syntax is narrower
    VALUE = enum.auto()  # parsed if it is a .json file
    JSON = enum.auto()  # always parsed
    BYTES = enum.auto()


def is_literal(value: Any) -> bool:
    return isinstance(value, dict) and len(value) == 1 and isinstance(value.get("literal"), str)


def mentions(value: Any, *needles: bytes) -> bool:
    """A quick test, to spare a walk through a value that cannot hold what is sought."""
    data = jsontext.dumps(value)
    return any(map(data.__contains__, needles))


def without_literals(value: Any) -> Any:
    return _unwrapped(value) if mentions(value, b'"literal"') else value


def _unwrapped(value: Any) -> Any:
    if is_literal(value):
        return value["literal"]
    if isinstance(value, dict):
        return {key: _unwrapped(item) for key, item in value.items()}
    return [_unwrapped(item) for item in value] if isinstance(value, list) else value


def as_written(value: Any) -> Any:
    """`value` as a suite must spell it, so that none of its text is a ref or a template."""
    return map_strings(
        value, lambda text: {"literal": text} if "{{" in text or text.startswith(SCHEMES) else text
    )


def ref_in(text: str, wanted: Yields | None, *, captured: bool = False) -> Ref | None:
    """The ref that `text` is, if any. What a user typed into a `captured` case never is one."""
    if wanted is None or not text.startswith(SCHEMES):
        return None
    if wanted is Yields.MESSAGE and (captured or re.match(r"\w+:(\s|//|$)", text)):
        return None
    return Ref(text[:4], text[5:].strip())


def split_at(text: str, names: Collection[str]) -> tuple[list[str], list[str]]:
    """The pieces of text around the placeholders with these names, and the name in each gap."""
    pieces, found_names, position = [], [], 0
    for found in PLACEHOLDER.finditer(text):
        if found[1] in names:
            pieces.append(text[position : found.start()])
            found_names.append(found[1])
            position = found.end()
    return [*pieces, text[position:]], found_names


def strings(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, str]]:
    """Every string in `value` that may be a ref or a template, keys included."""
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from strings(item, (*path, index))
    elif isinstance(value, dict) and not is_literal(value):
        for key, item in value.items():
            if "{{" in key:
                yield (*path, key), key
            yield from strings(item, (*path, key))


def replaced(value: Any, path: KeyPath, new: Any) -> Any:
    """A copy of `value` with `new` at `path`."""
    if not path:
        return new
    copy: Any = list(value) if isinstance(value, list) else dict(value)
    copy[path[0]] = replaced(value[path[0]], path[1:], new)
    return copy


def dotted(path: KeyPath) -> str:
    return "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in path).removeprefix(".")
