"""Measures `similarTo`. The cases that wait for one embedder share its calls."""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from heyllm_core.errors import Unverified, concerning
from heyllm_core.exchange.budget import Meter
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.providers.model import Model
from heyllm_core.text import jsontext
from heyllm_judge.ballots import Ballot
from heyllm_judge.polling import Poll
from heyllm_judge.votes import Vote

CASES_AT_ONCE = 32  # Each has two texts, and Gemini takes at most 100 in a call.
_GATHERING_SECONDS = 0.05
_MOST_REMEMBERED = 1000
_Vector = Sequence[float]


@dataclass
class _Wish:
    texts: Sequence[str]
    vectors: list[_Vector] = field(default_factory=list)
    error: Unverified | None = None


class Batches:
    """Whoever gets the turn asks for all who are waiting, and pays for it."""

    def __init__(self) -> None:
        self._waiting: list[_Wish] = []
        self._lock = threading.Lock()
        self._turn = threading.Lock()
        self._known: OrderedDict[str, _Vector] = OrderedDict()

    def vectors(self, texts: Sequence[str], model: Model, meter: Meter) -> list[_Vector]:
        wish = _Wish(texts)
        with self._lock:
            self._waiting.append(wish)
        with self._turn:
            while not wish.vectors and not wish.error:
                if len(self._waiting) < CASES_AT_ONCE and not self._known.keys() >= set(texts):
                    time.sleep(_GATHERING_SECONDS)
                with self._lock:
                    batch = self._waiting[:CASES_AT_ONCE]
                    del self._waiting[:CASES_AT_ONCE]
                self._grant(batch, model, meter)
        if wish.error:
            error = type(wish.error)(wish.error.message)
            error.obstacle = wish.error.obstacle
            raise error
        return wish.vectors

    def _grant(self, batch: list[_Wish], model: Model, meter: Meter) -> None:
        wanted = dict.fromkeys(text for wish in batch for text in wish.texts)
        try:
            if new := [text for text in wanted if text not in self._known]:
                self._known.update(zip(new, model.embed(new, meter), strict=True))
        except Unverified as error:
            # One text that is too long must not cost the others their result.
            may_be_one = isinstance(error, ProviderError) and (
                error.status in (400, 413, 422) or model.settings["kind"] == "python"
            )
            for wish in batch:
                if may_be_one and len(batch) > 1:
                    self._grant([wish], model, meter)
                else:
                    wish.error = error
            return
        for wish in batch:
            wish.vectors = [self._known[text] for text in wish.texts]
        for text in wanted:
            self._known.move_to_end(text)
        while len(self._known) > _MOST_REMEMBERED:
            self._known.popitem(last=False)


_batches: dict[str, Batches] = {}


@dataclass(frozen=True)
class Embedder:
    """It answers a ballot as a judge does, with one vote: the cosine."""

    model: Model
    spec: Mapping[str, Any]
    meter: Meter

    def poll(self, ballot: Ballot) -> Poll:
        (item,) = ballot.items
        key = jsontext.digest([dict(self.model.settings), str(self.model.child_settings)])
        batches = _batches.get(key) or _batches.setdefault(key, Batches())
        with concerning(ballot.name):
            said, wanted = batches.vectors([ballot.response, item.question], self.model, self.meter)
        if len(said) != len(wanted):
            raise Unverified("the embedder gave vectors of different lengths", ballot.name)
        return Poll([Vote({item.id: _cosine(said, wanted)}, {}, "")], [])


def _cosine(one: _Vector, other: _Vector) -> float:
    """Rounded, so that a text is exactly like itself."""
    product = math.fsum(a * b for a, b in zip(one, other, strict=True))
    return round(product / math.hypot(*one) / math.hypot(*other), 6)
