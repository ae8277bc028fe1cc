"""Where a case's calls are replayed from and kept: the record, or else the local cache.

Each new call to a model also goes into the journal at once, in case the run is killed.
"""

import contextlib
import functools
import math
import os
import shlex
from pathlib import Path
from typing import cast

from heyllm_core.exchange.cassette import CaseCassette, Spares
from heyllm_core.exchange.service_calls import recordings_of, request_in
from heyllm_core.identity.code import check_sources
from heyllm_core.identity.runs import behind_the_tap
from heyllm_core.model.calls import START_UP, Recording, is_to_a_service
from heyllm_core.model.recorded import CALLS, CASE
from heyllm_core.model.status import Failure, Status
from heyllm_core.store import last_reds, personal
from heyllm_core.store.cache import Cache, Journal
from heyllm_core.store.local import LocalStore, StoreError, store_at
from heyllm_core.store.record import record_at, record_in
from heyllm_core.text import jsontext, secrets
from heyllm_core.text.display import count
from heyllm_core.text.key_shapes import holds_an_overwritten_value
from heyllm_exec.checkpoint import Outcome
from heyllm_exec.context import Context

_SLOT = "calls"
_JOURNAL_SLOTS = "call "
_STAND_IN = (
    "its frozen reply names personal data that no request holds, which was replayed as a stand-in, "
    "and its checks or its outcome are not those of the run that was frozen. If the value is "
    "public, write it in a file that git tracks. Then run `heyllm record --always LAYER`"
)
_MASK = (
    "the app passed on a credential that is masked in a service's frozen answer, and its checks or "
    "its outcome are not those of the run that was frozen; run `heyllm record --always LAYER`"
)
_WITHHELD = (
    "went unfrozen, for being too large or unreadable, or for holding a secret that could not be "
    "masked and put back. If it is a made-up one, write it in the case or in its layer's `vars`"
)


def id_of(context: Context) -> str:
    return context.case.get("probeOf", context.case["id"])


def start_up_id(context: Context) -> str:
    return f"{context.case['layer']['name']}/{START_UP}"


def load(case_id: str, context: Context) -> CaseCassette:
    options, env_vars = context.session.options, context.environment.env_vars
    is_for_a_start = case_id == start_up_id(context)
    if options.calls == "frozen" and options.probe and not is_for_a_start:
        return CaseCassette(
            [], {}, env_vars, "a probe needs a live model, which --calls frozen forbids"
        )
    stored = _paid_for(case_id, context) if options.calls != "frozen" else []
    fix = f"run: {_command(context)}" if options.calls == "frozen" else ""
    if options.calls == "frozen" or (options.calls == "update" and options.may_freeze):
        # Under --resume, some of the frozen calls were made by the run that this one completes.
        stored = [each for each in stored if _is_of_this_run(each, context)]
        resumed = list(map(_timeless, stored))
        if is_for_a_start or not _freezes_anew(context):
            frozen = record_at(context.root).calls(case_id)
            if options.calls == "update" and _were_frozen_for_other_checks(frozen, context):
                frozen = []
            stored += [each for each in frozen if _timeless(each) not in resumed]
    if options.calls != "frozen":  # A live service would refuse a token that was masked.
        stored = [each for each in stored if not each.get("masked")]
    patterns = personal.patterns_of(context.case)
    cassette = CaseCassette(stored, context.resolved, env_vars, fix, patterns)
    cassette.spares = _spares(case_id, context) if fix else None
    if context.policy.keeps_outputs:
        cassette.on_new = functools.partial(_note, case_id, context)
    return cassette


def answers_to_lend(case_id: str, context: Context) -> list[list[Recording]]:
    """For a probe: those of services in the run itself, and then in the record."""
    record = record_at(context.root)
    if case_id == start_up_id(context):
        runs = [_cached(case_id, each, context) for each in (context.store, store_at(context.root))]
    else:
        runs = [recordings_of(context.case["ran"]["services"])] if "ran" in context.case else []
        for version in record.versions(CASE, case_id):
            runs += (recordings_of(held.get("calls", ())) for held in version.value.values())
    return [list(filter(is_to_a_service, run)) for run in (*runs, record.calls(case_id))]


