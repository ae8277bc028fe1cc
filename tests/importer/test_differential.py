"""An imported suite asks what promptfoo asked, and comes to its verdicts."""

import json
import re

import pytest

from harness import promptfoo
from harness.system import need

RECORDED = json.loads(promptfoo.RECORDED.read_text())
QUICK = ("contains", "chat-file", "rubric")


def verdicts_of(cases, run):
    statuses = {result["id"]: result["status"] for result in run.of_type("result")}
    found = {}
    for case in cases:
        if case["id"].startswith("copied-prompts/"):
            assert statuses[case["id"]] == "pass"
            continue
        name, _, cell = case["name"].partition("@")
        description = re.sub(r"(\[.*\])?( on \S+)?( \(\d+\))?$", "", name)
        # A test that became several cases passes if all of them do.
        own, cell = found.setdefault(description, {}), (re.sub(r" \(\d+\)$", "", name), cell)
        own[cell] = own.get(cell, True) and statuses[case["id"]] == "pass"
    return {description: list(own.values()) for description, own in found.items()}


@pytest.mark.parametrize(
    "name",
    [n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in promptfoo.CONFIGS],
)
def test_every_verdict_agrees_but_for_the_stricter_ones(project, serve, name):
    need("node")
    server = serve(promptfoo.answer)
    promptfoo.copy(name, project.path, server.url)
    imported = project.sh("heyllm import")
    assert imported.code == 0, imported.err
    assert not server.requests

    run = project.run("--keep-going", env=promptfoo.KEYS)
    wanted = dict(RECORDED[name]["verdicts"])
    for description in filter(lambda text: text.startswith(promptfoo.STRICTER), list(wanted)):
        assert all(wanted[description])
        wanted[description] = [False] * len(wanted[description])
    cases = project.call("heyllm-lint").of_type("case")
    assert verdicts_of(cases, run) == wanted, run.out
    # A red must be a failed check, and not a case that could not be run.
    unverified = [
        result["id"] for result in run.of_type("result") if result["status"] == "unverified"
    ]
    assert all(promptfoo.STRICTER in each for each in unverified), run.out
    skipped = [case for case in cases if case["id"].startswith("todo/")]
    asked = promptfoo.asked(server.requests)
    assert (
        set(asked) < set(RECORDED[name]["asked"]) if skipped else asked == RECORDED[name]["asked"]
    )


def test_each_config_has_a_record_with_a_pass_and_a_failure():
    assert sorted(RECORDED) == promptfoo.CONFIGS
    assert len(RECORDED) >= 25
    for name, record in RECORDED.items():
        assert {each for own in record["verdicts"].values() for each in own} == {True, False}, name
