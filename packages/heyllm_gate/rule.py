"""The gate's rule: what to ask again, and when the answer is known. It does no I/O.

1. A layer without a pass is asked until it has one.
2. The run alone may show that a group fell.
3. Each other red is asked until it is shown to pass as usual, or to have fallen.
4. A group gets rounds of probes while a fall of about a fifth is neither shown nor ruled out.

Only `falls` can show a fall. Every other test here just ends the asking, and so raises no alarm.
"""

import itertools
import math
from collections.abc import Sequence

from heyllm_core.experiments import falls
from heyllm_core.experiments.engine import Rule
from heyllm_core.experiments.sequential import tally_of_one, total
from heyllm_core.model.weighing import BLOCKING, Ruling, Trend
from heyllm_core.statistics import Tally
from heyllm_gate.members import Group, Layer, Member, mean_rate, smoothed

# The error budget of a whole run. Shards, groups and cases share these.
ALPHA_OF_GROUPS = 0.02
ALPHA_OF_CASES = 0.02

# The falls that the rule looks for, as shares of the usual rate.
_FALL_OF_A_GROUP, _FALL_OF_A_CASE = 0.2, 0.75
_NOISY_FALL = 2.5  # the growth in the odds of failing, which is the larger fall in a noisy group
_ABOUT_AS_OFTEN = 0.75  # of a case's usual rate
_RISE = 0.6  # the share of its failures
RULED_OUT = 0.15  # the odds of that fall against none
_WORTH_ASKING = {True: 0.5, False: 3}  # the odds of that rise, by whether anything was changed
# Above this rate, or with fewer failures in the record, a rise would take too many probes to show.
_ROOM_TO_RISE, _FAILURES_TO_LOSE = 0.88, 8
_SMALLEST_ROUND, _ROUNDS_FOR_ALL = 10, 4

_SCREEN, _LEAD = 4, 2  # A red is cleared if, within so many probes, its passes lead by so many.
_MOST_PROBES = 24  # of a case that passes at times
# Failures in a row that block even after a record of one attempt: at least, and for each suspect.
_NEVER, _NEVER_A_SUSPECT = 60, 6
_STEADY, _STEADY_RUNS = 12, 3  # attempts, and runs of a case with `repeat`
_MOST_FOR_A_PASS = 30  # cases
_AT_ONCE = 10  # cases that get a long look
_A_FEW = 0.25  # of a group
_MOST_UNANSWERED = 3

Asking = Rule[Member, None]


def sought_rate(usual: float) -> float:
    """A group is asked until a fall to this rate is shown or ruled out."""
    return min(usual * (1 - _FALL_OF_A_GROUP), usual / (usual + (1 - usual) * _NOISY_FALL))


def most_probes(cases: int) -> int:
    """For a group. Beyond this it is the record that is too short."""
    return max(min(300, 30 * cases), 3 * cases)


def weigh(layers: Sequence[Layer], shards: int = 1) -> Asking:
    """Gives each red its ruling, and each group its trend. Rulings that are there already stand."""
    groups = [group for layer in layers for group in layer.groups]
    # A shard's groups are tested once more together with the other shards'.
    share = 1 if shards == 1 else 1 / (2 * shards)
    for group in groups:
        group.alpha = ALPHA_OF_GROUPS * share / len(groups)
    for layer in layers:
        yield from _look_for_a_pass(layer)
    for group in groups:
        if falls.is_shown(falls.log_ratios(_without_a_broken_few(group)), group.alpha):
            _settle(group, Trend.FELL)
    members = [member for layer in layers for member in layer.members]
    has_failed = any(group.trend is Trend.FELL for group in groups)
    yield from _weigh_cases(members, ALPHA_OF_CASES / shards, has_failed=has_failed)
    yield from _weigh_groups([group for group in groups if not group.trend])


def ask(members: Sequence[Member], *, spread: bool = False) -> Rule[Member, int]:
    """One probe each. Returns how many of them could be checked."""
    outcomes = (yield members) if members else []
    for member, (passed, problem, *_) in zip(members, outcomes, strict=True):
        if passed is None:
            member.problem, member.unanswered = problem, member.unanswered + 1
            continue
        member.unanswered = 0
        if spread:
            member.spread = total([member.spread, tally_of_one(passed)])
        else:
            member.own = total([member.own, tally_of_one(passed)])
    return sum(outcome.passed is not None for outcome in outcomes)


def is_out_of_reach(member: Member) -> bool:
    return member.unanswered >= _MOST_UNANSWERED


