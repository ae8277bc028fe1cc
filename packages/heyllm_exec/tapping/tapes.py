"""Where a case's calls are replayed from and kept: frozen files, or else the local cache."""

import contextlib
import functools
import shlex
import time
from typing import cast

from heyllm_core.identity.runs import behind_the_tap
from heyllm_core.model.calls import START_UP, Recording
from heyllm_core.providers.tape import Tape
from heyllm_core.store.cache import Cache
from heyllm_core.store.calls import FrozenCalls
from heyllm_core.store.local import StoreError
from heyllm_core.text.display import count
from heyllm_exec.context import Context

_SLOT = "calls"


def load(case_id: str, context: Context) -> Tape:
    options, restore = context.session.options, context.environment.restore
    is_for_a_start = case_id == start_up_id(context)
    if options.calls == "frozen" and options.probe and not is_for_a_start:
        return Tape([], {}, restore, "a probe needs a live model, which --calls frozen forbids")
    if options.calls != "frozen" and (options.calls != "update" or options.probe):
        return Tape(_cached(case_id, context), context.resolved, restore)
    frozen = FrozenCalls(context.root / ".heyllm")
    context.replays_older_run = True
    fix = f"run: {_command(context)}" if options.calls == "frozen" else ""
    tape = Tape(frozen.get(case_id), context.resolved, restore, fix)
    tape.spare = functools.partial(frozen.of_layer, case_id)
    return tape


def start_up_id(context: Context) -> str:
    return f"{context.case['layer']['name']}/{START_UP}"


def _command(context: Context) -> str:
    words = ["heyllm", "run", "--calls", "update", "--id", context.case["id"]]
    profile = context.case.get("suite", {}).get("profile")
    return shlex.join([*words, "--profile", profile] if profile else words)


def _cached(case_id: str, context: Context) -> list[Recording]:
    policy, found = context.policy, None
    if policy.replay and policy.keeps_outputs:
        with contextlib.suppress(StoreError):  # Storing the live ones will say so.
            cache = Cache(context.store, case_id)
            found = cache.get_votes(_SLOT, behind_the_tap(context.environment))
    fresh = [each for each in (found[0] if found else ()) if not policy.objection(each["at"])]
    context.replays_older_run |= any(each["at"] < (policy.since or 0) for each in fresh)
    return cast(list[Recording], fresh)


def save(tape: Tape, case_id: str, context: Context, *, is_complete: bool) -> None:
    """Replies that came to nothing are not kept, unless it was a later call that went wrong."""
    options = context.session.options
    if options.keeps_no_state or options.calls == "frozen":
        return
    stored = set(map(id, tape.stored))
    is_worth_keeping = is_complete or tape.was_interrupted
    new = [each for each in tape.used if is_worth_keeping and id(each) not in stored]
    if options.calls != "update":
        _cache(tape.used if is_worth_keeping else [], case_id, context)
        return
    calls = tape.used if is_complete else [*tape.stored, *new]
    if set(map(id, calls)) != stored:
        FrozenCalls(context.root / ".heyllm").put(case_id, calls)
    if tape.withheld:
        context.notice(
            f"{count(tape.withheld, 'streamed reply')} with a secret in it went unfrozen"
        )


def _cache(calls: list[Recording], case_id: str, context: Context) -> None:
    kept = [{"at": time.time(), **each} for each in calls if context.policy.keeps_outputs]
    try:
        Cache(context.store, case_id).put_votes(_SLOT, behind_the_tap(context.environment), kept)
    except StoreError as error:
        context.notice(f"the cache is off: {error}")
