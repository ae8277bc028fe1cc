"""Finds near-duplicates by the Jaccard similarity of their character trigrams.

Comparing every pair would take quadratic time. So each text gets a MinHash signature, cut into
bands, and is compared only with the few earlier texts that share the most bands. Each merge is
checked exactly: a near-duplicate may on rare occasions be missed, but none is ever made up.
"""

import random
from collections import Counter, defaultdict
from itertools import chain
from unicodedata import normalize
from zlib import crc32

from heyllm_core.text.encoding import encode

_LANES = 128
_MISS = 0.001  # the chance that two texts just at the threshold share no band
_MOST_IN_A_BAND = 24  # one that many texts share says little about any of them
_MOST_COMPARED = 24
_PRIME = (1 << 30) - 35  # so that a code is one digit of a Python int
_MULTIPLIERS = random.Random(0).sample(range(1 << 20, _PRIME), 4 * _LANES)


def trigrams(text: str) -> frozenset[str]:
    """Letter case and the amount of white space do not count."""
    plain = f" {' '.join(normalize('NFC', text).casefold().split())} "
    return frozenset(map("".join, zip(plain, plain[1:], plain[2:], strict=False)))


def similarity(left: frozenset[int], right: frozenset[int]) -> float:
    shared = len(left & right)
    return shared / (len(left) + len(right) - shared or 1)


class NearIndex:
    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        widths = (w for w in range(1, 17) if (1 - threshold**w) ** (_LANES // w) <= _MISS)
        self._width = max(widths, default=1)
        self._bands: defaultdict[int, list[int]] = defaultdict(list)
        self._texts: list[tuple[str, frozenset[int]]] = []
        self._codes: dict[str, int] = {}

    def match_or_add(self, key: str, text: str, *, always_add: bool = False) -> str | None:
        """The key of the most similar earlier text. With none, this one is kept for later."""
        known = self._codes
        grams = frozenset(
            known.get(gram) or known.setdefault(gram, crc32(encode(gram)) + 1)
            for gram in trigrams(text)
        )
        signature, width = _signature(grams), self._width
        keys = (hash((i, *signature[i : i + width])) for i in range(0, _LANES - width + 1, width))
        bands = [self._bands[band] for band in keys]
        likely = [] if always_add else Counter(chain(*bands)).most_common(_MOST_COMPARED)
        scores = ((similarity(grams, self._texts[i][1]), -i) for i, _ in likely)
        score, first = max(scores, default=(0, 0))
        if score >= self._threshold:
            return self._texts[-first][0]
        for band in (band for band in bands if len(band) < _MOST_IN_A_BAND):
            band.append(len(self._texts))
        self._texts.append((key, grams))
        return None


def _signature(grams: frozenset[int]) -> list[int]:
    """Each round throws every trigram into one lane, and a lane keeps the least that came first.

    That takes a few rounds, where plain MinHash would take one for each lane.
    """
    lanes: dict[int, int] = {}
    for multiplier in _MULTIPLIERS:
        codes = sorted([gram * multiplier % _PRIME for gram in grams], reverse=True)
        lanes = {code % _LANES: code for code in codes} | lanes
        if len(lanes) == _LANES:
            break
    return [lanes.get(lane, 0) for lane in range(_LANES)]
