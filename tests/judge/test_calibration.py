import json
import random

import pytest

from harness.judges import by_word, in_turn
from harness.project import jsonl, layer
from heyllm_core import statistics

# 20 + 15 agree, 5 + 10 do not: agreement 0.7, chance 0.5, kappa 0.4.
ROWS = (
    [{"human": True, "judge": "PASS"}] * 20
    + [{"human": "Yes", "judge": False}] * 5
    + [{"human": "no", "judge": 1}] * 10
    + [{"human": " fail ", "judge": "NO"}] * 15
)
TO_JUDGE = [
    {"id": "r1", "human": True, "output": "So sorry", "criterion": "apologises"},
    {"id": "r2", "human": False, "output": "No.", "criterion": "apologises"},
    {"id": "r3", "human": False, "output": "Not sorry", "criterion": "apologises"},
]


def calibrate(project, content, *flags):
    project.write("labels.jsonl", jsonl(content) if isinstance(content, list) else content)
    return project.call(["heyllm-judge", "calibrate", "labels.jsonl", *flags])


def with_judge(project, server):
    case = {"output": "sorry", "rubric": [{"id": "a", "question": "q", "ask": "binary"}]}
    project.suite(
        layer("judge", {"a": case}, judge="j", gate=True),
        layer("exec", {"b": {"command": "true"}}),
        providers={"j": server.provider()},
    )


def test_the_figures(project):
    record = json.loads(
        calibrate(project, jsonl(ROWS).replace("\n", "\r\n").encode("utf-16"), "--json").out
    )
    assert (record["n"], record["agreement"], record["kappa"]) == (50, 0.7, 0.4)
    assert record["agreementInterval"] == pytest.approx([0.5625, 0.8090], abs=1e-4)
    assert record["confusion"] == {
        "fail": {"fail": 15, "pass": 10},
        "pass": {"fail": 5, "pass": 20},
    }
    assert [row["line"] for row in record["disagreements"]] == list(range(21, 36))


@pytest.mark.parametrize(("minimum", "code"), [("0.4", 0), ("0.41", 1), ("nan", 2)])
def test_min_kappa(project, minimum, code):
    assert calibrate(project, ROWS, "--min-kappa", minimum).code == code


def test_other_categories(project):
    pairs = ["aa", "bb", "cc", "ab"]
    ran = calibrate(project, [{"human": human, "judge": judge} for human, judge in pairs])
    assert "Cohen's kappa  0.636" in ran.out
    assert "line 4: human a, judge b" in ran.out


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("\n", "has no rows"),
        ("", "has no rows"),
        (ROWS[:5], "single class"),
        ('{"human": 1, "judge": 1}\n{oops\n', "labels.jsonl:2: this is not JSON"),
        ([{"humna": 1, "judge": 1}], "rename 'humna'"),
        ([{"human": 1, "judge": None}], "labels.jsonl:1: the row needs"),
        (TO_JUDGE, "need a valid suite"),
    ],
    ids=range(7),
)
def test_figures_that_would_mean_nothing_are_exit_2(project, content, words):
    ran = calibrate(project, content)
    assert ran.code == 2
    assert words in ran.err


def test_rows_are_judged_by_the_suites_judge_and_the_filter_gives_the_same(project, serve):
    with_judge(project, serve(by_word))
    alone = json.loads(calibrate(project, TO_JUDGE, "--json").out)
    assert (alone["judge"], [row["id"] for row in alone["disagreements"]]) == ("j", ["r3"])
    ran = project.run("--calibrate", "labels.jsonl")
    assert (ran.code, ran.of_type("calibration")) == (0, [alone])
    assert "Cohen's kappa  0.400" in ran.out


def test_rows_that_could_not_be_judged_are_not_dropped_in_silence(project, serve):
    with_judge(project, serve(in_turn(True, False, "mumble")))
    ran = calibrate(project, TO_JUDGE, "--concurrency", "1", "--min-kappa", "0.5")
    assert (ran.code, "2 of 3 rows scored" in ran.out) == (2, True)


@pytest.mark.parametrize(("size", "agreement"), [(10, 0.95), (30, 0.8), (100, 0.9)])
def test_the_kappa_interval_covers_the_truth(size, agreement):
    dice, covered = random.Random(1), []
    for _ in range(500):
        labels = [dice.random() < 0.5 for _ in range(size)]
        estimate = statistics.kappa(
            [(label, label == (dice.random() < agreement)) for label in labels]
        )
        covered += [estimate.low <= 2 * agreement - 1 <= estimate.high] if estimate else []
    assert sum(covered) / len(covered) > 0.9
