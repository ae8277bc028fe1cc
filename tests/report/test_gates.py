import json
import random

import pytest

from harness.judges import as_reply, judged_text
from harness.project import jsonl, layer
from harness.servers import Response, Server
from heyllm_core import statistics

RUBRIC = [{"id": "tone", "question": "Is it kind?"}]
LABELS = [{"human": h, "judge": j} for h, j in [(1, 1)] * 3 + [(0, 0)] * 3 + [(0, 1), (1, 0)]]


def write_suite(project, judge, scores, **gates):
    """The judge gives each output the score that it spells."""
    keys = {"rubric": RUBRIC, "scale": {"min": 0}, "reliability": {"ledger": False}}
    cases = {name: {"output": str(score), **keys} for name, score in scores.items()}
    project.write("labels.jsonl", jsonl(LABELS))
    project.suite(
        layer("judge", cases, judge="j"),
        providers={"j": judge.provider()},
        settings={"gates": gates},
    )


@pytest.fixture(scope="module")
def judge():
    with Server(
        lambda request: as_reply(
            judged_text(request).isdigit() and int(judged_text(request)), request
        )
    ) as server:
        yield server


@pytest.fixture(scope="module")
def streams(shared_project, judge):
    """`good` passes 3 of 4, with tone 0.7 and kappa 0.5."""
    runs = {
        "good": {"a": 9, "b": 8, "c": 9, "d": 2},
        "worse": {"a": 9, "b": 4, "c": 9, "d": 2, "new": 10},
        "errored": {"a": 9, "b": "x", "c": "x", "d": "x"},
    }
    saved = {}
    for name, scores in runs.items():
        write_suite(shared_project, judge, scores)
        saved[name] = shared_project.run("--calibrate", "labels.jsonl").stream
    return saved


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        ("--min-pass-rate 0.75 --min-metric=tone=0.7 --min-kappa 0.5", 0, "WARN"),
        (
            "--min-pass-rate=0.76",
            1,
            "eval-gate: pass_rate 0.750 (95% interval 0.30 to 0.95; 4 of 4 scored)",
        ),
        ("--min-metric pass_rate=0.5 --min-metric tone=0.71", 1, "eval-gate: tone 0.700"),
        ("--min-pass-rate 0.9 --min-metric pass_rate=0.1", 1, "is under 0.9"),
        ("--baseline x --eval-log ./x", 2, "its own file"),
        ("--min-kappa 0.51", 1, "eval-gate: kappa 0.500"),
        ("--min-metric toen=0.1", 2, "did you mean 'tone'?"),
        ("--max-regression 0.1", 2, "add --baseline"),
        ("--min-metric tone", 2, "NAME=R"),
        ("--min-pass-rate 90", 2, "--min-pass-rate"),
    ],
)
def test_each_floor_on_both_sides(project, streams, flags, code, words):
    ran = project.call(f"heyllm-report {flags}", streams["good"])
    assert ran.code == code
    assert words in ran.out + ran.err


def test_errored_cases_do_not_pass_a_gate_or_write_a_baseline(project, streams):
    ran = project.call("heyllm-report --min-metric tone=0.5 --baseline b.json", streams["errored"])
    assert (ran.code, (project.path / "b.json").exists()) == (2, False)
    assert "1 of 4 scored" in next(
        line for line in ran.out.splitlines() if line.startswith("eval-gate: tone")
    )


def test_halted_unscored_and_differently_gated_cases_pass_no_gate(project, streams):
    def report(flags, **changes):
        start, first, *rest = map(json.loads, streams["good"].splitlines())
        return project.call(f"heyllm-report {flags}", jsonl([start, first | changes, *rest]))

    assert "since cases were halted" in report("--baseline b.json", status="halted").out
    report("--baseline b.json")
    unscored = report("--baseline b.json --max-regression 1", metrics={})
    assert (unscored.code, "3 of 4 scored) cannot be compared" in unscored.out) == (1, True)
    case = json.loads(streams["good"].splitlines()[1])["case"]
    other = report("", case=case | {"settings": {"gates": {"minPassRate": 0}}})
    assert (other.code, "different settings.gates" in other.out) == (2, True)


