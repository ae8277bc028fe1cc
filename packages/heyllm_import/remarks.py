"""All that the user is told about an import."""

import enum
from collections.abc import Iterator

from heyllm_core.text.display import count, some
from heyllm_import.source import At, NotCarried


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
