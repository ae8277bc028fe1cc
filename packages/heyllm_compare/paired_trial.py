"""The rule of a comparison: pairs, a batch at a time, until each series has an answer."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, Self

from heyllm_compare.series import PASS_RATE, Alarm, Answer, Series
from heyllm_core.exchange.budget import SPENT
from heyllm_core.experiments.engine import Outcome, Rule

_SMALLEST_BATCH, _LARGEST_BATCH = 8, 100  # pairs; in between, a batch is a tenth of those so far
_MOST_IDLE = 3  # pairs of a case that has had no other
_ENOUGH_TO_GIVE_UP = 8  # pairs, of which most could not be checked


class Side(NamedTuple):
    """An arm of the experiment."""

    case: str
    is_new: bool


def pairs_in(
    sides: Sequence[Side], outcomes: Sequence[Outcome]
) -> Iterator[tuple[str, Outcome, Outcome]]:
    """The case, old outcome and new outcome of each. A pair's sides stand next to each other."""
    for (case, is_new), first, second in zip(
        sides[::2], outcomes[::2], outcomes[1::2], strict=True
    ):
        yield (case, second, first) if is_new else (case, first, second)


class Reading(NamedTuple):
    """One attempt of one side."""

    values: Mapping[str, float]  # by series
    problem: str = ""  # why it could not be checked

    @classmethod
    def of(cls, outcome: Outcome) -> Self:
        if outcome.is_unpatched:
            return cls({}, "the old parts could not be put back in flight")
        if outcome.passed is None:
            return cls({}, outcome.problem)
        metrics = outcome.result.get("metrics", {}) if outcome.result else {}
        scores = {name: value for name, value in metrics.items() if 0 <= value <= 1}
        return cls(scores | {PASS_RATE: outcome.passed})


class PairedTrial:
    def __init__(
        self,
        cases: Mapping[str, Collection[str]],
        margin: float,
        dice: random.Random,
        layers: Mapping[str, str] | None = None,
        perhaps: Collection[str] = (),
        is_idle: Callable[[Outcome, Outcome], bool] = lambda _old, _new: False,
    ) -> None:
        """`cases` has the names of each case's metrics, and `layers` its layer, by id.

        `perhaps` are those of the names that may turn out to be no metric. A pair `is_idle` if
        it never came to what sets the sides apart, and then it is no evidence.
        """
        self._is_idle, self._idle = is_idle, Counter[str]()
        self._perhaps = set(perhaps)
        self._names = {case: {PASS_RATE, *metrics} for case, metrics in cases.items()}
        names = dict.fromkeys([PASS_RATE, *(name for each in cases.values() for name in each)])
        self.series = {name: Series(margin, len(names)) for name in names}
        self._layers = layers or {}
        distinct = dict.fromkeys(self._layers.values())
        self.alarms = {name: Alarm(margin, len(distinct)) for name in distinct if len(distinct) > 1}
        self.checked: dict[str, list[tuple[Reading, Reading]]] = defaultdict(list)
        self.problems: dict[str, str] = {}  # the last of each case
        self.pairs = self.unchecked = 0
        self.stopped = ""  # why, if that was before the answers
        self._dice = dice
        self._round: list[str] = []

    def rule(self) -> Rule[Side, None]:
        while not self.stopped and not self.is_worse:
            wanted = {name for name, series in self.series.items() if series.is_open}
            if not wanted and not self.open_alarms:
                break
            size = min(_LARGEST_BATCH, max(_SMALLEST_BATCH, self.pairs // 10))
            yield from self._ask([self._next_case(wanted) for _ in range(size)], wanted)
            self._drop_idle_cases()
            self._drop_what_has_no_score()
            for name in wanted & self.series.keys():
                self.series[name].look()
            for alarm in self.alarms.values():
                alarm.look()
        if not self.stopped and not self.is_worse and (batch := list(self.never_checked)):
            yield from self._ask(batch, set())  # to tell a broken case from a passing outage

    @property
    def is_worse(self) -> bool:
        every = [*self.series.values(), *self.alarms.values()]
        return any(series.answer is Answer.WORSE for series in every)

    @property
    def open_alarms(self) -> list[str]:
        return [layer for layer, alarm in self.alarms.items() if alarm.is_open]

    @property
    def never_checked(self) -> dict[str, str]:
        return {case: why for case, why in self.problems.items() if case not in self.checked}

    def old_side_only_failed(self, case: str) -> bool:
        pairs = self.checked.get(case, ())
        return bool(pairs) and not any(old.values[PASS_RATE] for old, _ in pairs)

    @property
    def idle_cases(self) -> list[str]:
        return sorted(self._idle.keys() - self.checked.keys() - self.problems.keys())

    def _drop_idle_cases(self) -> None:
        """With the series and the layers that only they had."""
        if not (gone := {case for case in self.idle_cases if self._idle[case] >= _MOST_IDLE}):
            return
        self._names = {case: own for case, own in self._names.items() if case not in gone}
        self._round = [case for case in self._round if case not in gone]
        left = {PASS_RATE}.union(*self._names.values())
        self.series = {name: each for name, each in self.series.items() if name in left}
        layers = set(map(self._layers.get, self._names))
        self.alarms = {name: each for name, each in self.alarms.items() if name in layers}
        if not self._names:
            self.stopped = "no case came to what sets the sides apart"

    def _drop_what_has_no_score(self) -> None:
        """Once each of its cases, or enough of them, has shown that a `$check` gives none."""
        for name in self._perhaps & self.series.keys():
            cases = [case for case in self.checked if name in self._names[case]]
            sides = (side for case in cases for pair in self.checked[case] for side in pair)
            if any(name in side.values for side in sides):
                self._perhaps.remove(name)
            elif len(cases) >= min(_SMALLEST_BATCH, sum(name in n for n in self._names.values())):
                del self.series[name]

    def _next_case(self, wanted: set[str]) -> str:
        """Each case has its turn before any has a second. Layers get their own pairs last."""
        layers = () if wanted else self.open_alarms
        while True:
            self._round = self._round or self._dice.sample(list(self._names), len(self._names))
            case = self._round.pop()
            if not wanted.isdisjoint(self._names[case]) or self._layers.get(case) in layers:
                return case

    def _ask(self, batch: Sequence[str], wanted: set[str]) -> Rule[Side, None]:
        """The two sides of each pair go in a random order."""
        sides = [Side(case, new) for case in batch for new in self._dice.sample((False, True), 2)]
        outcomes = yield sides
        for case, before, after in pairs_in(sides, outcomes):
            if unpaid := next((each.problem for each in (before, after) if each.is_unpaid), None):
                self.stopped = "the --max-spend budget ended" if SPENT in unpaid else unpaid
                continue
            if self._is_idle(before, after):
                self._idle[case] += 1
                continue
            old, new = Reading.of(before), Reading.of(after)
            self.pairs += 1
            if problem := new.problem or old.problem:
                self.problems[case] = problem
                self.unchecked += 1
            else:
                self.checked[case].append((old, new))
            if alarm := self.alarms.get(self._layers.get(case, "")):
                alarm.add(old.values.get(PASS_RATE), new.values.get(PASS_RATE))
            for name in wanted & self._names[case]:
                if all(side.problem or name in side.values for side in (old, new)):
                    self.series[name].add(old.values.get(name), new.values.get(name))
                else:
                    self.series[name].skip()
        if self.pairs >= _ENOUGH_TO_GIVE_UP and self.unchecked > self.pairs / 2:
            self.stopped = self.stopped or "most pairs could not be checked"