def _freezes_anew(context: Context) -> bool:
    """The replies of a red may have been bad luck, and those of a new version tell nothing."""
    if context.session.options.calls != "update":
        return False
    red_at = last_reds.noted_at(last_reds.FROZEN_CALLS, context.store, context.environment)
    return context.given.get("freezesAnew", False) or 0 < red_at < (
        context.policy.since or math.inf
    )


def _spares(case_id: str, context: Context) -> Spares:
    alike = [context.case["layer"]["name"], context.resolved.get("fingerprintIgnore")]
    new = Spares(record_at(context.root).calls_beside(case_id))
    return context.session.spares.setdefault(jsontext.digest(alike), new)


def doubt_stand_ins(cassette: CaseCassette, outcome: Outcome, context: Context) -> None:
    """A check cannot see a value that was masked, so only the frozen run's own outcome is sure."""
    if outcome.status == Status.SKIPPED:
        return
    may_play_a_mask = context.session.options.calls == "frozen"
    has_played_a_mask = may_play_a_mask and _has_a_masked_answer(cassette.used)
    if not cassette.has_played_a_stand_in and not (has_played_a_mask and _shows_a_mask(outcome)):
        return
    todays = _outcome_key(outcome.status, context)
    if not any(each.get("outcome") == todays for each in cassette.stored):
        outcome.doubt(Failure("calls", _STAND_IN if cassette.has_played_a_stand_in else _MASK))


def _has_a_masked_answer(calls: list[Recording]) -> bool:
    return any(each.get("masked") for each in calls)


def _shows_a_mask(outcome: Outcome) -> bool:
    """Whether the app passed on an overwritten credential to where a check may look for it."""
    steps = (step for attempt in outcome.attempts for step in attempt.get("steps", ()))
    said = [request_in(step) if step["type"] == "service" else step for step in steps]
    return holds_an_overwritten_value(jsontext.as_text(said))


def _were_frozen_for_other_checks(frozen: list[Recording], context: Context) -> bool:
    keys = {each["outcome"] for each in frozen if "outcome" in each}
    return bool(keys) and keys.isdisjoint(
        _outcome_key(s, context) for s in (Status.PASS, Status.FAIL)
    )


def _outcome_key(status: Status, context: Context) -> str:
    """Without the judge's part, whose frozen verdicts have a key of their own."""
    # As they were filled in, since a row or a file may change them. Secrets differ by machine.
    checks = secrets.comparable(secrets.mask(context.kind.split(context.resolved)[1]))
    behind = check_sources(context.resolved, context.folder)
    return jsontext.digest([checks, behind, status in (Status.PASS, Status.PENDING)])[:16]


def save(cassette: CaseCassette, case_id: str, context: Context, status: Status) -> None:
    """Replies that came to nothing are not kept, unless it was something later that went wrong."""
    options, stored = context.session.options, set(map(id, cassette.stored))
    played = [each for each in cassette.used if id(each) in stored]
    context.replays_older_run |= not all(_is_of_this_run(each, context) for each in played)
    if options.calls == "frozen" or not (options.may_freeze or options.for_record):
        return
    for each in (each for each in cassette.used if "at" in each and is_to_a_service(each)):
        # A token in an answer may be known as one only since the app has sent it.
        if (again := secrets.masked_again(each)) != each:
            each.update(again | {"masked": True})
    is_complete = status != Status.UNVERIFIED
    kept = cassette.used if is_complete or cassette.was_interrupted else []
    if options.calls == "update":
        _freeze(cassette, kept, case_id, context, status)
        if paid := [each for each in cassette.used if "at" in each]:
            _cache(paid if kept else [], case_id, context)
    elif cassette.was_interrupted and not is_complete:
        # A case that broke off has not shown that its other cached calls are stale.
        _cache([*kept, *cassette.unplayed()], case_id, context)
    else:
        _cache(kept, case_id, context)
    if any("at" in each for each in (*cassette.stored, *cassette.used)):
        _journal(case_id, context).forget(_JOURNAL_SLOTS)


def _local_id(case_id: str, context: Context) -> str:
    """Each probe of `heyllm record` keeps its own calls."""
    return context.case["id"] if case_id == id_of(context) else case_id


def _journal(case_id: str, context: Context) -> Journal:
    return Journal(context.store, _local_id(case_id, context), context.policy)