# A layer without a pass.


def _look_for_a_pass(layer: Layer) -> Asking:
    members = layer.members
    # `--failed` selects the known reds, which says nothing of the rest of their layer.
    are_all_known = all(member.ruling is Ruling.KNOWN for member in members)
    if layer.has_a_pass or (layer.is_a_selection and are_all_known):
        return
    uncertain = [member for member in members if not member.is_certain]
    # Those that passed best are the likeliest to pass now.
    sample = sorted(uncertain, key=lambda member: -mean_rate([member.recorded]))[:_MOST_FOR_A_PASS]
    while sample and sum(sum(member.own) for member in sample) < _STEADY:
        if any(map(is_out_of_reach, sample)):
            for member in members:
                if member.ruling in (Ruling.UNRECORDED, Ruling.KNOWN):
                    member.ruling = Ruling.OPEN
                    member.problem = next(each.problem for each in sample if each.problem)
            return
        if (yield from _run_again(sample)):
            return
    layer.none_passes = True
    if layer.is_whole:
        for member in members:
            member.ruling = Ruling.NONE_PASSES
        for group in layer.groups:
            group.trend = Trend.FELL if group.rates[0] else Trend.HELD


def _run_again(members: Sequence[Member]) -> Rule[Member, list[Member]]:
    """As many attempts as a run makes. Returns the cases that pass by them."""
    before = [member.own[0] for member in members]
    yield from ask([member for member in members for _ in range(member.repeat)])
    return [m for m, passes in zip(members, before, strict=True) if m.own[0] - passes >= m.need]


# One case at a time.


def _weigh_cases(members: Sequence[Member], alpha: float, *, has_failed: bool) -> Asking:
    reds = [member for member in members if member.is_red and not member.ruling]
    yield from _screen([red for red in reds if not red.if_steady])
    yield from _ask_until_it_passes([red for red in reds if red.if_steady], _SCREEN, 1)
    suspects = [red for red in reds if not red.ruling]
    # The run and the screen only choose the suspects, and the test reads later probes alone. So
    # the budget is shared among these few, and not among all cases. A known red counts too, since
    # with a luckier record it would be one of them.
    rivals = len(suspects) + sum(member.ruling is Ruling.KNOWN for member in members)
    for first in range(0, len(suspects), _AT_ONCE):
        wave = suspects[first : first + _AT_ONCE]
        if first and (has_failed or any(red.ruling in BLOCKING for red in suspects[:first])):
            for red in wave:
                red.ruling = Ruling.UNASKED
            continue
        yield from _test([red for red in wave if not red.if_steady], alpha, rivals)
        steady = [red for red in wave if red.if_steady]
        yield from _ask_until_it_passes(steady, _STEADY, _STEADY_RUNS)
        for red in steady:
            red.ruling = red.ruling or red.if_steady


def _screen(reds: Sequence[Member]) -> Asking:
    """It does not look at the record, so that the suspects say nothing of that."""
    while reds := [red for red in _open(reds) if sum(red.own) < _SCREEN]:
        yield from ask([red for red in reds for _ in range(_LEAD - sum(red.own) % _LEAD)])
        for red in reds:
            if red.own[0] - red.own[1] >= _LEAD:
                red.ruling = Ruling.CHANCE


def _test(reds: Sequence[Member], alpha: float, rivals: int) -> Asking:
    screened = {red: red.own for red in reds}
    while reds := _open(reds):
        yield from ask([red for red in reds for _ in range(_LEAD)])
        for red in reds:
            later = red.own[0] - screened[red][0], red.own[1] - screened[red][1]
            red.ruling = _ruling_so_far(red, later, alpha, rivals)


def _ruling_so_far(red: Member, later: Tally, alpha: float, rivals: int) -> Ruling | None:
    evidence = falls.log_ratios([(red.recorded, later)], falls.OF_ONE_CASE)
    if falls.is_shown(evidence, alpha / rivals):
        return Ruling.FELL
    passes, failures = red.own
    usual = smoothed(mean_rate([red.recorded]), sum(red.recorded))
    if passes:
        is_as_usual = _odds(red.own, usual * (1 - _FALL_OF_A_CASE), usual) < math.log(RULED_OUT)
        is_as_usual |= passes >= _ABOUT_AS_OFTEN * usual * sum(red.own)
        return Ruling.CHANCE if is_as_usual or sum(red.own) >= _MOST_PROBES else None
    if usual > 0.5:
        return Ruling.FELL if failures >= max(_NEVER, _NEVER_A_SUSPECT * rivals) else None
    return Ruling.KNOWN if failures >= _MOST_PROBES else None


