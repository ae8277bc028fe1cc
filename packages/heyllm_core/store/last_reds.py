"""Notes that a case ended red, so that what may have been bad luck is not replayed for ever.

In a layer that the gate weighs, it sees to the cache, and a known red costs no further call.
"""

import contextlib

from heyllm_core.identity.project_files import exact_files_hash
from heyllm_core.model.cases import is_tapped
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.store.cache import Cache
from heyllm_core.store.local import LocalStore, StoreError
from heyllm_core.suite.templates import mentions
from heyllm_core.text import jsontext

CACHED, FROZEN_CALLS = "red", "red on frozen calls"  # what must not be replayed


def note(slot: str, store: LocalStore, environment: CaseEnvironment, *, was_asked: bool) -> None:
    """Where the user's code made old replies red, they are worth replaying once it is mended."""
    case = environment.case
    is_wanted = not case["layer"].get("recorded") if slot == CACHED else was_asked
    if not is_wanted or not case.get("providers"):
        return
    runs_code = is_tapped(case) or mentions(case["spec"], b'"$check":')
    files = exact_files_hash(environment) if runs_code and not was_asked else None
    with contextlib.suppress(StoreError):
        Cache(store, case["id"]).put_votes(slot, jsontext.digest(case["spec"]), files)


def noted_at(slot: str, store: LocalStore, environment: CaseEnvironment) -> float:
    """0 unless the case was red as it is now."""
    case = environment.case
    with contextlib.suppress(StoreError):
        found = Cache(store, case["id"]).get_votes(slot, jsontext.digest(case["spec"]))
        if found and (found[0] is None or found[0] == exact_files_hash(environment)):
            return found[1]
    return 0


def forget(slot: str, store: LocalStore, case_id: str) -> None:
    with contextlib.suppress(StoreError):
        Cache(store, case_id).put_votes(slot, "", None)
