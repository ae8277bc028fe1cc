"""How often a case and its versions used to pass, from committed files and the local history."""

import copy
from collections.abc import Iterable
from typing import NamedTuple, Self

from heyllm_core.experiments.sequential import total
from heyllm_core.identity.setup import setup_hash
from heyllm_core.model.records import Result
from heyllm_core.model.values import JsonObject, Spec
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.statistics import Tally
from heyllm_core.store.baselines import usual_of
from heyllm_core.store.history import History, Visit
from heyllm_core.store.local import StoreError, store_at
from heyllm_core.text import jsontext

_ESTABLISHED = 3  # passes after which an edited version is itself what last passed
_LONG_HISTORY = 6  # runs


class TrackRecord:
    def __init__(self, result: Result, environment: CaseEnvironment, run: str) -> None:
        self._spec = result["resolved"]
        try:
            visits = History(store_at(environment.root)).of(result["id"])
        except StoreError:
            visits = []
        self._visits = [v for v in visits if v.attempts and not v.cached and v.run != run]

    def of(self, *setups: JsonObject) -> list[Tally]:
        """The earlier live runs of these very setups, oldest first."""
        wanted = self._hashes(*setups)
        return [(v.passes, v.attempts - v.passes) for v in self._visits if v.setup in wanted]

    def of_latest_setup(self) -> list[Tally]:
        """The same, of whichever setup was run last."""
        latest = [v for v in self._visits if v.setup == self._visits[-1].setup]
        return [(v.passes, v.attempts - v.passes) for v in latest]

    def until_first_pass(self) -> Self:
        earlier = copy.copy(self)
        first = next((n for n, visit in enumerate(self._visits) if visit.passes), 0)
        earlier._visits = self._visits[: first + 1]
        return earlier

    def emptied(self) -> Self:
        empty = copy.copy(self)
        empty._visits = []
        return empty

    def ran_last(self, setup: JsonObject) -> bool:
        return bool(self._visits) and self._visits[-1].setup in self._hashes(setup)

    def is_established(self, setup: JsonObject) -> bool:
        passes, failures = total(self.of(setup))
        return passes >= max(_ESTABLISHED, failures)

    def last_pass_was_neither(self, *setups: JsonObject) -> bool:
        last = next((visit for visit in reversed(self._visits) if visit.passes), None)
        return last is not None and last.setup not in self._hashes(*setups)

    def has_passed(self, setup: JsonObject) -> bool:
        """With these very files too, if the user's own code is a provider."""
        wanted = self._hashes(setup)
        return setup.get("files", {}) in self._files_of(
            v for v in self._visits if v.setup in wanted
        )

    def files_that_passed(self, role: str) -> list[str]:
        return [files[role] for files in self._files_of(self._visits) if role in files]

    def same(self, one: JsonObject, other: JsonObject) -> bool:
        files = one.get("files", {})
        return len(self._hashes(one, other)) == 1 and files == other.get("files", files)

    def _files_of(self, visits: Iterable[Visit]) -> list[dict[str, str]]:
        return [jsontext.loads(visit.files or "{}") for visit in visits if visit.passes]

    def _hashes(self, *setups: JsonObject) -> set[str]:
        return {setup_hash(setup, self._spec) for setup in setups}


class Usual(NamedTuple):
    """A usual rate. It must not depend on whether the case passes today."""

    tally: Tally = (0, 0)
    is_todays: bool = False  # it is of today's version of the case
    is_firm: bool = False  # false for a short history, which may have begun after a fall


def usual_as_recorded(
    baseline: JsonObject | None, miss: JsonObject | None, today: JsonObject, spec: Spec
) -> Usual | None:
    """From committed files. A miss is newer than the baseline, unless its edit was undone."""
    todays = setup_hash(today, spec)
    is_unedited = baseline is not None and setup_hash(baseline, spec) == todays
    if miss and (miss["setup"] == todays or not is_unedited):
        return Usual(usual_of(miss) or (0, 0), miss["setup"] == todays, is_firm=True)
    tally = baseline and usual_of(baseline)
    return Usual(tally, is_unedited, is_firm=True) if tally else None


def usual_from_history(record: TrackRecord, today: JsonObject, old: JsonObject | None) -> Usual:
    """The older half of the earlier runs, since the newer half may already show the fall."""
    own = record.of(today)
    runs = own or record.of_latest_setup()
    tally = total(runs[: max(1, len(runs) // 2)])
    # A version that cannot be run again counts only if it failed, which can raise no alarm.
    if not own and tally[0] and not (old and record.ran_last(old)):
        return Usual()
    return Usual(tally, bool(own), is_firm=len(runs) >= _LONG_HISTORY)
