"""Writes lines for people: colour where it is wanted, and never a raw escape from a model."""

import os
import re
from typing import TextIO

from heyllm_core.model.status import Status
from heyllm_core.text.display import one_line

_CODES = {"red": 31, "green": 32, "yellow": 33, "magenta": 35, "bold": 1, "dim": 2}
_MARKS: dict[str, tuple[str, str, str]] = {
    Status.PASS: ("✓", "+", "green"),
    Status.FAIL: ("✗", "x", "red"),
    Status.UNVERIFIED: ("?", "?", "magenta"),
    Status.INCONCLUSIVE: ("≈", "~", "yellow"),
    Status.SKIPPED: ("-", "-", "dim"),
    Status.HALTED: ("-", "-", "dim"),
    Status.PENDING: ("?", "?", "magenta"),
}


def is_interactive(stream: TextIO | None) -> bool:
    return bool(stream and stream.isatty() and os.environ.get("TERM") != "dumb")


class Style:
    def __init__(self, stream: TextIO, *, no_color: bool) -> None:
        wanted = is_interactive(stream) or os.environ.get("FORCE_COLOR", "") not in ("", "0")
        self._color = wanted and not no_color and not os.environ.get("NO_COLOR")
        self._unicode = (stream.encoding or "").lower().startswith("utf")

    def __call__(self, text: object, *styles: str) -> str:
        """Any text, made safe to stand on one line."""
        safe = one_line(str(text))
        # GitHub's runner obeys such lines in a job's log.
        safe = re.sub(r"^(\s*)::", r"\1\\::", safe) if "::" in safe else safe
        safe = safe.replace("##[", "##\\[")
        if not self._color or not styles:
            return safe
        return f"\x1b[{';'.join(str(_CODES[style]) for style in styles)}m{safe}\x1b[0m"

    def status(self, text: str, status: str) -> str:
        return self(text, _MARKS[status][2])

    def mark(self, status: str) -> str:
        return self.status(_MARKS[status][0 if self._unicode else 1], status)

    def quote(self, text: str, indent: int) -> list[str]:
        """Foreign text behind a bar, so that none of its lines can pose as one of ours."""
        bar = self("│" if self._unicode else "|", "dim")
        return [f"{' ' * indent}{bar} {self(line)}".rstrip() for line in text.split("\n")]
