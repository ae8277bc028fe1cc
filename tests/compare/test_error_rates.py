"""Holds compare to its error rates, with seeded dice in place of a model."""

from statistics import median

from benchmarks.compare import simulated
from heyllm_compare.series import PASS_RATE, Answer


def trial(old, new, seed, **options):
    return simulated((old, new), seed, cases=200, **options)[0]


def answers(*rates, runs=60, **options):
    return [trial(*rates, seed, **options).series[PASS_RATE].answer for seed in range(runs)]


def test_a_large_fall_is_found_in_few_calls():
    held = [simulated((0.9, 0.6), seed, cases=200) for seed in range(60)]
    assert all(each.is_worse for each, _ in held)
    assert median(calls for _, calls in held) <= 150


def test_equal_sides_are_seldom_called_worse():
    assert answers(0.7, 0.7).count(Answer.WORSE) <= 3


def test_a_fall_beyond_the_margin_is_seldom_let_through():
    found = answers(0.9, 0.84)
    assert found.count(Answer.NO_WORSE) + found.count(Answer.BETTER) <= 3


def test_failures_that_could_not_be_checked_never_help():
    assert set(answers(0.9, 0.7, runs=10, lost=1)) == {Answer.UNDECIDED}


def test_the_interval_holds_the_true_difference_when_it_stops():
    intervals = [trial(0.6, 0.9, s).series[PASS_RATE].record()["interval"] for s in range(40)]
    assert sum(low <= 0.3 <= high for low, high in intervals) >= 38
