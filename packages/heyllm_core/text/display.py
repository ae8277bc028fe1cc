"""Values as they appear in messages."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from heyllm_core.text import jsontext, secrets

# Controls, line separators, bidi overrides, surrogates and noncharacters; not tab or newline.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """Text that cannot drive a terminal or break an XML parser."""
    if text.isascii() and text.isprintable():
        return text
    return _UNPRINTABLE.sub(lambda m: m[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def in_columns(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "".join(f"  {cell:<{n}}" for cell, n in zip(row, widths, strict=True)).rstrip()


def excerpt(text: str, limit: int = 200, around: int = 0) -> str:
    """About `limit` characters that include the position `around`."""
    if len(text) <= limit:
        return text
    start = max(0, min(around - limit // 3, len(text) - limit))
    start, end = secrets.widen(text, start, start + limit)
    return f"{'...' if start else ''}{text[start:end]}{'...' if end < len(text) else ''}"


def tail(text: str, limit: int = 400) -> str:
    return excerpt(text.strip(), limit, around=len(text))


def show(value: Any, limit: int = 120, around: int = 0) -> str:
    """A value as short JSON."""
    if isinstance(value, str):
        return jsontext.dumps(excerpt(value, limit, around)).decode()
    return excerpt(jsontext.dumps(value).decode(), limit)


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def amount(money: float) -> str:
    """With three digits however small it is."""
    decimals = max(2, 2 - math.floor(math.log10(money))) if 0 < money < 1 else 2
    return f"{money:,.{decimals}f}"


def some(names: Iterable[str], limit: int = 5) -> str:
    names = list(names)
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more
