"""A value that is being matched, such as a CSV cell, and the ways in which it can fall short."""

import ast
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from heyllm_core.errors import Unverified
from heyllm_core.matchers.paths import MISSING
from heyllm_core.model.status import Failure
from heyllm_core.text import jsontext
from heyllm_core.text.display import show
from heyllm_core.text.jsontext import type_name

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,999})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?")
_NEARLY = re.compile(r"(?!-?0[0-9]+\Z)[-+\u2212$€£]?[.,]?[0-9][0-9,.'\s]*[%$€£]?")


class Cell(str):
    __slots__ = ()

    def beside(self, other: Any) -> Any:
        """What it means in a comparison with `other`."""
        value, wanted = scalar_of(self), jsontext.type_name(other)
        if wanted == "number" and value is self and _NEARLY.fullmatch(self.strip()):
            raise Unverified(not_a_number(self), "dataset")
        return value if jsontext.type_name(value) == wanted else self


def scalar_of(text: str) -> Any:
    """The number or boolean that a cell spells, or else the cell. 007 is no number."""
    word = text.strip().lower()
    return jsontext.loads(word) if word in ("true", "false") or _NUMBER.fullmatch(word) else text


def not_a_number(text: str) -> str:
    return f"the cell {show(text)} stands for a number; write it as in 1234.5, with no separators"


def structure_of(text: str, *, python_too: bool = False) -> Any:
    """The list or object that a cell spells in JSON, or else the cell. pandas writes Python."""
    if not text.lstrip().startswith(("[", "{")):
        return text
    if (parsed := jsontext.loads_or(text, None)) is not None:
        return parsed
    try:
        return json.loads(json.dumps(ast.literal_eval(text.strip()))) if python_too else text
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return text


class Named(dict[str, Any]):
    """A tool or a call to one. A bare string stands for its name."""

    __slots__ = ()


class Prose(str):
    """What a model was told or said. A bare string means "contains", as it does under `text`."""

    __slots__ = ()


class ToolOutput(str):
    """A bare string that forbids it means "contains"; one that asks for it, all of it."""

    __slots__ = ()


def name_if_named(value: Any) -> Any:
    return value["name"] if isinstance(value, Named) else value


@dataclass(frozen=True)
class Mismatch(Failure):
    # False if the spec could not be applied at all. `$not` must not turn that into a pass.
    applies: bool = True
    lacks_path: bool = False  # It could not be applied because the value is not there.
    marks: tuple[tuple[int, str], ...] = ()  # a word on each element that is at fault
    gap: tuple[int, str] | None = None  # the index at which an element is missing, and its spec


@dataclass
class Subject:
    value: Any
    path: str
    prose: bool = False  # a bare string means "contains"
    flags: str = ""
    negated: bool = False  # it is under `$not` or `$none`

    def part(self, value: Any, step: str) -> "Subject":
        return Subject(value, self.path + step, negated=self.negated)

    def elements(self) -> list["Subject"]:
        return [self.part(item, f"[{index}]") for index, item in enumerate(self.value)]

    def differs(self, expected: str, actual: str = "") -> Mismatch:
        return Mismatch.between(self.path, expected, actual or describe(self.value))

    def cannot_apply(self, expected: str) -> Mismatch:
        return replace(self.differs(expected), applies=False, lacks_path=self.value is MISSING)


Match = Callable[[Any, Subject], Iterator[Mismatch]]


def describe(value: Any) -> str:
    if value is MISSING:
        return "nothing (the path is missing)"
    return "null" if value is None else f"{type_name(value)} {show(value)}"


def is_refuted(mismatches: list[Mismatch]) -> bool:
    """Whether a spec is known not to hold. One part that is false settles that."""
    return any(mismatch.applies for mismatch in mismatches)


def as_a_doubt(mismatch: Mismatch) -> Mismatch:
    """For a spec that forbids. The mismatch itself would seem to ask for what is forbidden."""
    if mismatch.expected is None:
        return mismatch
    why = f"cannot tell whether it is what is forbidden ({mismatch.expected})"
    return replace(mismatch, message=f"{why}: it is {mismatch.actual}", expected=None, actual=None)
