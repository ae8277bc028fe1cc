"""Collects everything that is wrong with a suite, each with its place in a file."""

import os
import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from heyllm_core.suite import yaml12
from heyllm_core.suite.templates import KeyPath, dotted
from heyllm_core.text import encoding

# Text that was copied from a web page or a word processor brings these along.
_INVISIBLE = r"[\u00a0\u2000-\u200d\u202f\u205f\u2060\u3000\ufeff]"
# Only where it is syntax: in the indentation, in or after a key, or after a list's dash.
_IN_SYNTAX = re.compile(rf"(?:^[\s-]*?|[{{,] *|\w:)({_INVISIBLE})|({_INVISIBLE}):")


class Problem(NamedTuple):
    file: str
    line: int
    column: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}: {self.message}"


@dataclass
class Place:
    """A value in a YAML file."""

    file: Path
    value: Any
    at: yaml12.Position = (1, 1)

    def child(self, *path: str | int) -> "Place":
        value = self.value
        for step in path:
            value = value[step]
        return Place(self.file, value, self.locate(path))

    def locate(self, path: KeyPath) -> yaml12.Position:
        known = path and hasattr(self.value, "places")
        return yaml12.locate(self.value, path) if known else self.at

    def problem(self, path: KeyPath, message: str) -> Problem:
        text = f"{dotted(path)}: {message}" if path else message
        return Problem(os.path.relpath(self.file), *self.locate(path), text)


@dataclass
class Problems:
    """Dicts, as ordered sets: a file that two layers include is reported once."""

    errors: dict[Problem, None] = field(default_factory=dict)
    warnings: dict[Problem, None] = field(default_factory=dict)
    met: int = 0  # with those that were met again

    def error(self, place: Place, path: KeyPath, message: str) -> None:
        self.met += 1
        self.errors[place.problem(path, message)] = None

    def warn(self, place: Place, path: KeyPath, message: str) -> None:
        self.met += 1
        self.warnings[place.problem(path, message)] = None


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
