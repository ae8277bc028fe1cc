"""The syntax of refs and `{{NAME}}` placeholders, and what each place in a case makes of them."""

import enum
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from heyllm_core.text import jsontext

PLACEHOLDER = re.compile(r"\{\{ *([^\W\d][\w.-]*) *\}\}")

KeyPath = tuple[str | int, ...]


class Role(enum.Enum):
    PROSE = enum.auto()  # an unknown name stays literal
    DATA = enum.auto()  # as PROSE, and a placeholder that is the whole value keeps its type
    NUMBER = enum.auto()  # as DATA, and text that spells a number is read as one
    PATTERN = enum.auto()  # as PROSE, and a foreign value inside a longer pattern is escaped
    URL = enum.auto()
    SHELL = enum.auto()
    EXACT = enum.auto()  # a header, argument or path: an unknown name is an error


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


_REFS: dict[KeyPath, Yields] = {
    ("system",): Yields.TEXT,
    ("prompt",): Yields.MESSAGE,
    ("messages", "*", "content"): Yields.MESSAGE,
    ("messages", "*", "user"): Yields.MESSAGE,
    ("messages", "*", "assistant"): Yields.MESSAGE,
    ("conversation", "*", "user"): Yields.MESSAGE,
    ("tools",): Yields.JSON,
    ("toolResponses",): Yields.JSON,
    ("params", "responseSchema"): Yields.JSON,
    ("params", "toolResponseDefault"): Yields.VALUE,
    ("output",): Yields.MESSAGE,
    ("question",): Yields.MESSAGE,
    ("reference",): Yields.MESSAGE,
    ("context",): Yields.MESSAGE,
    ("context", "*"): Yields.MESSAGE,
    ("transcript", "*", "content"): Yields.MESSAGE,
    ("transcript", "*", "user"): Yields.MESSAGE,
    ("transcript", "*", "assistant"): Yields.MESSAGE,
    ("rubric", "*", "question"): Yields.MESSAGE,
    ("calls",): Yields.JSON,
    ("initialState",): Yields.VALUE,
    ("dispatch", "initialState"): Yields.VALUE,
    ("input",): Yields.VALUE,
    ("stages", "*", "golden"): Yields.VALUE,
    ("compare", "left"): Yields.BYTES,
    ("compare", "right"): Yields.BYTES,
}
_SCHEMES = ("file:", "exec:")
_EXACT = frozenset("args cwd env export file files headers method model module".split())
_DATA = frozenset("json jsonPath toolArgs toolResponses state effects".split())
_DATA_ROOTS = frozenset("calls initialState input stages".split())
_NUMBERS = frozenset("$gt $gte $lt $lte $length $minLength $maxLength $exists".split())


def is_literal(value: Any) -> bool:
    return isinstance(value, dict) and len(value) == 1 and isinstance(value.get("literal"), str)


def mentions(value: Any, *needles: bytes) -> bool:
    """A quick test, to spare a walk through a value that cannot hold what is sought."""
    return any(map(jsontext.dumps(value).__contains__, needles))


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
    if isinstance(value, str):
        return {"literal": value} if "{{" in value or value.startswith(_SCHEMES) else value
    if isinstance(value, dict):
        return {key: as_written(item) for key, item in value.items()}
    return [as_written(item) for item in value] if isinstance(value, list) else value


def yields_at(path: KeyPath, kind: str) -> Yields | None:
    """What a ref at this place of a case must yield; None where refs are plain text."""
    path = path[1:] if kind == "judge" and path[:1] == ("input",) else path
    if path[-1:] == ("$schema",) and "expect" in path and path.count("$schema") == 1:
        return Yields.JSON
    if ("expect" in path and "satisfies" in path[-2:]) or (
        path[:1] == ("rubric",) and "rules" in path
    ):
        return Yields.MESSAGE
    if len(path) == 2 and path[0] == "toolResponses":
        return Yields.VALUE
    return _REFS.get(tuple("*" if isinstance(step, int) else step for step in path))


def ref_at(path: KeyPath, value: Any, kind: str, *, captured: bool = False) -> Ref | None:
    """The ref that `value` is, if any. What a user typed into a `captured` case never is one."""
    if not isinstance(value, str) or not value.startswith(_SCHEMES):
        return None
    wanted = yields_at(path, kind)
    if wanted is None:
        return None
    if wanted is Yields.MESSAGE and (captured or re.match(r"\w+:(\s|//|$)", value)):
        return None
    return Ref(value[:4], value[5:].strip())


def role_at(path: KeyPath, kind: str, ref: Ref | None = None) -> Role:
    """How text is filled in at this place of a case, or of a provider if `kind` is "provider"."""
    if ref:
        return Role.SHELL if ref.scheme == "exec" else Role.EXACT
    if path[0] == "body" or (path[0] == "stages" and path[2:] == ("run",)):
        return Role.DATA if path[0] == "body" else Role.SHELL
    if path[0] in ("request", "dispatch") or (kind, path[0]) == ("judge", "input"):
        path = path[1:]
    head = path[0] if path else ""
    if head in ("url", "baseUrl"):
        return Role.URL
    if head in ("command", "fingerprint"):
        return Role.SHELL if kind == "exec" else Role.EXACT
    if head in _EXACT:
        return Role.EXACT
    if head in ("forbid", "require") and path[-1] not in ("message", "flags"):
        return Role.PATTERN
    if "expect" in path:
        if path[-1] in ("$pattern", "$notPattern"):
            return Role.PATTERN
        key = path[path.index("expect") + 1 :][:1]
        if path[-1] in _NUMBERS or key in (("status",), ("exitCode",)):
            return Role.NUMBER
    return Role.DATA if head in _DATA_ROOTS or _DATA.intersection(path) else Role.PROSE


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


def is_in_check(path: KeyPath) -> bool:
    return not {"expect", "forbid", "require"}.isdisjoint(path)


def saved_names(spec: dict[str, Any]) -> list[str]:
    """What a case saves, in any of its turns or at its end."""
    return [name for holder in (*spec.get("turns", ()), spec) for name in holder.get("save", ())]


def dotted(path: KeyPath) -> str:
    return "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in path).removeprefix(".")
