"""Holds triage and bisect to their error rates, with seeded dice in place of a model.

Each limit lies between today's rate and the one that a tenfold looser threshold gives.
`scripts/bench triage` measures the rates themselves, on other seeds.
"""

import functools
import itertools
import random

import pytest

from benchmarks.triage import Figures
from benchmarks.triage_worlds import Simulation, Situation
from heyllm_core.experiments.engine import Outcome, follow
from heyllm_core.experiments.sequential import Ends, Limits
from heyllm_triage.bisect.search import Culprits, WaldTest

HARMLESS_EDIT = Situation(drift=0.7, edit=1, cases=30)


@functools.cache
def simulated(situation, times):
    simulations = [Simulation(situation, f"pin {n}") for n in range(times)]
    return Figures.of(situation, [each.run() for each in simulations]), simulations


def test_a_harmless_edit_beside_a_drift_is_seldom_blamed():
    figures, _ = simulated(HARMLESS_EDIT, 200)
    assert figures.wrong <= 0.01
    assert figures.right >= 0.4


def test_a_fall_is_blamed_on_a_party_only_if_something_points_to_it():
    readings = [each.reading for each in simulated(HARMLESS_EDIT, 200)[1]]
    assert max(reading.p_drift for reading in readings if reading.drifted) < 0.03


@pytest.mark.parametrize("cause", [{"edit": 0.6}, {"drift": 0.6}], ids=str)
def test_a_fall_of_a_suite_is_found_in_few_calls(cause):
    figures, _ = simulated(Situation(**cause), 30)
    assert (figures.right, figures.wrong) == (1, 0)
    assert figures.calls <= 6


def test_a_noisy_red_that_stands_alone_is_seldom_blamed_on_anyone():
    figures, _ = simulated(Situation(edit=1, alpha=2, cases=2), 400)
    assert figures.wrong_reds <= 0.004


class Versions:
    """Stands in for the versions of a case, and for the engine that asks them."""

    def __init__(self, dice, guilty, good):
        self.dice, self.guilty, self.good = dice, guilty, good
        self.edits = [type("", (), {"identity": n, "record": lambda _, n=n: n}) for n in range(16)]

    def probe(self, applied):
        return 0.05 if self.guilty in applied else self.good

    def run(self, rule):
        return follow(rule, lambda rates: [Outcome(self.dice.random() < rate) for rate in rates])


@pytest.mark.parametrize(("good", "least_right", "most_wrong"), [(0.9, 285, 1), (0.55, 275, 2)])
def test_noise_does_not_mislead_bisect(good, least_right, most_wrong):
    dice, right, wrong = random.Random(1), 0, 0
    for trial in range(300):
        case = Versions(dice, trial % 16, good)
        found = Culprits().find(case, Ends((4, 0), (0, 4), Limits(2, 30)), case, None)
        right += (found["status"], found["edits"]) == ("confirmed", [case.guilty])
        wrong += found["status"] in ("confirmed", "further-cause") and found["edits"] != [
            case.guilty
        ]
    assert right >= least_right
    assert wrong <= most_wrong


@pytest.mark.parametrize(("surely", "most"), [(False, 0.025), (True, 0.003)])
def test_a_step_of_a_groups_search_seldom_takes_a_good_version_for_a_bad_one(surely, most):
    engine, test = Versions(random.Random(1), None, None), WaldTest((79, 19), (49, 49))
    rules = (test.is_bad(itertools.repeat(0.8), 1, surely=surely) for _ in range(3000))
    assert sum(engine.run(rule)[0] for rule in rules) <= most * 3000
