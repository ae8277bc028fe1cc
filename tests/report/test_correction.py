"""Pass rates corrected for the judge's errors, and when that is refused."""

import json
import random

import pytest

from harness import lenient
from harness.project import jsonl, layer
from heyllm_report.correction.judged import Population, judged_in
from heyllm_report.correction.rate import PPI, ROGAN_GLADEN, Confusion, NotCorrected, Rate
from heyllm_report.page import cases

pytestmark = pytest.mark.slow


def drawn(ran):
    """Each judged case's true label, in the order of the draw, as the page would write it."""
    population, results = Population(), {each["id"]: each for each in ran.of_type("result")}
    for result in results.values():
        population.add(result)
    return [
        cases.label(results[case], judged_in(results[case]))
        | {"human": lenient.is_good(cases.card(results[case])["output"])}
        | {"random": True, "sample": population.sample}
        for case in population.order
    ]


@pytest.fixture(scope="module")
def labels(shared_project):
    return drawn(lenient.run(shared_project, 600))


def reported(project, rows, flags=""):
    project.write("labels.jsonl", jsonl(rows))
    report = f"heyllm-report --report json --report-file out.json {flags}"
    ran = project.call(f"heyllm-judge --calibrate labels.jsonl run.jsonl | {report}")
    return ran, json.loads((project.path / "out.json").read_text())["summary"]["metrics"]


def changed(rows, **fields):
    return [row | fields for row in rows]


def mostly_reds(rows):
    return [row for number, row in enumerate(rows) if row["judge"] == "fail" or number < 20]


def test_a_random_sample_corrects_the_rate_and_says_what_more_labels_would_do(
    shared_project, labels
):
    ran, metrics = reported(shared_project, labels[:40])
    corrected = metrics["pass_rate"]["corrected"]
    low, high = corrected["interval"]
    # This judge fails no good reply, so the rate shrinks by the share of its passes that are good.
    passed = [row["human"] for row in labels[:40] if row["judge"] == "pass"]
    assert corrected["mean"] == pytest.approx(0.8 * sum(passed) / len(passed))
    assert (metrics["pass_rate"]["mean"], corrected["labels"]) == (0.8, 40)
    assert metrics["right"]["corrected"] == corrected
    assert "corrected for the judge: 0." in ran.out and "would halve the interval" in ran.out
    more = reported(shared_project, labels[: 40 + corrected["labelsToHalve"]])[1]
    low_then, high_then = more["pass_rate"]["corrected"]["interval"]
    assert (high_then - low_then) / (high - low) == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda rows: changed(rows, random=False),
        lambda rows: rows[1:],
        lambda rows: changed(rows, replyHash="of an earlier reply"),
        lambda rows: changed(rows, setting="of another context"),
        lambda rows: changed(rows, sample="of another run"),
        lambda rows: [{"human": row["human"], "judge": row["judge"]} for row in rows],
    ],
)
def test_labels_that_are_no_random_sample_of_this_run_take_rogan_gladen(
    shared_project, labels, spoil
):
    corrected = reported(shared_project, spoil(labels[:120]))[1]["pass_rate"]["corrected"]
    low, high = corrected["interval"]
    assert (corrected["method"], low < 0.6 < high) == ("rogan-gladen", True)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda rows: changed(rows, judgeModel="other"), "of another judge"),
        (lambda rows: changed(rows, servedModel="newer"), "of another judge, which was served as"),
        (lambda rows: [*rows, rows[0] | {"human": not rows[0]["human"]}], ":101: line 1 gives"),
        (
            lambda rows: [*rows[:50], rows[50] | {"human": "unsure"}],
            "labels.jsonl:51: 1 row is not",
        ),
        (lambda rows: changed(mostly_reds(rows), random=False), "chosen by the judge's verdict"),
        (
            lambda rows: changed(mostly_reds(rows), random=False, picked=True, replyHash="old"),
            "chosen by",
        ),
        (lambda rows: changed(rows, rubric="other"), "of another rubric"),
        (
            lambda rows: [r | {"human": n % 2 == 0} for n, r in enumerate(rows)],
            "better than chance",
        ),
        (lambda rows: [r | {"human": not r["human"]} for r in rows], "no better than chance"),
        (
            lambda rows: changed([r for r in rows if r["human"]], replyHash="old"),
            "no label says fail",
        ),
    ],
)
def test_a_refusal_says_why_and_lets_no_gate_pass(shared_project, labels, spoil, reason):
    ran, metrics = reported(shared_project, spoil(labels[:100]), "--min-corrected-rate 0.1")
    assert ("corrected" in metrics["pass_rate"], ran.code) == (False, 2)
    assert reason in metrics["pass_rate"]["notCorrected"]
    assert reason in ran.out


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ("--min-pass-rate 0.75", 0),
        ("--min-corrected-rate 0.75", 1),
        ("--min-corrected-rate 0.5", 0),
    ],
)
def test_only_its_own_gate_reads_the_corrected_rate(shared_project, labels, flags, code):
    assert reported(shared_project, labels[:100], flags)[0].code == code


