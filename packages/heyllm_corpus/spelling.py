"""Spells values as YAML 1.2. PyYAML quotes for 1.1, and is slow on thousands of cases."""

import re
from collections.abc import Iterator
from typing import Any

from heyllm_core.text import jsontext

_PLAIN = re.compile(r"(?!(?i:true|false|null|yes|no|on|off|y|n)\Z)[A-Za-z$][\w ./?!'$-]*(?<! )")
# JSON lets these stand, but YAML forbids them or reads them as line breaks.
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def flow(value: Any) -> str:
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", jsontext.dumps(value).decode())


def block_items(items: list[Any], indent: int) -> str:
    return "".join(f"{' ' * indent}{line}\n" for line in _lines(items))


def _lines(value: Any) -> Iterator[str]:
    for key, item in value.items() if isinstance(value, dict) else ((None, i) for i in value):
        lead = "-" if key is None else f"{_scalar(key)}:"
        if (short := _one_line(item)) is not None:
            yield f"{lead} {short}"
            continue
        inner = _lines(item)
        yield f"{lead} {next(inner)}" if key is None else lead
        yield from (f"  {line}" for line in inner)


def _one_line(value: Any) -> str | None:
    if not isinstance(value, dict | list) or not value:
        return _scalar(value)
    if isinstance(value, list) and all(isinstance(v, str) and v.isidentifier() for v in value):
        return f"[{', '.join(map(_scalar, value))}]"
    return None


def _scalar(value: Any) -> str:
    return value if isinstance(value, str) and _PLAIN.fullmatch(value) else flow(value)
