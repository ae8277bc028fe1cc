"""Cases with several attempts: pass^k, pass@k, and intervals that count each case once."""

import json

import pytest

from harness import dice
from harness.dice import Dice


def test_attempts_of_one_case_are_one_observation(project, serve):
    server = serve(Dice(lambda number, _: (1, 1, 0, 0.5)[number]))
    dice.write_suite(project, server, 4, repeat=20, passRate=0.1)
    ran = project.run()
    assert "4 cases with 20 attempts: pass^20 0.50 (0.15 to 0.85), pass@20 0.75" in ran.out
    report = json.loads(project.call("heyllm-report --report json", ran.stream).out)
    (figures,) = report["summary"]["repeats"]
    low, high = figures["attempt"]["interval"]
    assert figures["attempt"]["mean"] == pytest.approx(0.625, abs=0.06)
    assert high - low > 0.5  # 80 separate attempts would give about 0.2


def test_a_breach_that_could_be_noise_points_to_compare(project, serve):
    model = Dice(lambda *_: 1)
    dice.write_suite(project, serve(model), 10)
    gate = ("--baseline", "evals.json", "--max-regression", "0.05")
    project.run(*gate)
    model.rate = lambda number, _: number > 0
    assert "heyllm compare" in project.run(*gate).out
    model.rate = lambda *_: 0
    assert "heyllm compare" not in project.run(*gate).out
