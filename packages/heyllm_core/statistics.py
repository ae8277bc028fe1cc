"""Rates and agreement, with 95% intervals that hold up for small samples."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

Tally = tuple[int, int]  # passes and failures

SIGNIFICANT = 0.05
Z_95 = 1.959963984540054


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def proportion(hits: float, total: float) -> Estimate:
    """With Wilson's interval, which stays wide when all or none are hits."""
    rate, pull = hits / total, Z_95**2 / total
    centre = (rate + pull / 2) / (1 + pull)
    reach = Z_95 * math.sqrt(rate * (1 - rate) / total + pull / (4 * total)) / (1 + pull)
    return Estimate(rate, centre - reach if hits else 0.0, centre + reach if hits < total else 1.0)


def kappa(pairs: Sequence[tuple[str, str]]) -> Estimate | None:
    """Cohen's kappa; None if both sides only ever use one and the same label.

    The interval is that of the agreement, carried through kappa's formula. The usual large-sample
    one shrinks to nothing at perfect agreement, however few the pairs.
    """
    total, hits = len(pairs), sum(left == right for left, right in pairs)
    lefts, rights = (Counter(side) for side in zip(*pairs, strict=True))
    by_chance = sum(lefts[label] * rights[label] for label in lefts)  # out of total squared
    if by_chance == total**2:
        return None
    chance = by_chance / total**2
    low, high = ((bound - chance) / (1 - chance) for bound in proportion(hits, total)[1:])
    return Estimate((hits * total - by_chance) / (total**2 - by_chance), max(-1.0, low), high)


def mean(values: Sequence[float]) -> Estimate:
    """For values from 0 to 1. Agresti and Coull's interval, which adds about two values at each
    end, so that a few equal values do not claim certainty."""
    extra, average = Z_95**2 / 2, math.fsum(values) / len(values)
    size = len(values) + 2 * extra
    centre = (math.fsum(values) + extra) / size
    variance = (math.fsum(value**2 for value in values) + extra) / size - centre**2
    reach = Z_95 * math.sqrt(max(0.0, variance) / size)
    return Estimate(
        average, max(0.0, min(average, centre - reach)), min(1.0, max(average, centre + reach))
    )


def sign_test(worse: int, better: int) -> float:
    """How often chance alone splits paired changes at least this unevenly (exact, two-sided)."""
    total, term, tail = worse + better, 1, 0
    for k in range(min(worse, better) + 1):
        tail += term
        term = term * (total - k) // (k + 1)
    return float(min(1.0, 2 * tail / 2**total))


def paired_test(cases: Iterable[tuple[Tally, Tally]]) -> float:
    """How often chance alone puts the first side this far ahead of the second (one-sided).

    This is the Cochran-Mantel-Haenszel test. Each case is compared only with itself, and with one
    attempt a side it is the sign test.
    """
    lead = variance = 0.0
    for first, second in cases:
        tries, other_tries, passes = sum(first), sum(second), first[0] + second[0]
        if tries and other_tries:
            total = tries + other_tries
            lead += first[0] - tries * passes / total
            variance += tries * other_tries * passes * (total - passes) / (total**2 * (total - 1))
    # Half a pass comes off, since the normal curve is too bold for a few whole numbers.
    return math.erfc((lead - 0.5) / math.sqrt(2 * variance)) / 2 if variance else 1.0


def pass_rate(cases: Iterable[Tally]) -> Estimate | None:
    """A case's attempts are one cluster, so each case counts once, however often it was asked."""
    rates = [tally[0] / sum(tally) for tally in cases if sum(tally)]
    return mean(rates) if rates else None


def difference(first: Estimate, second: Estimate) -> Estimate:
    """The first less the second, with Newcombe's interval."""
    gap = first.value - second.value
    below = math.hypot(first.value - first.low, second.high - second.value)
    above = math.hypot(first.high - first.value, second.value - second.low)
    return Estimate(gap, gap - below, gap + above)


def at_least(need: int, tries: int, rate: float) -> float:
    """The chance of so many passes or more."""
    return sum(
        math.comb(tries, k) * rate**k * (1 - rate) ** (tries - k) for k in range(need, tries + 1)
    )
