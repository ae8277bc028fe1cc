"""A sequential Bayesian test of why a case is red.

A *world* says at what rate the old inputs and today's inputs pass now, and so has one cause:

    cause     old inputs     today's inputs
    CHANCE    (any)          as usual, or at some other real rate
    DRIFT     fallen         fallen
    EDIT      as usual       fallen

"Fallen" means a rate under 0.1. After a long record it may also mean a drop of 0.3 or more. Each
probe reweighs the worlds, and the next probe goes to the arm that is expected to tell the most.
"""

import enum
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from heyllm_core.experiments.engine import Key, Rule, checked
from heyllm_core.statistics import Tally

SURE = 0.98
ENOUGH = 0.9  # when the probes are used up, a likelier cause than this is still named
LONG_RECORD = 8
FALL_ODDS = 0.5  # of each kind of fall, against chance

_REAL = [n / 20 for n in range(5, 20)] + [0.99]
_LOW = [0.1, 0.15, 0.2]  # real only in a suite that is known to be this noisy
_BROKEN = {0.0: 0.4, 0.02: 0.2, 0.05: 0.2, 0.08: 0.2}
_EXCEPTIONS = 0.1
_LEAST_DROP = 0.3
_PARTIAL_FALLS = 0.25  # their share of all falls, where the record is long enough to show one
_UNRELATED = 0.05  # how often an edit moves the rate to another real one


class Undecided(Exception):
    pass


class Cause(enum.Enum):
    CHANCE = enum.auto()
    DRIFT = enum.auto()
    EDIT = enum.auto()


class Arm(enum.IntEnum):
    OLD = 0
    TODAY = 1


World = tuple[float, float, Cause]


@dataclass(frozen=True)
class Limits:
    least: int = 3
    most: int = 30
    sure: float = SURE

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        """From `settings.triage`."""
        most: int = settings.get("maxProbes", 0)
        least: int = settings.get("repeat", min(cls.least, most or cls.least))
        return cls(least, most or max(least, cls.most))


@dataclass(frozen=True)
class Prior:
    """What the cases around a red say of it. The default is for one that stands alone."""

    mean: float | None = None  # their pass rate
    drift_odds: float = FALL_ODDS
    edit_odds: float = FALL_ODDS

    def usual_rates(self) -> dict[float, float]:
        """With their shares. They follow Beta(a, 1), though any case may be an exception."""
        if self.mean is None:
            return dict.fromkeys(_REAL, 1 / len(_REAL))
        power = max(2.0, self.mean / (1 - self.mean))
        shares, below = {}, 0.0
        for rate in (*_LOW, *_REAL):
            up_to = min(1.0, rate + 0.025) ** power
            shares[rate] = (1 - _EXCEPTIONS) * (up_to - below)
            shares[rate] += _EXCEPTIONS / len(_REAL) if rate in _REAL else 0
            below = up_to
        return shares


ALONE = Prior()


class SequentialTest:
    def __init__(self, worlds: Iterable[tuple[World, float]], edited: bool, limits: Limits):
        self._edited = edited
        self._limits = limits
        self._weights: dict[World, float] = defaultdict(float)
        for world, weight in worlds:
            self._weights[world] += weight
        self.probes = {Arm.OLD: (0, 0), Arm.TODAY: (0, 0)}

    @classmethod
    def of_red(
        cls,
        record: Sequence[Tally],
        seen: Tally,
        *,
        edited: bool,
        limits: Limits,
        prior: Prior = ALONE,
    ) -> Self:
        """`record` is the old inputs' earlier runs, oldest first; `seen` is today's run."""
        test = cls(_worlds(record, edited, prior), edited, limits)
        test._weigh(Arm.TODAY, seen)
        return test

    @classmethod
    def between(
        cls, good: Tally, bad: Tally, seen: Tally, limits: Limits, *, may_halve: bool
    ) -> Self:
        """Is a third version like one that passes (CHANCE), or like one that has fallen (EDIT)?"""
        usual = {rate: _likelihood(rate, good) for rate in _REAL}
        falls = _falls(max(usual, key=usual.__getitem__), good if may_halve else (0, 0))
        fallen = {rate: share * _likelihood(rate, bad) for rate, share in falls.items()}
        worlds = (
            ((rate, rate, cause), weight / sum(rates.values()))
            for cause, rates in ((Cause.CHANCE, usual), (Cause.EDIT, fallen))
            for rate, weight in rates.items()
        )
        test = cls(worlds, False, limits)
        test.observe(Arm.TODAY, seen)
        return test

    def observe(self, arm: Arm, tally: Tally) -> None:
        self.probes[arm] = total([self.probes[arm], tally])
        self._weigh(arm, tally)

    def leader(self) -> tuple[Cause, float]:
        """The likeliest cause, and its probability."""
        return max(_by_cause(self._weights).items(), key=lambda pair: pair[1])

    def next_probes(self) -> list[Arm]:
        """What to ask now; nothing once the evidence decides, or the probes are used up."""
        (cause, probability), least = self.leader(), self._limits.least
        needed = [Arm.TODAY, Arm.OLD] if self._edited else [Arm.TODAY]
        for arm in needed[:1] if cause is Cause.CHANCE else needed:
            if (made := sum(self.probes[arm])) < least:
                return [arm] * (least - made)
        allowed = [arm for arm in needed if sum(self.probes[arm]) < self._limits.most]
        if probability >= self._limits.sure or not allowed:
            return []
        return [min(allowed, key=self._doubt_after)]

    def _weigh(self, arm: Arm, tally: Tally) -> None:
        weights = {w: p * _likelihood(w[arm], tally) for w, p in self._weights.items()}  # type: ignore[arg-type]
        mass = sum(weights.values())
        self._weights = {world: weight / mass for world, weight in weights.items() if weight}

    def _doubt_after(self, arm: Arm) -> float:
        """The entropy over causes that is expected to be left after one more probe."""
        passing = _by_cause({w: p * w[arm] for w, p in self._weights.items()})  # type: ignore[operator]
        failing = {c: p - passing[c] for c, p in _by_cause(self._weights).items()}
        return sum(
            -p * math.log(p / sum(outcome.values()))
            for outcome in (passing, failing)
            for p in outcome.values()
            if p > 1e-300
        )


