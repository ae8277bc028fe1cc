"""What an import gathers on its way: remarks, keys, code, and the files to be written."""

import enum
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from heyllm_core.text.display import count, some
from heyllm_import.keys import Keys
from heyllm_import.scripts import Scripts
from heyllm_import.source import At, NotCarried

FOLDER = "imported"


class Topic(enum.Enum):
    NOT_CARRIED = "Not carried"
    IDLE = "Verified nothing in promptfoo, and is skipped until you give it a check"
    LEFT_OUT = "Left out, since it decides no verdict"
    STRICTER = "Stricter here, on purpose"
    DIFFERENT = "Different here"
    TO_DO = "Before the first run"


class Remarks:
    def __init__(self) -> None:
        self._said: dict[Topic, dict[str, dict[str, None]]] = {topic: {} for topic in Topic}

    def add(self, topic: Topic, text: str, at: At | None = None, case: str = "") -> None:
        cases = self._said[topic].setdefault(f"{at.place}: {text}" if at else text, {})
        cases.update({case: None} if case else {})

    def lose(self, loss: NotCarried, case: str = "") -> None:
        self.add(Topic.NOT_CARRIED, loss.reason, loss.at, case)

    @property
    def is_whole(self) -> bool:
        return not self._said[Topic.NOT_CARRIED]

    def lines(self) -> Iterator[str]:
        for topic, said in self._said.items():
            yield from ["", f"{topic.value}:"] if said else ()
            for text, cases in said.items():
                stubs = f" [{count(len(cases), 'stub')}: {some(cases, 3)}]" if cases else ""
                yield f"  {text}{stubs}"


@dataclass
class Workspace:
    config: At
    root: Path  # of the suite that is written
    remarks: Remarks = field(default_factory=Remarks)
    keys: Keys = field(default_factory=Keys)
    copied: dict[Path, None] = field(default_factory=dict)  # prompt files that the cases repeat
    _variables: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.scripts = Scripts(self.keys)

    def variable_for(self, key: str, wanted: str) -> str:
        """The name of the variable that is to hold a key. Keys that differ get names that do."""
        if key not in self._variables:
            is_taken = wanted in self._variables.values()
            self._variables[key] = f"{wanted}_{len(self._variables) + 1}" if is_taken else wanted
        return self._variables[key]

    def from_root(self, file: Path) -> str:
        return os.path.relpath(os.path.realpath(file), os.path.realpath(self.root))

    def from_cases(self, file: Path) -> str:
        return os.path.normpath(os.path.join("..", self.from_root(file)))


class Names:
    """Hands out names that differ from each other."""

    def __init__(self, numbered: str = "{}-{}") -> None:
        self._numbered = numbered
        self._taken: dict[str, int] = {}

    def take(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._taken[wanted] += 1
            name = self._numbered.format(wanted, self._taken[wanted])
        self._taken[name] = 1
        return name


def slug(text: str, otherwise: str) -> str:
    return re.sub(r"[^A-Za-z0-9.]+", "-", text)[:40].strip("-.") or otherwise