def _ask_until_it_passes(reds: Sequence[Member], attempts: int, runs: int) -> Asking:
    while reds := [r for r in _open(reds) if sum(r.own) < max(attempts, runs * r.repeat)]:
        for red in (yield from _run_again(reds)):
            red.ruling = Ruling.CHANCE


def _open(reds: Sequence[Member]) -> list[Member]:
    for red in filter(is_out_of_reach, reds):
        red.ruling = red.ruling or Ruling.OPEN
    return [red for red in reds if not red.ruling]


# Cases together.


def _weigh_groups(groups: Sequence[Group]) -> Asking:
    while True:
        for group in groups:
            if trend := _trend_so_far(group):
                _settle(group, trend)
        if not (groups := [group for group in groups if not group.trend]):
            return
        for group in groups:
            chosen = _next_round(group)
            group.probes += len(chosen)
            if 2 * (yield from ask(chosen, spread=True)) <= len(chosen):
                problems = (member.problem for member in group.members if member.problem)
                group.problem = next(problems, "none of its cases can be asked again")


def _without_a_broken_few(group: Group) -> list[tuple[Tally, Tally]]:
    """Where a run makes several attempts, one case could seem a fall of all before it is tested."""
    pairs = group.pairs
    rest = [(then, now) for then, now in pairs if now[0] or now[1] < _LEAD or not then[0]]
    return rest if len(rest) >= (1 - _A_FEW) * len(pairs) else pairs


def _trend_so_far(group: Group) -> Trend | None:
    if falls.is_shown(falls.log_ratios(group.pairs), group.alpha):
        return Trend.FELL
    if falls.is_shown(falls.of_a_rise(group.pairs), group.alpha):
        return Trend.BETTER
    members = group.compared
    if group.probes >= most_probes(len(members)):
        return Trend.HELD
    if _may_have_fallen([member for member in members if not member.is_known]):
        return Trend.OPEN if group.problem else None
    has_a_red = any(member.is_red for member in members)
    is_open = has_a_red and not group.problem and _may_have_risen(members, group.has_changed)
    return None if is_open else Trend.HELD


def _may_have_fallen(members: Sequence[Member]) -> bool:
    if not any(member.is_red for member in members):
        return False
    now, expected, usual = _beside_the_record(members)
    if now[1] <= sum(now) * (1 - expected):
        return False
    return _odds(now, sought_rate(usual), usual) >= math.log(RULED_OUT)


def _may_have_risen(members: Sequence[Member], has_changed: bool) -> bool:
    now, _, usual = _beside_the_record(members)
    risen = usual + (1 - usual) * _RISE
    is_likely = _odds(now, risen, usual) >= math.log(_WORTH_ASKING[has_changed])
    has_room = sum(member.usual[1] for member in members) >= _FAILURES_TO_LOSE
    return usual < _ROOM_TO_RISE and has_room and is_likely


def _beside_the_record(members: Sequence[Member]) -> tuple[Tally, float, float]:
    """Today's counts, and the rate that the record leads us to expect: as it is, and smoothed."""
    now = total([member.shown for member in members])
    passes = math.fsum(sum(member.shown) * mean_rate([member.usual]) for member in members)
    expected = passes / max(1, sum(now))
    return now, expected, smoothed(expected, sum(sum(member.usual) for member in members))


def _next_round(group: Group) -> list[Member]:
    """Those that have had the fewest probes."""
    able = [member for member in group.askable if not member.stands_alone]
    able.sort(key=lambda member: sum(member.today))
    size = max(_SMALLEST_ROUND, math.ceil(len(able) / _ROUNDS_FOR_ALL))
    return list(itertools.islice(itertools.cycle(able), size))


def _settle(group: Group, trend: Trend) -> None:
    group.trend = trend
    for red in (member for member in group.members if member.is_red and not member.is_known):
        if trend is Trend.FELL and red.ruling in (None, Ruling.CHANCE, Ruling.OPEN):
            red.ruling = Ruling.LAYER_FELL
        elif trend is Trend.OPEN and red.ruling is Ruling.CHANCE:
            red.ruling, red.problem = Ruling.OPEN, group.problem


def _odds(tally: Tally, rate: float, usual: float) -> float:
    """Their logarithm: that these counts come from this rate, and not from the usual one."""
    return tally[0] * math.log(rate / usual) + tally[1] * math.log((1 - rate) / (1 - usual))