def settle(test: SequentialTest, arms: Mapping[Arm, Key]) -> Rule[Key, tuple[Cause, float]]:
    """The rule that asks what the test wants, until it wants no more."""
    while wanted := test.next_probes():
        outcomes = yield [arms[arm] for arm in wanted]
        for arm, passed in zip(wanted, checked(outcomes), strict=True):
            test.observe(arm, tally_of_one(passed))
    return test.leader()


def counted(arm: Key, times: int = 1) -> Rule[Key, Tally]:
    """The rule that asks a fixed number of times."""
    passes = sum(checked((yield [arm] * times)))
    return passes, times - passes


@dataclass
class Ends:
    """A version that passes and one that does not, by which any third is judged."""

    good: Tally
    bad: Tally
    limits: Limits
    may_halve: bool = False  # a long record has shown a fall that is not to nothing
    probes: int = 0

    def is_red(self, arm: Key, sure: float, seen: Tally = (0, 0)) -> Rule[Key, tuple[bool, Tally]]:
        """Whether it does as the bad one does; and `seen`, with its new probes."""
        limits = Limits(self.limits.least, self.limits.most, sure)
        test = SequentialTest.between(self.good, self.bad, seen, limits, may_halve=self.may_halve)
        try:
            cause, probability = yield from settle(test, {Arm.TODAY: arm})
        finally:
            self.probes += sum(test.probes[Arm.TODAY]) - sum(seen)
        if probability < (ENOUGH if cause is Cause.CHANCE else min(sure, 0.99)):
            raise Undecided(f"{limits.most} probes did not decide; raise settings.triage.maxProbes")
        return cause is not Cause.CHANCE, test.probes[Arm.TODAY]


def _by_cause(weights: dict[World, float]) -> dict[Cause, float]:
    totals = dict.fromkeys(Cause, 0.0)
    for (_, _, cause), weight in weights.items():
        totals[cause] += weight
    return totals


def _likelihood(rate: float, tally: Tally) -> float:
    # Scaled down past 200 trials, where the product would underflow and nothing is in doubt.
    scale = min(1.0, 200 / max(1, sum(tally)))
    return float(rate ** (tally[0] * scale) * (1 - rate) ** (tally[1] * scale))


def tally_of_one(passed: bool) -> Tally:
    return int(passed), int(not passed)


def total(record: Sequence[Tally]) -> Tally:
    return sum(passes for passes, _ in record), sum(failures for _, failures in record)


def _falls(usual: float, before: Tally) -> dict[float, float]:
    """The rates that a case may have fallen to, with their shares."""
    lower = [rate for rate in (0.15, *_REAL) if rate <= usual - _LEAST_DROP + 1e-9]
    if before[0] < LONG_RECORD or not lower:
        return _BROKEN
    broken = {rate: share * (1 - _PARTIAL_FALLS) for rate, share in _BROKEN.items()}
    return broken | dict.fromkeys(lower, _PARTIAL_FALLS / len(lower))


def _worlds(record: Sequence[Tally], edited: bool, prior: Prior) -> Iterator[tuple[World, float]]:
    whole = total(record)
    # A drift came just now, or else after any earlier run.
    splits = [(total(record[:n]), total(record[n:])) for n in range(1, len(record))]
    onsets = [(whole, (0, 0), 0.8 if splits else 1), *((*s, 0.2 / len(splits)) for s in splits)]
    for usual, likely in prior.usual_rates().items():
        steady = likely * _likelihood(usual, whole)
        yield (usual, usual, Cause.CHANCE), steady
        for before, after, when in onsets:
            for rate, share in _falls(usual, before).items():
                weight = when * share * _likelihood(usual, before) * _likelihood(rate, after)
                yield (rate, rate, Cause.DRIFT), likely * weight * prior.drift_odds
        if not edited:
            continue
        for rate, share in _falls(usual, whole).items():
            yield (usual, rate, Cause.EDIT), steady * share * prior.edit_odds
        for rate in _REAL if whole[0] < LONG_RECORD else ():
            yield (usual, rate, Cause.CHANCE), steady * _UNRELATED / len(_REAL)
