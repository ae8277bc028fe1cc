"""The shape of a field in a case, and the lint rules that several kinds share."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from heyllm_core.checks.check import Aspect
from heyllm_core.checks.table import checks_on
from heyllm_core.matchers.patterns import BadPattern, compile_pattern
from heyllm_core.matchers.validate import Problem
from heyllm_core.model import chat
from heyllm_core.model.values import JsonObject, Spec
from heyllm_core.suite.templates import KeyPath, Role, Yields

ANY = "*"  # in a place, stands for every index or key
_Value = TypeVar("_Value")


class Shape(NamedTuple):
    """Each mapping goes by a path within the field."""

    schema: JsonObject
    refs: Mapping[KeyPath, Yields] = {}  # where `file:` and `exec:` are followed
    fills: Mapping[KeyPath, Role] = {}  # how placeholders are filled in, there and below
    expects: Mapping[
        KeyPath, frozenset[Aspect]
    ] = {}  # where `expect` blocks are, and what they see


Fields = Mapping[str, Shape]


def value(schema: JsonObject, *, ref: Yields | None = None, fill: Role | None = None) -> Shape:
    return Shape(schema, {(): ref} if ref else {}, {(): fill} if fill else {})


def defined(name: str, description: str = "") -> JsonObject:
    """One of the definitions that the whole suite's schema shares."""
    return {"$ref": f"#/$defs/{name}", **({"description": description} if description else {})}


def texts(ref: Yields) -> Shape:
    """One text, or a list of them."""
    return Shape(defined("texts"), {(): ref, (ANY,): ref})


def mapping(fields: Fields, *required: str) -> Shape:
    schema = {
        "type": "object",
        **({"required": list(required)} if required else {}),
        "additionalProperties": False,
        "properties": {key: shape.schema for key, shape in fields.items()},
    }
    return _around(schema, fields)


def list_of(item: Shape) -> Shape:
    return _around({"type": "array", "minItems": 1, "items": item.schema}, {ANY: item})


def expect(*aspects: Aspect) -> Shape:
    """An `expect` block, which takes every check on these aspects."""
    checks = checks_on(aspects).items()
    schema = {
        "type": "object",
        "minProperties": 1,
        "additionalProperties": False,
        "properties": {key: check.schema for key, check in checks if check.schema},
    }
    return Shape(schema, expects={(): frozenset(aspects)})


def starts_with(path: KeyPath, place: KeyPath) -> bool:
    pairs = zip(place, path, strict=False)
    return len(path) >= len(place) and all(wanted in (step, ANY) for wanted, step in pairs)


def longest_prefix(path: KeyPath, places: Collection[KeyPath]) -> KeyPath | None:
    return max((place for place in places if starts_with(path, place)), key=len, default=None)


def _around(schema: JsonObject, inner: Fields) -> Shape:
    return Shape(
        schema,
        _prefixed({key: shape.refs for key, shape in inner.items()}),
        _prefixed({key: shape.fills for key, shape in inner.items()}),
        _prefixed({key: shape.expects for key, shape in inner.items()}),
    )


def _prefixed(tables: Mapping[str, Mapping[KeyPath, _Value]]) -> dict[KeyPath, _Value]:
    return {(key, *path): item for key, table in tables.items() for path, item in table.items()}


NAME = value({"type": "string", "minLength": 1})
BOOLEAN = value({"type": "boolean"})
TIMEOUT = value(defined("timeout"))
PATH = value(NAME.schema, fill=Role.EXACT)
SCALARS = value(defined("scalars"), fill=Role.EXACT)
MESSAGE = value(defined("text"), ref=Yields.MESSAGE)
_FILES: dict[KeyPath, Role] = {(ANY, kind): Role.MEDIA for kind in chat.KINDS}
# What a user says: text, or a list of texts and files.
SAID = Shape(defined("message"), {(): Yields.MESSAGE, (ANY,): Yields.MESSAGE}, _FILES)


def one_of(spec: Spec, *keys: str) -> Iterator[Problem]:
    given = [key for key in spec if key in keys]
    if not given:
        yield (), f"the case needs one of: {', '.join(keys)}"
    elif len(given) > 1:
        yield (given[1],), f"cannot stand beside `{given[0]}`; keep one"


def repeated_names(spec: Spec, key: str) -> Iterator[Problem]:
    names = [item["name"] for item in spec[key]] if isinstance(spec.get(key), list) else []
    for index, name in enumerate(names):
        if name in names[:index]:
            yield (key, index, "name"), f"two {key} are named '{name}'; rename one"


def bad_pattern(source: str, path: KeyPath) -> Iterator[Problem]:
    try:
        compile_pattern(source)
    except BadPattern as error:
        yield path, f"bad pattern /{source}/: {error}"


def inside(key: str, problems: Iterable[Problem]) -> Iterator[Problem]:
    """The problems of a nested mapping, with paths that start at the case."""
    return (((key, *path), message) for path, message in problems)
