"""History, git and the npm tool's baseline as evidence; and the limits on probes."""

import itertools
import json

import pytest

from harness.project import jsonl, layer
from harness.repos import commit, git
from harness.servers import chat

pytestmark = pytest.mark.slow

CASE = {"system": "exec:cat prompt.md", "prompt": "hi", "expect": {"text": "right"}}


@pytest.fixture
def model(project, serve):
    """Answers by `replies`, unless its prompt was spoilt."""
    server = serve(
        lambda request: chat("wrong" if "rude" in request.text else next(server.replies))
    )
    server.replies = itertools.repeat("right")
    project.write("prompt.md", "Be kind.")
    return server


def write(project, model, case=CASE, **triage):
    llm = layer("llm", {"a": case}, provider="p", gate=True)
    project.suite(llm, providers={"p": model.provider()}, settings={"triage": triage})


def cause(project, *flags):
    ran = project.run(*flags, command="triage")
    assert (ran.code, ran.statuses) == (1, {"a": "fail"})
    return ran.results["a"]["triage"]


def test_a_fall_from_a_long_record_to_half_is_drift_and_without_the_record_flaky(project, model):
    write(project, model)
    project.run("--update-baseline")
    cases = project.call("heyllm-lint").records
    runs = [record | {"run": f"run{n}"} for n in range(20) for record in cases]
    project.call("heyllm-exec | heyllm-snap record", jsonl(runs))
    model.replies = itertools.cycle(["wrong", "right"])
    triage = cause(project)
    assert (triage["verdict"], triage["evidence"]["record"]["passes"]) == ("model-drift", 21)

    project.sh("rm -r .heyllm/local")
    model.replies = itertools.cycle(["wrong", "right"])
    assert cause(project)["verdict"] == "flaky"


def test_an_edit_that_has_long_passed_is_not_blamed(project, model):
    write(project, model)
    project.run("--update-baseline")
    write(project, model, CASE | {"prompt": "edited", "repeat": 3, "expect": {"text": "new"}})
    model.replies = itertools.repeat("new")
    project.run()
    model.answer = lambda request: chat("wrong" if "edited" in request.text else "right")
    assert cause(project)["verdict"] == "model-drift"

    write(project, model, CASE | {"prompt": "edited again"})
    model.answer = lambda _: chat("wrong")
    triage = cause(project)
    assert (triage["confidence"], "not frozen" in triage["reason"]) == ("low", True)


def test_without_a_baseline_the_old_arm_comes_from_git(project, model):
    write(project, model)
    commit(project)
    project.write("prompt.md", "Be rude.")
    triage = cause(project)
    assert (triage["verdict"], triage["evidence"]["against"]) == ("your-change", "git HEAD")
    assert triage["evidence"]["changes"]["inputs.system"][1:] == ["-Be kind.", "+Be rude."]
    assert git(project, "status --porcelain") == " M prompt.md\n"

    commit(project)
    assert cause(project)["verdict"] == "no-snapshot", "a bad edit that is committed is no drift"
    write(project, model, source="git", gitRef="HEAD~1")
    assert cause(project)["verdict"] == "your-change"
    write(project, model, gitRef="--output=x")
    assert cause(project)["verdict"] == "no-snapshot"


def test_edited_provider_code_is_never_called_drift(project):
    def write_bot(reply, **triage):
        project.write("bot.py", f"def ask(request): return {reply!r} * len(open('n').read())")
        case = {"prompt": "hi", "expect": {"text": "right"}}
        providers = {"p": {"kind": "python", "function": "bot:ask"}}
        project.suite(
            layer("llm", {"a": case}, provider="p", gate=True),
            providers=providers,
            settings={"triage": triage},
        )

    project.write("n", "x")
    write_bot("right")
    project.run("--update-baseline")
    commit(project)
    write_bot("wrong")
    assert cause(project)["verdict"] == "inconclusive"
    write_bot("wrong", source="git")
    assert cause(project)["verdict"] == "your-change"
    project.write("n", "")
    write_bot("right", source="git")
    assert cause(project)["verdict"] == "your-change"
    write_bot("right")
    assert cause(project)["confidence"] == "low"


def test_the_npm_tools_snapshot_is_an_old_arm(project, model):
    inputs = {"system": "Be kind.", "mode": "prompt", "prompt": "hi", "params": {}}
    snapshots = {"llm/a": {"provider": "p", "model": "m", "inputs": inputs}}
    project.write(
        ".heyllm/baseline.json", json.dumps({"version": 1, "scores": {}, "snapshots": snapshots})
    )
    write(project, model)
    project.write("prompt.md", "Be rude.")
    triage = cause(project)
    assert (triage["verdict"], list(triage["evidence"]["changes"])) == (
        "your-change",
        ["inputs.system"],
    )


def test_the_least_and_most_probes_and_the_budget_hold(project, model):
    write(project, model)
    project.run("--update-baseline")
    model.replies = itertools.repeat("wrong")
    for settings, flags, verdict, calls in [
        ({"repeat": 12}, [], "model-drift", 12),
        ({"maxProbes": 2}, [], "inconclusive", 2),
        ({}, ["--max-spend", "45", "--concurrency", "1"], "inconclusive", 2),
    ]:
        write(project, model, **settings)
        project.sh("rm -r .heyllm/local")
        triage = cause(project, *flags)
        assert (triage["verdict"], triage["usage"]["calls"]) == (verdict, calls)
    cached = cause(project, "--changed-only")
    assert cached["usage"]["calls"] == cached["evidence"]["current"]["probes"] >= 3


def test_triage_is_one_more_stage_and_closes_no_broken_stream(project, model):
    write(project, model)
    project.write("prompt.md", "Be rude.")
    line = project.call("heyllm run --triage --print-pipeline").out
    assert (
        line == "heyllm-lint | heyllm-exec | heyllm-judge | heyllm-gate | heyllm-triage | "
        "heyllm-snap record | heyllm-report\n"
    )
    ran = project.sh("heyllm-lint | heyllm-exec | head -n 2 | heyllm-triage")
    assert (ran.code, ran.statuses, ran.of_type("end")) == (2, {"a": "fail"}, [])
