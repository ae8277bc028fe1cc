"""The rule on dice: its error rates, and each of its decisions. The benchmark has other seeds."""

import itertools
import math
import random
from statistics import fmean

import pytest

from benchmarks.gate_worlds import Simulation, World
from heyllm_core.experiments import falls
from heyllm_core.experiments.engine import Outcome, follow
from heyllm_gate import rule
from heyllm_gate.members import Group, Layer, Member


def runs_of(world, times):
    return [Simulation(world, f"pin {n}").run() for n in range(times)]


def share_of_reds(runs):
    return fmean(run.exit_code == 1 for run in runs)


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("sizes", [(1, 1), (3, 8), (6, 2)])
def test_under_chance_the_evidence_averages_one_whatever_the_rate(rate, sizes):
    mean = 0
    for passes in itertools.product(*(range(size + 1) for size in sizes)):
        tallies = [(k, size - k) for k, size in zip(passes, sizes, strict=True)]
        chance = math.prod(math.comb(a + b, a) * rate**a * (1 - rate) ** b for a, b in tallies)
        mean += chance * fmean(map(math.exp, falls.log_ratios([tuple(tallies)])))
    assert mean == pytest.approx(1)


@pytest.mark.parametrize(("cases", "attempts"), [(1, 15), (6, 1), (6, 5)])
def test_looking_after_every_round_keeps_to_the_error_budget(cases, attempts):
    """No look ends the asking here, as it would in a run."""
    dice, alarms = random.Random(1), 0
    for _ in range(200):
        rates = [dice.uniform(0.3, 0.95) for _ in range(cases)]
        then = [sum(dice.random() < rate for _ in range(attempts)) for rate in rates]
        now = [0] * cases
        for look in range(1, 31):
            now = [n + (dice.random() < rate) for n, rate in zip(now, rates, strict=True)]
            pairs = [((a, attempts - a), (b, look - b)) for a, b in zip(then, now, strict=True)]
            if falls.is_shown(falls.log_ratios(pairs), 0.1):
                alarms += 1
                break
    assert alarms / 200 <= 0.1


@pytest.mark.parametrize(
    "world",
    [World(24, beta=(2, 1)), World(48, layers=6, beta=(5, 1)), World(24, is_old_record=True)],
    ids=["noisy", "many layers", "an old record"],
)
def test_chance_seldom_fails_a_run_and_never_leaves_it_open(world):
    runs = runs_of(world, 200)
    assert share_of_reds(runs) <= 0.02
    assert {run.exit_code for run in runs} <= {0, 1}


@pytest.mark.parametrize(
    "world", [World(9, 0.6), World(32, 0.78), World(150, broken=1)], ids=["few", "mild", "one case"]
)
def test_a_fall_is_caught_and_triage_names_its_cause(world):
    simulations = [Simulation(world._replace(is_edited=True), f"pin {n}") for n in range(50)]
    assert share_of_reds([each.run() for each in simulations]) >= 0.92
    assert fmean(each.blamed() == {"your-change"} for each in simulations) >= 0.85


def test_a_quiet_run_costs_little_more():
    assert fmean(run.probes for run in runs_of(World(32, is_edited=True), 200)) <= 0.35 * 32


@pytest.mark.parametrize("world", [World(5), World(24, beta=(2, 1)), World(90)], ids=str)
def test_a_fall_of_the_size_that_could_be_missed_is_mostly_caught(world):
    simulations = [Simulation(world, f"pin {n}") for n in range(60)]
    sizes = [(each, each.run().could_miss) for each in simulations]
    assert max(size for _, size in sizes) < 0.65
    assert share_of_reds([each.run(1 - size) for each, size in sizes]) >= 0.8


def test_a_rise_is_called_better():
    runs = runs_of(World(32, is_edited=True, beta=(2, 1), mended=0.65), 50)
    assert fmean(run.is_better for run in runs) >= 0.85


def recorded(tally, *, is_red=True, **keys):
    member = Member(is_red, (0, 1) if is_red else (1, 0), usual=tally, **keys)
    member.hold_to(tally)
    return member


def weigh(reds, answers, greens=29):
    """`answers` are those of each red, in turn. Returns the number of probes."""
    members = [*reds, *(recorded((5, 0), is_red=False) for _ in range(greens))]
    compared = [member for member in members if sum(member.usual)]
    turns, asked = {red: itertools.cycle(answers) for red in reds}, []

    def ask(batch):
        asked.extend(batch)
        return [Outcome(next(turns[m]) if m in turns else True, "it is down") for m in batch]

    groups = [Group(compared, compared)] if compared else []
    follow(rule.weigh([Layer(members, groups, has_a_pass=bool(greens))]), ask)
    return len(asked)


@pytest.mark.parametrize(
    ("red", "answers", "ruling", "probes"),
    [
        (lambda: recorded((5, 0)), [True], "chance", 2),
        (lambda: recorded((5, 0)), [False], "fell", 8),
        (lambda: recorded((15, 0)), [False, False, False, True], "fell", 6),
        (lambda: recorded((1, 0)), [False], "fell", 60),
        (lambda: recorded((0, 8)), [False], "known", 0),
        (lambda: recorded((0, 1)), [False], "known", 12),
        (lambda: recorded((0, 1)), [False, True], "chance", 2),
        (lambda: recorded((2, 6)), [False], "known", 24),
        (lambda: recorded((5, 0)), [None], "open", 4),
        (lambda: Member(True, if_steady="new"), [False], "new", 12),
        (lambda: Member(True, if_steady="new"), [False, False, True], "chance", 3),
        (lambda: Member(True, if_steady="new", repeat=5, need=4), [True, False], "new", 15),
    ],
)
def test_one_red(red, answers, ruling, probes):
    member = red()
    assert (weigh([member], answers), member.ruling) == (probes, ruling)


def test_a_run_without_a_red_asks_nothing():
    assert weigh([], []) == 0


def test_once_the_run_fails_the_other_reds_get_only_a_short_look():
    reds = [Member(True, if_steady=rule.Ruling.NEW) for _ in range(50)]
    assert weigh(reds, [False]) == 10 * 12 + 40 * 4
    assert {red.ruling for red in reds} == {"new", "unasked"}


@pytest.mark.parametrize(
    ("answers", "ruling"), [([False], "none-passes"), ([False, True], "known"), ([None], "open")]
)
def test_a_layer_of_known_reds_alone(answers, ruling):
    reds = [recorded((0, 8)), recorded((1, 7))]
    weigh(reds, answers, greens=0)
    assert [red.ruling for red in reds] == [ruling] * 2
