"""The notices of a run, with those that say nearly the same folded together."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from heyllm_core.text.display import some
from heyllm_report.wording import natural, outline

_MOST_UNFOLDED = 3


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
