"""Names the character behind a problem that nobody could see on the screen."""

import re
import unicodedata
from pathlib import Path

from heyllm_core.text import encoding
from heyllm_lint.problems import Problem

# Text that was copied from a web page or a word processor brings these along.
_INVISIBLE = r"[\u00a0\u2000-\u200d\u202f\u205f\u2060\u3000\ufeff]"
# Only where it is syntax: in the indentation, in or after a key, or after a list's dash.
_IN_SYNTAX = re.compile(rf"(?:^[\s-]*?|[{{,] *|\w:)({_INVISIBLE})|({_INVISIBLE}):")


def explained(problem: Problem) -> Problem:
    """The problem, with a hint if such a character stands on its line or close to it."""
    try:
        lines = encoding.decode(Path(problem.file).read_bytes(), strict=False).split("\n")
    except OSError:
        return problem
    for number in (problem.line, problem.line - 1, problem.line + 1):
        if 0 < number <= len(lines) and (found := _IN_SYNTAX.search(lines[number - 1])):
            char = found[1] or found[2]
            name = f"{unicodedata.name(char).lower()} (U+{ord(char):04X})"
            hint = f"line {number} holds a {name}, which YAML takes for a letter; use a plain space"
            return problem._replace(message=f"{problem.message} ({hint})")
    return problem