def test_an_interval_that_rules_out_nothing_is_refused():
    labels = Confusion.of([(True, True)] * 18 + [(False, True)] * 8 + [(False, False)] * 10)
    with pytest.raises(NotCorrected, match="nearly any rate"):
        Rate(8, 11).estimate(ROGAN_GLADEN, labels)


def test_each_metric_takes_the_labels_of_its_own_rubric(project):
    rubric = [{"id": "other", "ask": "binary", "question": "Is it anything else?"}]
    cases = {str(n): {"output": f"reply {n}", "rubric": rubric} for n in range(100)}
    rows = drawn(lenient.run(project, 100, layer("judge", cases, judge="j") | {"name": "more"}))
    # On the second rubric the judge is always right.
    rows = [row | {"human": row["judge"]} if row["item"] == "other" else row for row in rows]
    metrics = reported(project, changed(rows, replyHash="of an earlier run"))[1]
    means = [metrics[name]["corrected"]["mean"] for name in ("right", "other")]
    assert means == pytest.approx([0.6, 0.8], abs=0.03)


def test_the_gate_needs_labels(shared_project, labels):
    assert shared_project.call("heyllm-report run.jsonl --min-corrected-rate 0.1").code == 2


def test_only_what_the_judge_decided_is_corrected(project):
    commands = {str(n): {"command": "true"} for n in range(10)}
    failing = {
        "x": {
            "output": "reply 0",
            "expect": {"text": "no"},
            "rubric": [{"id": "a", "question": "?"}],
        }
    }
    early = layer("judge", failing, judge="j") | {"name": "early"}
    rows = drawn(lenient.run(project, 30, early, layer("exec", commands)))
    corrected = reported(project, rows)[1]["pass_rate"]["corrected"]
    assert (corrected["judged"], corrected["mean"]) == (30, pytest.approx((18 + 10) / 41))


def test_passes_without_their_replies_refuse_the_correction(shared_project, labels, project):
    records = list(map(json.loads, (shared_project.path / "run.jsonl").read_text().splitlines()))
    next(each for each in records if each.get("status") == "pass").pop("attempts")
    project.write("run.jsonl", jsonl(records))
    assert "without the reply" in reported(project, labels[:50])[1]["pass_rate"]["notCorrected"]


@pytest.mark.parametrize("method", [PPI, ROGAN_GLADEN])
@pytest.mark.parametrize("size", [30, 100])
def test_intervals_hold_the_truth(method, size):
    dice, held = random.Random(size), []

    def reply(truth):
        is_good = dice.random() < truth
        return is_good, dice.random() < (0.95 if is_good else 0.3)

    for truth in (0.3, 0.6, 0.85) * 150:
        run = [reply(truth) for _ in range(400)]
        given = run[:size] if method == PPI else [reply(0.5) for _ in range(size)]
        try:
            found = Rate(sum(passed for _, passed in run), 400).estimate(
                method, Confusion.of(given)
            )
        except NotCorrected:
            continue
        held.append(found.low <= truth <= found.high)
    assert (len(held) > 350, sum(held) / len(held) >= 0.93) == (True, True)
