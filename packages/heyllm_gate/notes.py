"""What a weighing changes in the stores, so that the next run or recording is not misled."""

import contextlib
from collections.abc import Iterator, Sequence

from heyllm_core.cli.filters import FilterOptions
from heyllm_core.errors import Obstacle
from heyllm_core.model.recorded import CALLS, JUDGMENTS
from heyllm_core.model.weighing import BLOCKING, Ruling, Trend
from heyllm_core.store import last_reds
from heyllm_core.store.cache import Cache
from heyllm_core.store.local import StoreError, store_at
from heyllm_core.store.record import record_at
from heyllm_core.text import jsontext
from heyllm_gate.cases import WeighedCase
from heyllm_gate.members import Group, Layer, Member

_SLOT = "outdated record"


def outdated(layer: Layer, cases: Sequence[WeighedCase]) -> Iterator[WeighedCase]:
    """The cases that were shown to do otherwise than the record says, for worse or for better."""
    moved = {m for g in layer.groups if g.trend in (Trend.FELL, Trend.BETTER) for m in g.members}
    for case in cases:
        member = case.member
        is_worse = member.ruling in BLOCKING or case.new_leak or case.obstacle == Obstacle.FROZEN
        if member in moved or is_worse or case.is_mended:
            yield case


def keep(layer: Layer, cases: Sequence[WeighedCase]) -> None:
    # Cached passes are not weighed without a red, so a rerun would be green on them alone.
    fallen = (g for g in layer.groups if g.trend is Trend.FELL)
    fell_unseen = {m for g in fallen if not _has_an_open_red(g) for m in g.members}
    with contextlib.suppress(StoreError):
        for case in cases:
            member = case.member
            is_too_good = member in fell_unseen or (not member.is_red and case.new_leak)
            if (_was_unlucky(member) or is_too_good) and case.root.is_dir():
                _cache(case).forget()  # Otherwise --changed-only would replay what misleads.
        for case in outdated(layer, cases):
            if case.root.is_dir():
                _cache(case).put_votes(_SLOT, _fingerprint(case), True)


def unfreeze_bad_luck(cases: Sequence[WeighedCase], options: FilterOptions) -> None:
    """A run under `update` has just frozen those failures, which every replay would repeat."""
    for case in (case for case in cases if case.member.ruling is Ruling.KNOWN):
        if options.calls == "update":
            last_reds.forget(last_reds.FROZEN_CALLS, store_at(case.root), case.id)
    for case in (case for case in cases if case.member.ruling is Ruling.CHANCE):
        if options.calls == "update" and not case.is_frozen:
            record_at(case.root).put(CALLS, case.id, None)
        if options.judgments == "update":
            record_at(case.root).put(JUDGMENTS, case.id, None)


def _has_an_open_red(group: Group) -> bool:
    return any(member.is_red and not member.is_known for member in group.members)


def _was_unlucky(member: Member) -> bool:
    return member.ruling in (Ruling.CHANCE, Ruling.UNRECORDED) and bool(member.own[0])


def is_outdated(case: WeighedCase) -> bool:
    """After a drift nothing in the project has changed, so only this tells `heyllm record`."""
    with contextlib.suppress(StoreError):
        if store_at(case.root).exists():
            found = _cache(case).get_votes(_SLOT, _fingerprint(case))
            return bool(found and found[0])
    return False


def forget(case: WeighedCase) -> None:
    if is_outdated(case):
        with contextlib.suppress(StoreError):
            _cache(case).put_votes(_SLOT, "", False)


def _cache(case: WeighedCase) -> Cache:
    return Cache(store_at(case.root), case.id)


def _fingerprint(case: WeighedCase) -> str:
    return jsontext.digest(case.member.recorded)[:16]
