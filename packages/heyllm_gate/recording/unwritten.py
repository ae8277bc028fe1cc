"""What `heyllm record` has paid for and not written, which the next one goes on from."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from heyllm_core.model.calls import START_UP
from heyllm_core.store.cache import Cache, forget_with_probes
from heyllm_core.store.local import StoreError, unrecorded_store_at
from heyllm_gate.cases import WeighedCase

_REFUSED, _AFRESH = "refused", "afresh"  # slots


def forget(cases: Iterable[WeighedCase], *, but_probes: bool = False) -> None:
    ids: dict[Path, set[str]] = defaultdict(set)
    for case in cases:
        ids[case.root] |= {case.id, f"{case.layer}/{START_UP}"}
    for root, own in ids.items():
        with contextlib.suppress(StoreError):  # Then nothing can be read from it either.
            if (store := unrecorded_store_at(root)).exists():
                forget_with_probes(store, own, but_probes=but_probes)


def note_a_refusal(cases: list[WeighedCase]) -> None:
    """Its probes stay for `--accept`."""
    forget(cases, but_probes=True)
    with contextlib.suppress(StoreError):
        for case in cases:
            _cache(case).put_votes(_REFUSED, "", True)


def forget_the_refused(cases: Iterable[WeighedCase]) -> None:
    """Without `--accept`, the user may have mended something that we cannot see."""
    with contextlib.suppress(StoreError):
        stored = (case for case in cases if unrecorded_store_at(case.root).exists())
        forget([case for case in stored if _cache(case).get_votes(_REFUSED, "")])


def start_afresh_once(cases: list[WeighedCase]) -> None:
    """For cases whose model may have drifted: answers from before that was suspected must go."""
    with contextlib.suppress(StoreError):
        forget(others := [case for case in cases if not _cache(case).get_votes(_AFRESH, "")])
        for case in others:
            _cache(case).put_votes(_AFRESH, "", True)


def _cache(case: WeighedCase) -> Cache:
    return Cache(unrecorded_store_at(case.root), f"{case.id}#")
