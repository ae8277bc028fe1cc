"""JSON that loses nothing: huge integers, infinities and lone surrogates survive a round trip."""

import hashlib
import json
import math
from collections.abc import Callable
from typing import Any

import orjson


class _Infinite(float):
    """1e999. orjson writes a plain infinity as null, but refuses a subclass, which we catch."""


def _float(text: str) -> float:
    value = float(text)
    return _Infinite(value) if math.isinf(value) else value


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def decoder(constant: Callable[[str], object]) -> json.JSONDecoder:
    """`constant` takes NaN and Infinity. Not orjson: it silently rounds integers past 64 bits."""
    return json.JSONDecoder(parse_float=_float, parse_constant=constant)


_STRICT = decoder(_refuse_constant)
_LENIENT = json.JSONDecoder(parse_float=_float, parse_constant=str, strict=False)


def loads(text: str | bytes, *, lenient: bool = False) -> Any:
    """Parse JSON or raise ValueError. `lenient` reads NaN as a string and allows raw newlines."""
    if isinstance(text, bytes):
        text = text.decode()
    try:
        return (_LENIENT if lenient else _STRICT).decode(text.removeprefix("\ufeff"))
    except RecursionError:
        raise ValueError("nested too deeply") from None


def loads_or(text: str | bytes, otherwise: Any, *, lenient: bool = False) -> Any:
    try:
        return loads(text, lenient=lenient)
    except ValueError:
        return otherwise


def dumps(value: Any, *, sort: bool = False) -> bytes:
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS if sort else None)
    except TypeError:
        return _slow_dumps(value, sort).encode()


def _slow_dumps(value: Any, sort: bool) -> str:
    if isinstance(value, dict):
        keys = sorted(value) if sort else value
        pairs = [f"{_slow_dumps(str(key), sort)}:{_slow_dumps(value[key], sort)}" for key in keys]
        return "{" + ",".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join([_slow_dumps(item, sort) for item in value]) + "]"
    if isinstance(value, float) and math.isinf(value):
        return "1e999" if value > 0 else "-1e999"
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()


def as_text(value: Any) -> str:
    """A string as it is; anything else as JSON."""
    return value if isinstance(value, str) else dumps(value).decode()


def digest(value: Any) -> str:
    """A hash of the content that ignores key order."""
    return hashlib.sha256(dumps(value, sort=True)).hexdigest()


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def type_name(value: object) -> str:
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, int | float):
        return "number"
    if isinstance(value, str):
        return "string"
    return "array" if isinstance(value, list) else "object"
