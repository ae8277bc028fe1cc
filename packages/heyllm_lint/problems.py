"""Collects everything that is wrong with a suite, each with its place in a file."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from heyllm_core.suite import yaml12
from heyllm_core.suite.templates import KeyPath, dotted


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

    def error(self, place: Place, path: KeyPath, message: str) -> None:
        self.errors[place.problem(path, message)] = None

    def warn(self, place: Place, path: KeyPath, message: str) -> None:
        self.warnings[place.problem(path, message)] = None
