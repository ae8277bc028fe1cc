"""Where a case's calls are replayed from and kept: frozen files, or else the local cache.

Each new call also goes into the journal at once, in case the run is killed before the case ends.
"""

import contextlib
import functools
import os
import shlex
from typing import cast

from heyllm_core.exchange.cassette import CaseCassette
from heyllm_core.identity.runs import behind_the_tap
from heyllm_core.model.calls import START_UP, Recording
from heyllm_core.store.cache import Cache, Journal
from heyllm_core.store.frozen import FrozenCalls
from heyllm_core.store.local import StoreError
from heyllm_core.text import jsontext
from heyllm_core.text.display import count
from heyllm_exec.context import Context

_SLOT = "calls"
_JOURNAL_SLOTS = "call "
_WITHHELD = (
    "went unfrozen, for holding a secret that could not be masked and put back. If it is a made-up "
    "one, write it in the case or in its layer's `vars`"
)


def load(case_id: str, context: Context) -> CaseCassette:
    options, env_vars = context.session.options, context.environment.env_vars
    is_for_a_start = case_id == start_up_id(context)
    if options.calls == "frozen" and options.probe and not is_for_a_start:
        return CaseCassette(
            [], {}, env_vars, "a probe needs a live model, which --calls frozen forbids"
        )
    stored = _paid_for(case_id, context) if options.calls != "frozen" else []
    fix = f"run: {_command(context)}" if options.calls == "frozen" else ""
    files = FrozenCalls(context.root / ".heyllm")
    if options.calls == "frozen" or (options.calls == "update" and options.may_freeze):
        # Under --resume, some of the frozen calls were made by the run that this one completes.
        stored = [each for each in stored if _is_of_this_run(each, context)]
        resumed = list(map(_timeless, stored))
        stored += [each for each in files.get(case_id) if each not in resumed]
    cassette = CaseCassette(stored, context.resolved, env_vars, fix)
    cassette.spare = functools.partial(files.of_layer, case_id)
    if context.policy.keeps_outputs:
        cassette.on_new = functools.partial(_note, case_id, context)
    return cassette


def start_up_id(context: Context) -> str:
    return f"{context.case['layer']['name']}/{START_UP}"


def save(cassette: CaseCassette, case_id: str, context: Context, *, is_complete: bool) -> None:
    """Replies that came to nothing are not kept, unless it was something later that went wrong."""
    options, stored = context.session.options, set(map(id, cassette.stored))
    played = [each for each in cassette.used if id(each) in stored]
    context.replays_older_run |= not all(_is_of_this_run(each, context) for each in played)
    if options.calls == "frozen" or not options.may_freeze:
        return
    kept = cassette.used if is_complete or cassette.was_interrupted else []
    if options.calls == "update":
        _freeze(cassette, kept, case_id, context, is_complete=is_complete)
        if paid := [each for each in cassette.used if "at" in each]:
            _cache(paid if kept else [], case_id, context)
    elif cassette.was_interrupted and not is_complete:
        # A case that broke off has not shown that its other cached calls are stale.
        _cache([*kept, *cassette.unplayed()], case_id, context)
    else:
        _cache(kept, case_id, context)
    if any("at" in each for each in (*cassette.stored, *cassette.used)):
        Journal(context.store, case_id, context.policy).forget(_JOURNAL_SLOTS)


def _command(context: Context) -> str:
    words = ["heyllm", "run", "--calls", "update", "--id", context.case["id"]]
    profile = context.case.get("suite", {}).get("profile")
    return shlex.join([*words, "--profile", profile] if profile else words)


def _paid_for(case_id: str, context: Context) -> list[Recording]:
    """The calls in the local store that this run may replay."""
    policy, found = context.policy, None
    if not policy.replay or not policy.keeps_outputs:
        return []
    providers = behind_the_tap(context.environment)
    with contextlib.suppress(StoreError):  # Storing the live ones will say so.
        found = Cache(context.store, case_id).get_votes(_SLOT, providers)
    cached = [each for each in (found[0] if found else ()) if not policy.objection(each["at"])]
    noted = Journal(context.store, case_id, policy).all_under(_JOURNAL_SLOTS, providers)
    return cast(list[Recording], [*cached, *(each for each in noted if each not in cached)])


def _is_of_this_run(recording: Recording, context: Context) -> bool:
    since = context.policy.since
    return since is not None and recording.get("at", 0) >= since


def _timeless(recording: Recording) -> Recording:
    return cast(Recording, {key: value for key, value in recording.items() if key != "at"})


def _note(case_id: str, context: Context, recording: Recording) -> None:
    slot, providers = _JOURNAL_SLOTS + os.urandom(8).hex(), behind_the_tap(context.environment)
    Journal(context.store, case_id, context.policy).put(slot, providers, jsontext.dumps(recording))


def _freeze(
    cassette: CaseCassette,
    kept: list[Recording],
    case_id: str,
    context: Context,
    *,
    is_complete: bool,
) -> None:
    frozen = FrozenCalls(context.root / ".heyllm")
    before, calls = frozen.get(case_id), list(map(_timeless, kept))
    if not is_complete:
        calls = before + [each for each in calls if each not in before]
    if len(calls) != len(before) or any(each not in before for each in calls):
        frozen.put(case_id, calls)
    if cassette.withheld:
        context.notice(f"{count(cassette.withheld, 'reply', 'replies')} {_WITHHELD}")


def _cache(calls: list[Recording], case_id: str, context: Context) -> None:
    kept = calls if context.policy.keeps_outputs else []
    try:
        Cache(context.store, case_id).put_votes(_SLOT, behind_the_tap(context.environment), kept)
    except StoreError as error:
        context.notice(f"the cache is off: {error}")
