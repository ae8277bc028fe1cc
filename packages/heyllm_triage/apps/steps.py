"""Names the step at which an app's red goes wrong: a call, and a part of it."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from heyllm_core.errors import Unverified
from heyllm_core.model.calls import TOOL_RESULT
from heyllm_core.model.steps import calls_in
from heyllm_core.model.triage import Culprit
from heyllm_core.probing.inference import SURE, Arm, Limits, total
from heyllm_core.probing.prober import AT_ONCE
from heyllm_core.probing.probes import Probe
from heyllm_core.probing.requests import Difference
from heyllm_core.probing.trials import Comparer, Undecided
from heyllm_core.runtime.workers import Workers
from heyllm_core.statistics import Tally
from heyllm_triage.apps.standing import AppStanding, name_of, tool_in
from heyllm_triage.bisect import wald
from heyllm_triage.pooling.participant import Participant, ask_each
from heyllm_triage.red import Red

_NOTHING = ("", "[]", "{}", "null", "None", '""')
_BATCH = 5
_NEARLY_ALL = 0.75


def differences_of(red: Red) -> list[Difference]:
    """The suspects, if probes have shown that a tapped app's red is the user's doing."""
    if red.verdict != "your-change" or not red.finding or not red.finding.versions:
        return []
    case = red.investigation
    if not isinstance(case.standing, AppStanding) or "frozenUnderNewChecks" in case.trials.evidence:
        return []
    return case.standing.replay.comparison.distinct


def needs_a_search(red: Red) -> bool:
    suspects = differences_of(red)
    return bool(suspects) and len(red.investigation.trials.evidence["changes"]) > 1


def name_the_part(red: Red, culprit: Culprit | None) -> None:
    """`culprit` may be that of another red of its group."""
    suspects = differences_of(red)
    if needs_a_search(red):
        is_shown = culprit and culprit["status"] in ("confirmed", "further-cause")
        edits = [e for e in culprit["edits"] if "call" in e] if culprit and is_shown else []
        guilty = [(edit["call"], edit["part"]) for edit in edits]
        same_part = [d for d in suspects if any(_is_within(part, d) for _, part in guilty)]
        suspects = [d for d in same_part if d.call in dict(guilty)] or same_part
    if not suspects or not red.finding:
        return
    first, evidence = suspects[0], red.investigation.trials.evidence
    evidence["step"] = {"call": first.call, "part": first.part}
    evidence["changes"] = {name_of(first): first.lines} | evidence["changes"]
    said = " and ".join(map(_described, suspects[:3]))
    red.finding = red.finding._replace(reason=f"{said}; it passes with the old part put back")


def _is_within(path: str, difference: Difference) -> bool:
    return path == difference.part or path.startswith(f"{difference.part}.")


def _described(difference: Difference) -> str:
    if not difference.part.startswith(TOOL_RESULT):
        nouns = {"system": "system prompt", "params": "parameters"}
        return f"call {difference.call}: the {nouns.get(difference.part, difference.part)} changed"
    what = "nothing" if difference.now.strip() in _NOTHING else "something else"
    return f"call {difference.call}: `{tool_in(difference)}` now returns {what}"


def name_the_calls(participants: Sequence[Participant], workers: Workers) -> None:
    """A case that only fails is searched alone. Those that fell in part share their probes."""
    drifted = [
        (each, each.red.is_shared, len(calls_in(each.standing.old_calls)))
        for each in participants
        if each.red and each.red.verdict == "model-drift" and isinstance(each.standing, AppStanding)
    ]
    # After a partial fall some cases fail five times by chance, and would mislead a search.
    broken = [each.member.is_broken for each, is_shared, _ in drifted if is_shared]
    is_partial = sum(broken) < _NEARLY_ALL * len(broken)
    jobs: list[Callable[[], None]] = []
    fallen: dict[int, list[Participant]] = defaultdict(list)
    for each, is_shared, calls in drifted:
        if is_shared and is_partial:
            fallen[calls].append(each)
        else:
            jobs.append(partial(_name_the_call, [each], partial(_fails_alone, each)))
    workers.run_all(jobs, AT_ONCE)
    for reds in fallen.values():  # These hand out work themselves, and so cannot be jobs.
        _name_the_call(reds, _Together(reds, participants, workers).fails)


def _name_the_call(reds: Sequence[Participant], fails_after: Callable[[int], bool]) -> None:
    """The first call whose old reply restores the pass. With all of them it is known to pass."""
    standing = reds[0].standing
    assert isinstance(standing, AppStanding)
    calls = len(calls_in(standing.old_calls))
    with contextlib.suppress(Unverified, Undecided):  # The verdict stands without a step.
        low, high = 0, calls
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if fails_after(middle) else (low, middle)
        # That pass had old embeddings too, which may be what drifted.
        if not calls or (high == calls < len(standing.old_calls) and fails_after(calls)):
            return
        for red in (each.red for each in reds):
            assert red and red.finding
            red.investigation.trials.evidence["step"] = {"call": high, "part": "reply"}
            reason = f"call {high}: the model now goes wrong here; {red.finding.reason}"
            red.finding = red.finding._replace(reason=reason)


def _playing(participant: Participant, first: int) -> Probe:
    standing = participant.standing
    assert isinstance(standing, AppStanding) and standing.reference
    return standing.old(standing.reference).playing(standing.old_calls, first)


def _fails_alone(participant: Participant, first: int) -> bool:
    assert participant.red
    trials = participant.red.investigation.trials
    good, bad = total([(1, 0), participant.member.past]), total([(0, 1), *trials.probes.values()])
    bad = total([bad, *participant.member.probes.values()]) if sum(bad) == 1 else bad
    limits = Limits(2, max(2, Limits.of(trials.settings).most))  # One pass may be luck.
    comparer = Comparer(participant.runner, good, bad, limits)
    return comparer.is_red(_playing(participant, first), SURE)[0]


class _Together:
    def __init__(
        self, reds: Sequence[Participant], pool: Sequence[Participant], workers: Workers
    ) -> None:
        self._turns, self._workers = itertools.cycle(reds), workers
        members = [each.member for each in pool if each.member.is_sampled]
        self._good = wald.rate_of(total([member.past for member in members]))
        now = [tally for member in members for tally in (member.today, member.spread[Arm.OLD])]
        self._bad = wald.rate_of(total(now))

    def fails(self, first: int) -> bool:
        tally: Tally = (0, 0)
        while (is_bad := wald.is_bad(self._good, self._bad, tally, surely=False)) is None:
            asked = [
                (each, _playing(each, first)) for each in itertools.islice(self._turns, _BATCH)
            ]
            outcomes = ask_each(self._workers, asked)
            if None in outcomes:
                raise Undecided("a probe could not be checked")
            tally = total([tally, (outcomes.count(True), outcomes.count(False))])
        return is_bad
