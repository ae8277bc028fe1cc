"""Splits a prompt into instructions. Headings, rules and lone tags are only its frame."""

import re
from typing import NamedTuple

_HEADING = re.compile(r" {0,3}#{1,6}\s")
_FRAME = re.compile(r"\s*(</?[\w:-]+(\s[^<>]*)?(?<!/)>|([-=*_] *){3,})\s*$")
_ITEM = re.compile(r"\s*([-*+•]|\d{1,3}[.)]|[a-z]\))\s")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})(?!.*`)")
_LEFT_OUT = {"section": ("blank",), "line": ("blank", "frame")}


class Instruction(NamedTuple):
    first: int  # lines, from 1
    last: int
    text: str

    def removed_from(self, prompt: str) -> str:
        lines = prompt.split("\n")
        before, after = lines[: self.first - 1], lines[self.last :]
        leaves_a_gap = len(after) > 1 and not "".join(before[-1:] + after[:1]).strip()
        rest = "\n".join(before + after[leaves_a_gap:])
        return rest if rest.strip() else ""


def split(prompt: str, unit: str | None) -> list[Instruction]:
    lines = prompt.split("\n")
    spans: list[list[int]] = []
    joins = False  # the next line may go on with the last span
    for number, role in enumerate(_roles(lines), 1):
        if role in _LEFT_OUT.get(unit or "", ("blank", "frame", "heading")):
            joins = joins and unit == "section"
            continue
        starts = {"line": True, "section": role == "heading"}.get(unit or "", role == "item")
        if starts or not joins:
            spans.append([number, number])
        spans[-1][1], joins = number, True
    found = [Instruction(a, b, "\n".join(lines[a - 1 : b])) for a, b in spans]
    found = [each for each in found if each.text.strip() and not _is_bare(each.text, unit)]
    return found or [Instruction(1, len(lines), prompt)]


def _is_bare(text: str, unit: str | None) -> bool:
    return "\n" not in text and bool(
        (unit == "section" and _HEADING.match(text)) or _FENCE.match(text)
    )


def _roles(lines: list[str]) -> list[str]:
    roles, fence = [], ""
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        mark = _FENCE.match(line)
        if fence or mark:
            roles.append("text")
            if mark and not fence:
                fence = mark[1]
            elif mark and mark[1].startswith(fence):
                fence = ""
        elif not line.strip():
            roles.append("blank")
        elif _FRAME.match(line):
            roles.append("frame")
        elif _ITEM.match(line):
            roles.append("item")
        else:
            is_title = _HEADING.match(line) or following.startswith("===")
            roles.append("heading" if is_title else "text")
    return roles
