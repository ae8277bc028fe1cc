"""The sequential test, with dice in place of a model."""

import random
from statistics import median

from heyllm_compare.contest import Contest, Reading
from heyllm_compare.series import PASS_RATE, Answer


def contest(old, new, seed, *, lost=0.0, most=4000):
    """`lost` is how often a failure of the new side cannot be checked."""
    dice = random.Random(seed)

    def after():
        if dice.random() < new:
            return Reading({PASS_RATE: 1})
        return Reading({}, problem="lost") if dice.random() < lost else Reading({PASS_RATE: 0})

    def ask(batch):
        return [(Reading({PASS_RATE: dice.random() < old}), after()) for _ in batch]

    held = Contest({str(case): () for case in range(200)}, 0.05, dice)
    held.run(ask, most)
    return held


def answers(*rates, runs=60, **options):
    return [contest(*rates, seed, **options).series[PASS_RATE].answer for seed in range(runs)]


def test_a_large_fall_is_found_in_few_calls():
    held = [contest(0.9, 0.6, seed) for seed in range(60)]
    assert all(each.is_worse for each in held)
    assert median(each.calls for each in held) <= 150


def test_equal_sides_are_seldom_called_worse():
    assert answers(0.7, 0.7).count(Answer.WORSE) <= 3


def test_a_fall_beyond_the_margin_is_seldom_let_through():
    found = answers(0.9, 0.84)
    assert found.count(Answer.NO_WORSE) + found.count(Answer.BETTER) <= 3


def test_failures_that_could_not_be_checked_never_help():
    assert set(answers(0.9, 0.7, runs=10, lost=1)) == {Answer.UNDECIDED}


def test_the_interval_holds_the_true_difference_when_it_stops():
    intervals = [contest(0.6, 0.9, s).series[PASS_RATE].record()["interval"] for s in range(40)]
    assert sum(low <= 0.3 <= high for low, high in intervals) >= 38


def test_the_budget_is_kept():
    held = contest(0.7, 0.7, 1, most=51)
    assert held.calls == 50
    assert "raise --max-calls" in held.stopped