def _command(context: Context) -> str:
    words = ["heyllm", "run", "--calls", "update", "--id", context.case["id"]]
    profile = context.case.get("suite", {}).get("profile")
    return shlex.join([*words, "--profile", profile] if profile else words)


def _paid_for(case_id: str, context: Context) -> list[Recording]:
    """The calls in the local store that this run may replay. A service costs nothing to ask."""
    policy = context.policy
    if not policy.replay or not policy.keeps_outputs:
        return []
    cached = _cached(case_id, context.store, context)
    cached = [each for each in cached if not policy.objection(each["at"])]
    providers = behind_the_tap(context.environment)
    noted = _journal(case_id, context).all_under(_JOURNAL_SLOTS, providers)
    found = cast(list[Recording], [*cached, *(each for each in noted if each not in cached)])
    return [each for each in found if not is_to_a_service(each) or _is_of_this_run(each, context)]


def _cached(case_id: str, store: LocalStore, context: Context) -> list[Recording]:
    with contextlib.suppress(StoreError):  # Storing the live ones will say so.
        cache = Cache(store, _local_id(case_id, context))
        if found := store.exists() and cache.get_votes(_SLOT, behind_the_tap(context.environment)):
            return cast(list[Recording], found[0])
    return []


def _is_of_this_run(recording: Recording, context: Context) -> bool:
    since = context.policy.since
    return since is not None and recording.get("at", 0) >= since


def _timeless(recording: Recording) -> Recording:
    return cast(
        Recording, {key: value for key, value in recording.items() if key not in ("at", "outcome")}
    )


def _note(case_id: str, context: Context, recording: Recording) -> None:
    if is_to_a_service(recording):  # It costs nothing, and may hold a token that is not known yet.
        return
    slot, providers = _JOURNAL_SLOTS + os.urandom(8).hex(), behind_the_tap(context.environment)
    _journal(case_id, context).put(slot, providers, jsontext.dumps(recording))


def _freeze(
    cassette: CaseCassette, kept: list[Recording], case_id: str, context: Context, status: Status
) -> None:
    record, folder = record_at(context.root), context.session.options.freeze
    calls = list(map(_timeless, kept))
    if status == Status.UNVERIFIED:
        before = [each for each in cassette.stored if "at" not in each] or record.calls(case_id)
        new = [each for each in calls if each not in map(_timeless, before)]
        calls = before + new if new else record.calls(case_id)
    elif _has_a_masked_answer(calls) or _names_a_value_first(calls, context):
        calls[0]["outcome"] = _outcome_key(status, context)
    if folder:
        record_in(Path(folder)).put(CALLS, case_id, calls)
    elif not _are_the_same(calls, record.calls(case_id)):
        record.put(CALLS, case_id, calls, context.case)
    if status != Status.UNVERIFIED and case_id == id_of(context) and _freezes_anew(context):
        last_reds.forget(last_reds.FROZEN_CALLS, context.store, context.case["id"])
    if cassette.withheld:
        context.notice(f"{count(cassette.withheld, 'reply', 'replies')} {_WITHHELD}")


def _names_a_value_first(calls: list[Recording], context: Context) -> bool:
    """Whether a reply holds personal data that its request lacks, and so cannot bind again."""
    patterns = personal.with_matches(personal.patterns_of(context.case), calls)
    for call in calls:
        if said := personal.found_in(call | {"request": None}, patterns):
            sent = {each.identity for each in personal.found_in(call["request"], patterns)}
            if any(each.is_a_stand_in or each.identity not in sent for each in said):
                return True
    return False


def _are_the_same(calls: list[Recording], frozen: list[Recording]) -> bool:
    """Parallel calls may come in any order."""
    return len(calls) == len(frozen) and all(each in frozen for each in calls)


def _cache(calls: list[Recording], case_id: str, context: Context) -> None:
    kept = calls if context.policy.keeps_outputs else []
    if context.is_a_probe:  # There are many of those, and an answer may be large.
        kept = [each for each in kept if not is_to_a_service(each)]
    try:
        Cache(context.store, _local_id(case_id, context)).put_votes(
            _SLOT, behind_the_tap(context.environment), kept
        )
    except StoreError as error:
        context.notice(f"the cache is off: {error}")
