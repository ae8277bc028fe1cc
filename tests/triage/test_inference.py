"""The sequential test alone, on seeded dice. scripts/triage_bench.py measures the whole."""

import random

import pytest

from heyllm_core.probing.inference import Arm, Cause, Limits, SequentialTest
from heyllm_triage.advice import rate_and_setting


def conclude(dice, old, today, record):
    test = SequentialTest.of_red(record, (0, 1), edited=old is not None, limits=Limits())
    while arms := test.next_probes():
        for arm in arms:
            test.observe(arm, dice.random() < (today if arm is Arm.TODAY else old))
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


@pytest.mark.parametrize(("passes", "total"), [(3, 3), (3, 6), (7, 10)])
def test_the_advised_setting_holds_for_the_case_and_not_for_a_broken_one(passes, total):
    advice, dice = rate_and_setting(passes, total), random.Random(1)

    def holds(rate):
        runs = (sum(dice.random() < rate for _ in range(advice["repeat"])) for _ in range(1000))
        return sum(passed >= advice["repeat"] * advice["passRate"] for passed in runs) / 1000

    assert holds(passes / total) > 0.95
    assert holds(0.05) < 0.15
