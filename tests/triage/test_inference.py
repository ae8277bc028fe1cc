"""The sequential test alone, on seeded dice. scripts/bench triage measures the whole."""

import random

import pytest

from heyllm_core.experiments.sequential import Arm, Cause, Limits, SequentialTest, tally_of_one
from heyllm_triage.advice import setting_for


def conclude(dice, old, today, record):
    test = SequentialTest.of_red(record, (0, 1), edited=old is not None, limits=Limits())
    while arms := test.next_probes():
        for arm in arms:
            test.observe(arm, tally_of_one(dice.random() < (today if arm is Arm.TODAY else old)))
    return test.leader()[0]


@pytest.mark.parametrize(
    ("old", "today", "record", "cause"),
    [
        (None, 0.5, [(1, 0)], Cause.CHANCE),
        (None, 0.05, [(1, 0)], Cause.DRIFT),
        (0.6, 0.6, [(1, 0)], Cause.CHANCE),
        (0.9, 0.05, [(1, 0)], Cause.EDIT),
        (None, 0.5, [(1, 0), (0, 1)] * 10, Cause.CHANCE),
        (None, 0.5, [(30, 0), (0, 1), (1, 0), (0, 1)], Cause.DRIFT),
        (1, 0.5, [(30, 0)], Cause.EDIT),
    ],
)
def test_it_finds_the_cause(old, today, record, cause):
    dice = random.Random(1)
    assert sum(conclude(dice, old, today, record) is cause for _ in range(30)) >= 28


def test_a_huge_record_does_not_underflow():
    test = SequentialTest.of_red([(5000, 0)], (0, 5000), edited=False, limits=Limits())
    assert test.leader()[0] is Cause.DRIFT


@pytest.mark.parametrize(("passes", "total"), [(18, 20), (30, 40), (28, 40)])
def test_the_advised_setting_holds_for_the_case_and_not_for_a_broken_one(passes, total):
    tally = passes, total - passes
    advice, dice = setting_for(tally, tally), random.Random(1)

    def holds(rate):
        runs = (sum(dice.random() < rate for _ in range(advice["repeat"])) for _ in range(1000))
        return sum(passed >= advice["repeat"] * advice["passRate"] for passed in runs) / 1000

    assert holds(passes / total) > 0.95
    assert holds(0.05) < 0.15


@pytest.mark.parametrize(
    ("old", "today"),
    [((20, 0), (5, 5)), ((1, 0), (5, 5)), ((18, 2), (6, 4)), ((8, 12), (8, 12)), ((0, 0), (3, 1))],
)
def test_no_setting_is_advised_unless_the_old_version_is_as_flaky_and_mostly_passes(old, today):
    assert setting_for(old, today) == {}


def test_an_advised_pass_rate_is_never_under_a_half():
    tallies = [(passes, total - passes) for total in (5, 12, 60) for passes in range(total)]
    advised = [advice["passRate"] for tally in tallies if (advice := setting_for(tally, tally))]
    assert advised and min(advised) >= 0.5
