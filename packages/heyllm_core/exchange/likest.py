"""Answers a request with the recording that is most like it, where nothing may be sent."""

from collections.abc import Sequence
from typing import Any, cast

from heyllm_core.exchange import varying
from heyllm_core.exchange.cassette import CaseCassette, Miss
from heyllm_core.exchange.exchange import Exchange
from heyllm_core.exchange.service_calls import route_of
from heyllm_core.identity.requests import without_ids
from heyllm_core.model.calls import Recording
from heyllm_core.model.steps import READS
from heyllm_core.runtime.env_vars import EnvVars
from heyllm_core.store import personal
from heyllm_core.text import secrets
from heyllm_core.text.clock import is_the_present


class LikestAnswers(CaseCassette):
    """A model words a request otherwise each time, so only its route must be the same."""

    def __init__(
        self,
        runs: Sequence[Sequence[Recording]],
        env_vars: EnvVars,
        patterns: Sequence[str],
        fix: str = "",
    ) -> None:
        """`runs` have the recordings of one run each, and the most telling one comes first."""
        super().__init__([], {}, env_vars, fix, patterns)
        self.pairs: list[tuple[Recording, Any]] = []  # each that was played, with its request
        self._runs = runs

    def _find(self, exchange: Exchange) -> Recording | None:
        if (found := self._likest(exchange)) is None and self._fix:
            raise Miss(self._fix)
        return found

    def _likest(self, exchange: Exchange) -> Recording | None:
        path, request = secrets.mask(exchange.path), secrets.mask(exchange.request)
        route = route_of(
            cast(Recording, {"method": exchange.method, "path": path, "request": request})
        )
        played = {id(each) for each, _ in self.pairs}
        ranked = []
        for number, run in enumerate(self._runs):
            for each in self._open_in(run, exchange):
                bindings = personal.between(each["request"], request, self._patterns)
                own = personal.replaced(each, self._bindings | bindings)
                if route_of(own) == route and self._may_answer(own, request):
                    closeness = varying.closeness(own["request"], request)
                    ranked.append(
                        ((closeness, -number, id(each) not in played), each, own, bindings)
                    )
        if not ranked:
            return None
        _, stored, found, bindings = max(ranked, key=lambda each: each[0])
        is_the_same = without_ids(found["request"], {}) == without_ids(request, {})
        if 400 <= found["status"] < 500 and not is_the_same:
            return None  # It may have been refused for just what differs.
        self.pairs.append((stored, request))
        self._bindings |= bindings
        changes = varying.changes_between(found["request"], request)
        self._ids |= {each.old: each for each in changes if each.is_an_id}
        return varying.bound(found, [*self._ids.values(), *changes])

    def _open_in(self, run: Sequence[Recording], exchange: Exchange) -> Sequence[Recording]:
        return run

    def _may_answer(self, recording: Recording, request: Any) -> bool:
        return True

    def record(self, exchange: Exchange) -> None:
        """It keeps nothing."""


class LentAnswers(LikestAnswers):
    """Answers a probe's writes, and its reads of what those would have changed.

    The service never got such a write, so it would tell the app that nothing had happened.
    """

    def _open_in(self, run: Sequence[Recording], exchange: Exchange) -> Sequence[Recording]:
        if exchange.method not in READS:
            return run
        writes = {id(each) for each, _ in self.pairs if each["method"] not in READS}
        places = [number for number, each in enumerate(run) if id(each) in writes]
        return run[places[-1] + 1 :] if places else ()

    def _may_answer(self, recording: Recording, request: Any) -> bool:
        """A read must be of the same thing, or of the one that the write made in its place."""
        if recording["method"] not in READS:
            return True
        fresh = (
            each
            for each in varying.changes_between(recording["request"], request)
            if each.old in self._ids or is_the_present(each.new)
        )
        return varying.differ_only_in(fresh, recording["request"], request)
