"""Partial regressions: cases that share a cause share their evidence."""

import json
import re
import shutil
from collections import Counter

import pytest
from junitparser import JUnitXml

from harness import dice
from harness.dice import HARMFUL, HARMLESS, Dice, hurt_by_rudeness
from harness.judges import as_reply, judged_text, last_message
from harness.project import jsonl, layer
from harness.recorded import entries
from harness.servers import Server
from heyllm_triage.advice import setting_for

pytestmark = pytest.mark.slow

CASES = 50
SENTENCE = (
    r"Your edit to prompt\.md lowered 50 cases from \d+% to \d+% "
    r"\(a fall of \d+ to \d+ points\); all \d+ reds come from it\."
)


def frozen(project, server, count=CASES, times=1):
    """As a fresh clone has it."""
    dice.write_suite(project, server, count)
    for _ in range(times):
        project.run("--update-baseline")
    shutil.rmtree(project.path / ".heyllm/local")


def causes(ran):
    return {name: result["triage"] for name, result in ran.results.items() if "triage" in result}


def kinds_of(ran):
    return Counter((cause["verdict"], cause["scope"]) for cause in causes(ran).values())


@pytest.fixture(scope="module")
def harmed(shared_project):
    with Server(hurt_by_rudeness()) as server:
        frozen(shared_project, server)
        shared_project.write("prompt.md", HARMFUL)
        yield shared_project.run("--bisect", command="triage", pipes=True)


def test_a_partial_fall_is_blamed_on_the_edit_and_never_called_flaky(harmed):
    assert set(kinds_of(harmed)) == {("your-change", "group")}
    (group,) = {json.dumps(cause["group"]) for cause in causes(harmed).values()}
    group = json.loads(group)
    assert group["fall"][0] < 0.95 - 0.55 < group["fall"][1]
    assert group["cases"] == CASES
    assert "passRate" not in harmed.out + harmed.stream


def test_bisect_finds_the_guilty_line_of_a_partial_fall(harmed):
    for cause in causes(harmed).values():
        culprit = cause["culprit"]
        assert (culprit["status"], culprit["of"]) == ("confirmed", 3)
        assert [(edit["file"], edit["line"]) for edit in culprit["edits"]] == [("prompt.md", 3)]


def test_the_console_says_the_finding_once_and_folds_its_reds(harmed):
    assert len(re.findall(SENTENCE, harmed.out)) == 1
    assert harmed.out.count("YOUR-CHANGE (") == harmed.out.count("+Be rude.") == 1


@pytest.mark.parametrize("format_name", ["markdown", "junit", "json", "html"])
def test_every_report_has_the_finding(shared_project, harmed, format_name):
    text = shared_project.call(f"heyllm-report --report {format_name}", harmed.stream).out
    assert re.search(SENTENCE, text)
    if format_name == "json":
        (finding,) = json.loads(text)["summary"]["findings"]
        assert (finding["verdict"], finding["reds"]) == ("your-change", len(causes(harmed)))
    if format_name == "junit":
        cases = [case for suite in JUnitXml.fromstring(text.encode()) for case in suite]
        messages = [case.result[0].text for case in cases if case.result]
        assert len(messages) == len(causes(harmed))
        assert sum(bool(re.search(SENTENCE, message)) for message in messages) == 1


def test_the_first_github_annotation_is_the_finding(shared_project, harmed):
    ran = shared_project.call("heyllm-report", harmed.stream, env={"GITHUB_ACTIONS": "true"})
    notes = [line for line in (ran.out + ran.err).splitlines() if line.startswith("::")]
    assert "Your edit to prompt.md lowered" in notes[0]


def test_reds_alone_are_no_evidence_of_a_fall(project, serve):
    frozen(project, serve(Dice(lambda *_: 0.7)))
    project.write("prompt.md", HARMLESS)
    reds = jsonl(record for record in project.run().records if record.get("status") != "pass")
    assert set(kinds_of(project.call("heyllm-triage", reds))) <= {
        ("flaky", "case"),
        ("inconclusive", "case"),
    }


@pytest.mark.parametrize("prompt", [dice.PROMPT, HARMLESS], ids=["alone", "beside an edit"])
def test_a_partial_drift_is_blamed_on_the_model(project, serve, prompt):
    model = Dice(lambda *_: 0.95)
    frozen(project, serve(model))
    model.rate = lambda *_: 0.55
    project.write("prompt.md", prompt)
    ran = project.run(command="triage")
    assert set(kinds_of(ran)) == {("model-drift", "group")}
    assert "A drift of the model m lowered 50 cases" in ran.out
    assert sum(cause["usage"]["calls"] for cause in causes(ran).values()) <= 10 * len(causes(ran))


def test_noise_is_no_drift_where_recording_went_on_until_every_case_had_a_baseline(project, serve):
    frozen(project, serve(Dice(lambda *_: 0.7)), count=30, times=5)
    assert sum("baseline" in each for each in entries(project, "case").values()) == 30
    assert set(kinds_of(project.run(command="triage"))) == {("flaky", "case")}


def test_two_broken_cases_are_found_amid_noise(project, serve):
    frozen(project, serve(Dice(lambda n, text: 0.9 if n > 1 else "rude" not in text)))
    project.write("prompt.md", HARMFUL)
    found = causes(project.run(command="triage"))
    blamed = {name: cause["scope"] for name, cause in found.items() if cause["verdict"] != "flaky"}
    assert blamed == {"q0": "case", "q1": "case"}
    assert found["q0"]["verdict"] == found["q1"]["verdict"] == "your-change"
    assert len(found) > 2


