"""How often a case used to pass. The answer must not depend on whether it passes today."""

from typing import NamedTuple

from heyllm_core.identity.setup import setup_hash
from heyllm_core.model.values import JsonObject, Spec
from heyllm_core.probing.inference import total
from heyllm_core.statistics import Tally
from heyllm_core.store.misses import usual_of
from heyllm_triage.record import TrackRecord

_LONG_HISTORY = 6  # runs


class Usual(NamedTuple):
    tally: Tally = (0, 0)
    is_todays: bool = False  # it is of today's version of the case
    is_firm: bool = False  # false for a short history, which may have begun after a fall


def as_recorded(
    baseline: JsonObject | None, miss: JsonObject | None, today: JsonObject, spec: Spec
) -> Usual | None:
    """From committed files. A miss is newer than the baseline, unless its edit was undone."""
    todays = setup_hash(today, spec)
    is_unedited = baseline is not None and setup_hash(baseline, spec) == todays
    if miss and (miss["setup"] == todays or not is_unedited):
        return Usual(usual_of(miss) or (0, 0), miss["setup"] == todays, is_firm=True)
    tally = baseline and usual_of(baseline)
    return Usual(tally, is_unedited, is_firm=True) if tally else None


def from_history(record: TrackRecord, today: JsonObject, old: JsonObject | None) -> Usual:
    """The older half of the earlier runs, since the newer half may already show the fall."""
    own = record.of(today)
    runs = own or record.of_latest_setup()
    tally = total(runs[: max(1, len(runs) // 2)])
    # A version that cannot be run again counts only if it failed, which can raise no alarm.
    if not own and tally[0] and not (old and record.ran_last(old)):
        return Usual()
    return Usual(tally, bool(own), is_firm=len(runs) >= _LONG_HISTORY)
