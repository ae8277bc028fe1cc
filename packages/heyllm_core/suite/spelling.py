"""Spells values as YAML 1.2. PyYAML quotes for 1.1, and is slow on thousands of cases."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from heyllm_core.text import jsontext

_PLAIN = re.compile(r"(?!(?i:true|false|null|yes|no|on|off|y|n)\Z)[A-Za-z$][\w ./?!'$-]*(?<! )")
# JSON lets these stand, but YAML forbids them or reads them as line breaks.
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_LONGEST_INLINE = 60


@dataclass(frozen=True)
class Alias:
    name: str


@dataclass(frozen=True)
class Anchored:
    name: str
    value: Any


def flow(value: Any) -> str:
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", jsontext.dumps(value).decode())


def block_items(items: list[Any], indent: int) -> str:
    return "".join(f"{' ' * indent}{line}\n" for line in _lines(items, _one_line))


def document(value: dict[str, Any] | list[Any]) -> str:
    """For a whole file, in which texts keep their lines, and small values take one line."""
    return "".join(f"{line}\n" if line.strip() else "\n" for line in _lines(value, _compact))


def _lines(value: Any, shorten: Callable[[Any], str | None]) -> Iterator[str]:
    if isinstance(value, str):
        yield from value.removesuffix("\n").split("\n")
        return
    for key, item in value.items() if isinstance(value, dict) else ((None, i) for i in value):
        lead = "-" if key is None else f"{_scalar(key)}:"
        if isinstance(item, Anchored):
            lead, item = f"{lead} &{item.name}", item.value
        if (short := shorten(item)) is not None:
            yield f"{lead} {short}"
            continue
        inner = _lines(item, shorten)
        if isinstance(item, str):
            yield f"{lead} |" if item.endswith("\n") else f"{lead} |-"
        else:
            yield f"- {next(inner)}" if lead == "-" else lead
        yield from (f"  {line}" for line in inner)


def _one_line(value: Any) -> str | None:
    if not isinstance(value, dict | list) or not value:
        return _scalar(value)
    if isinstance(value, list) and all(isinstance(v, str) and v.isidentifier() for v in value):
        return f"[{', '.join(map(_scalar, value))}]"
    return None


def _compact(value: Any) -> str | None:
    if isinstance(value, str):
        return None if _can_be_a_block(value) else _scalar(value)
    short = _inline(value)
    is_long = isinstance(value, dict | list) and len(short) > _LONGEST_INLINE
    return None if is_long else short


def _inline(value: Any) -> str:
    if isinstance(value, Alias):
        return f"*{value.name}"
    if isinstance(value, Anchored):
        return f"&{value.name} {_inline(value.value)}"
    if isinstance(value, dict) and value:
        return f"{{ {', '.join(f'{_inline(k)}: {_inline(v)}' for k, v in value.items())} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    # Between brackets, a question mark may begin a key.
    return flow(value) if isinstance(value, str) and "?" in value else _scalar(value)


def _can_be_a_block(text: str) -> bool:
    lines = text.removesuffix("\n").split("\n")
    is_framed = len(lines) > 1 and lines[0][:1].strip() and lines[-1]
    return bool(is_framed) and all(
        not line or (line.isprintable() and line.strip()) for line in lines
    )


def _scalar(value: Any) -> str:
    return value if isinstance(value, str) and _PLAIN.fullmatch(value) else flow(value)