def test_two_causes_are_reported_as_two(project, serve):
    steady, drifting = hurt_by_rudeness(harmed=0.4), Dice(lambda *_: 0.95)
    project.write("prompt.md", dice.PROMPT)
    project.suite(
        layer("llm", dice.questions(30, system="file:prompt.md"), "edited", provider="a"),
        layer("llm", dice.questions(30), "unedited", provider="b"),
        providers={"a": serve(steady).provider(), "b": serve(drifting).provider(model="other")},
    )
    project.run("--update-baseline")
    project.write("prompt.md", HARMFUL)
    drifting.rate = lambda *_: 0.4
    ran = project.run(command="triage")
    reds = [result for result in ran.of_type("result") if "triage" in result]
    assert {(red["id"].split("/")[0], red["triage"]["verdict"]) for red in reds} == {
        ("edited", "your-change"),
        ("unedited", "model-drift"),
    }
    assert len(re.findall(r"lowered 30 cases .*; \d+ of the \d+ reds come from it", ran.out)) == 2


def test_a_fall_under_a_new_model_is_one_finding(project, serve):
    frozen(project, serve(Dice(lambda _, text: 0.4 if "cheap" in text else 0.95)), count=30)
    config = (project.path / "heyllm.yaml").read_text()
    project.write("heyllm.yaml", config.replace('"model": "m"', '"model": "cheap"'))
    ran = project.run(command="triage")
    assert set(kinds_of(ran)) == {("config-changed", "group")}
    assert "The new settings of cheap lowered 30 cases" in ran.out


@pytest.mark.parametrize("who", ["model", "judge"])
def test_a_drift_of_the_judge_is_told_from_one_of_the_model(project, serve, who):
    model, leniency = Dice(lambda *_: 1), Dice(lambda *_: 1)

    def judge(request):
        question = re.search(r"question \d+", last_message(request))[0]
        return as_reply(judged_text(request) == "right" and leniency.passes(question), request)

    rubric = [{"id": "right", "ask": "binary", "question": "Is it right?"}]
    cases = {
        f"q{n}": {"input": {"prompt": f"question {n}."}, "rubric": rubric, "votes": 1}
        for n in range(40)
    }
    project.suite(
        layer("judge", cases, subject="p", judge="j"),
        providers={"p": serve(model).provider(), "j": serve(judge).provider(model="j")},
    )
    project.run("--update-baseline")
    shutil.rmtree(project.path / ".heyllm/local")
    (model if who == "model" else leniency).rate = lambda *_: 0.5
    found = kinds_of(project.run(command="triage"))
    assert found.most_common(1)[0][0] == (f"{who}-drift", "group")
    assert {verdict for verdict, _ in found} <= {f"{who}-drift", "inconclusive"}


def test_without_a_usual_rate_flaky_is_said_with_low_confidence(project, serve):
    dice.write_suite(project, serve(Dice(lambda *_: 0.6)), 12)
    flaky = [c for c in causes(project.run(command="triage")).values() if c["verdict"] == "flaky"]
    assert flaky
    for cause in flaky:
        assert cause["confidence"] == "low"
        assert "its usual rate is unknown" in cause["reason"]
        assert "passRate" not in cause["evidence"]


def test_recording_again_changes_no_entry_that_it_wrote_for_a_pass(project, serve):
    def stored(name):
        return {key: each[name] for key, each in entries(project, "case").items() if name in each}

    frozen(project, serve(Dice(lambda *_: 0.6)), count=12)
    baselines, reds = stored("baseline"), stored("red")
    assert len(baselines) + len(reds) == 12
    assert baselines
    assert reds
    project.run("--update-baseline")
    assert baselines.items() <= stored("baseline").items()
    assert stored("red").items() <= reds.items()


def test_advice_needs_an_old_version_that_is_as_flaky_and_keeps_half_of_the_attempts():
    assert setting_for(old=(20, 0), today=(12, 8)) == {}
    assert setting_for(old=(18, 2), today=(12, 8)) == {}
    assert setting_for(old=(6, 14), today=(6, 14)) == {}
    for passes in range(12, 19):
        tally = (passes, 20 - passes)
        assert setting_for(tally, tally).get("passRate", 0.5) >= 0.5
    assert setting_for(old=(16, 4), today=(16, 4))["repeat"] > 1


def test_new_settings_beside_an_edit_are_not_blamed_with_confidence(project, serve):
    frozen(project, serve(hurt_by_rudeness(harmed=0.4)), count=30)
    config = (project.path / "heyllm.yaml").read_text()
    project.write("heyllm.yaml", config.replace('"model": "m"', '"model": "m", "maxTokens": 500'))
    project.write("prompt.md", HARMFUL)
    ran = project.run(command="triage")
    assert {cause["confidence"] for cause in causes(ran).values()} == {"low"}
    assert "or an edit that came with them, lowered 30 cases" in ran.out


def test_a_fall_replaces_no_baseline_and_so_can_still_be_blamed(project, serve):
    frozen(project, serve(hurt_by_rudeness(harmed=0.4)), count=40)
    project.write("prompt.md", HARMFUL)
    before = entries(project, "case")
    assert (
        "no baseline was written, since the pass rate fell" in project.run("--update-baseline").out
    )
    assert entries(project, "case") == before
    found = causes(project.run(command="triage")).values()
    assert {cause["verdict"] for cause in found} == {"your-change"}
