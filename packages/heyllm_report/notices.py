"""Puts ids in order, and folds together the messages that say nearly the same."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from heyllm_core.text.display import some

_NUMBER = re.compile(r"([0-9]+)")
_PARTICULAR = re.compile(r"""(?<!\w)'[^']*'|"[^"]*"|[0-9][0-9.,]*""")
_OUTLINE = 60  # characters
_MOST_UNFOLDED = 3


def natural(text: str) -> list[tuple[int, str]]:
    """A key that puts `row-2` before `row-10`."""
    parts = _NUMBER.split(text.casefold())
    # Numbers stand at the odd places. Their length is compared first, since they may be huge.
    return [(len(part.lstrip("0")) if n % 2 else 0, part) for n, part in enumerate(parts)]


def outline(message: str) -> str:
    """The start of a message, without its numbers and quoted names."""
    return _PARTICULAR.sub("_", message[: _OUTLINE * 10])[:_OUTLINE]


class Notice(NamedTuple):
    level: str
    message: str
    cases: list[str]

    @property
    def line(self) -> str:
        about = f"{some(self.cases, 3)}: " if self.cases else ""
        return f"{self.level}: {about}{self.message}"


def folded(notices: Mapping[tuple[str, str], list[str]]) -> Iterator[list[Notice]]:
    """Each list is one notice, or many of one outline."""
    alike: dict[tuple[str, str], list[Notice]] = {}
    listed = [Notice(*key, sorted(cases, key=natural)) for key, cases in notices.items()]
    # Those about cases arrive in the order in which the cases end, which differs between runs.
    for each in sorted(listed, key=lambda notice: list(map(natural, notice.cases[:1]))):
        alike.setdefault((each.level, outline(each.message)), []).append(each)
    for group in alike.values():
        yield from [group] if len(group) > _MOST_UNFOLDED else ([each] for each in group)


def lines(notices: Mapping[tuple[str, str], list[str]], *, verbose: bool) -> Iterator[str]:
    for first, *rest in folded(notices):
        yield first.line
        if verbose:
            yield from (each.line for each in rest)
        elif rest:
            cases = list(dict.fromkeys(case for each in rest for case in each.cases))
            about = f" ({some(cases, 3)})" if cases else ""
            yield f"  and {len(rest):,} more like it{about}; -v shows them"
