"""Rates and agreement, with 95% intervals that hold up for small samples."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

_Z = 1.959963984540054


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def proportion(hits: int, total: int) -> Estimate:
    """With Wilson's interval, which stays wide when all or none are hits."""
    rate, pull = hits / total, _Z**2 / total
    centre = (rate + pull / 2) / (1 + pull)
    reach = _Z * math.sqrt(rate * (1 - rate) / total + pull / (4 * total)) / (1 + pull)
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