def test_the_summary_baseline(project, streams):
    def report(name, flags=""):
        return project.call(f"heyllm-report --baseline out/b.json {flags}", streams[name])

    assert "nothing was compared" in report("good", "--max-regression 0").out
    first = (file := project.path / "out/b.json").read_text()
    drifted = report("worse")
    assert drifted.code == 0
    assert (
        "0.750 -> 0.500 (-0.250) over 4 shared cases; could be noise (p = 1); "
        "flipped to red: judge/b" in drifted.out
    )
    assert report("worse", "--max-regression 0.25").code == 0
    breached = report("worse", "--max-regression 0.24")
    assert (breached.code, breached.out.count("eval-gate:"), file.read_text()) == (1, 1, first)

    file.write_text(first.replace('"tone"', '"gone"'))
    assert "eval-gate: gone was 0.700, and has vanished" in report("good", "--max-regression 1").out
    file.write_text("<<<<<<< HEAD\n")
    assert (report("good").code, file.read_text()) == (2, "<<<<<<< HEAD\n")
    assert report("worse", "--max-regression 0 --update-baseline").code == 0
    assert report("worse", "--max-regression 0").code == 0


def test_gates_in_settings_the_log_and_the_webhook(project, judge, serve):
    hook = serve(lambda _: Response("no", 500))
    gates = {
        "minKappa": 0.6,
        "calibrate": "labels.jsonl",
        "evalLog": "log.jsonl",
        "alertWebhook": "{{HOOK}}",
    }
    write_suite(project, judge, {"a": 9}, **gates)
    project.env["HOOK"] = hook.url + "/T0P-SECRET"
    ran = project.call("heyllm run --eval-label first", cwd=project.write("sub/x", "").parent)
    assert (ran.code, "alert webhook at 127.0.0.1 failed: HTTP 500" in ran.err) == (1, True)
    assert "T0P" not in ran.out + ran.err
    assert project.call("heyllm run --min-kappa 0.5").code == 0
    (alert,) = hook.requests
    assert (alert.json["breaches"][0]["name"], alert.json["summary"]["headline"]) == (
        "kappa",
        "FAIL",
    )
    logged = map(json.loads, (project.path / "log.jsonl").read_text().splitlines())
    assert [(run["label"], run["exitCode"], run["metrics"]["tone"]["mean"]) for run in logged] == [
        ("first", 1, 0.9),
        (None, 0, 0.9),
    ]


@pytest.mark.parametrize("size", [2, 5, 30])
@pytest.mark.parametrize("rare", [0.05, 0.3])
def test_the_interval_of_a_mean_covers_the_truth_for_small_skewed_samples(size, rare):
    dice = random.Random(1)
    samples = ([0.0 if dice.random() < rare else 0.9 for _ in range(size)] for _ in range(1000))
    assert (
        sum(low <= 0.9 * (1 - rare) <= high for _, low, high in map(statistics.mean, samples)) > 920
    )


def test_the_sign_test():
    assert [statistics.sign_test(*split) for split in ((0, 0), (6, 0), (1, 4))] == [
        1,
        1 / 32,
        0.375,
    ]


def test_a_metric_out_of_range_counts_as_unscored(project):
    project.suite(layer("exec", {name: {"command": "true"} for name in "ab"}))
    start, a, b, end = project.call("heyllm-lint | heyllm-exec").records
    stream = jsonl([start, a | {"metrics": {"own": 1}}, b | {"metrics": {"own": -1}}, end])
    ran = project.call("heyllm-report --min-metric own=0.9", stream)
    assert (ran.code, "1 of 2 scored" in ran.out) == (1, True)
