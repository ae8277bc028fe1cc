"""A suite without the cases that failed when it was recorded seems to have passed every time."""

import shutil

import pytest

from harness import dice
from harness.dice import Dice
from harness.project import layer

pytestmark = pytest.mark.slow


def causes_without_the_failed(project, serve, prompt):
    server = serve(Dice(lambda _, text: 0.1 if "rude" in text else 0.8))
    dice.write_suite(project, server, 120)
    statuses = project.run("--update-baseline").statuses
    shutil.rmtree(project.path / ".heyllm/local")
    cases = dice.questions(120, system="file:prompt.md")
    kept = {name: case for name, case in cases.items() if statuses[name] == "pass"}
    project.suite(layer("llm", kept, provider="p", gate=True), providers={"p": server.provider()})
    project.write("prompt.md", prompt)
    results = project.run(command="triage").results.values()
    return [result["triage"] for result in results if "triage" in result]


def test_their_usual_rate_is_no_confident_drift(project, serve):
    causes = causes_without_the_failed(project, serve, dice.PROMPT)
    assert {(each["verdict"], each["confidence"]) for each in causes} == {("model-drift", "low")}
    assert all("or the removal of cases" in each["group"]["finding"] for each in causes)


def test_a_harmful_edit_takes_the_blame_alone(project, serve):
    causes = causes_without_the_failed(project, serve, dice.HARMFUL)
    assert {each["verdict"] for each in causes} == {"your-change"}
