"""Quotes a text in Markdown, so that it can be neither markup, a link nor a mention."""

import re
from collections.abc import Sequence

from heyllm_core.text.display import excerpt, one_line


def code(text: str, most: int = 120) -> str:
    text = excerpt(one_line(text), most)
    return f"{_fence(text, 1)} {text} {_fence(text, 1)}" if "`" in text else f"`{text}`"


def block(text: str) -> str:
    return f"{_fence(text, 3)}text\n{text}\n{_fence(text, 3)}\n"


def table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is its heading."""
    head, *body = (f"| {' | '.join(map(cell, row))} |\n" for row in rows)
    return "".join([head, f"{'|---' * len(rows[0])}|\n", *body])


def cell(text: str) -> str:
    return code(text).replace("|", "\\|") if text else ""


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
