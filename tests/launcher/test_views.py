import json

from harness.project import layer

CASES = {
    "steady": {"command": "echo >> ran", "description": "Always fine.", "tags": ["smoke"]},
    "fickle": {"command": "test -e ok"},
}


def test_list_runs_nothing(project):
    project.suite(layer("exec", CASES, "unit"))
    assert project.call("heyllm list").out.splitlines() == [
        "unit (exec, gated, 2 cases)",
        "  steady  [smoke]",
        "      Always fine.",
        "  fickle",
        "2 cases, 1 with no description",
    ]
    listed = json.loads(project.call("heyllm ls --json --tags smoke").out)
    assert ([case["id"] for case in listed["layers"][0]["cases"]], listed["undescribed"]) == (
        ["unit/steady"],
        0,
    )
    assert not (project.path / "ran").exists()


def test_pipelines_shows_last_results_and_flips_and_can_watch(project):
    project.suite(
        layer("exec", CASES, "unit"), layer("exec", {"later": {"command": "true"}}, "next")
    )
    with project.start(["heyllm", "pipelines", "--json", "--watch"]) as watcher:
        assert json.loads(watcher.stdout.readline())["layers"][0]["status"] == "not run"
        project.write("ok", "")
        project.run()
        assert json.loads(watcher.stdout.readline())["layers"][0]["status"] == "pass"
        watcher.terminate()
    (project.path / "ok").unlink()
    project.run()
    unit, later = json.loads(project.call("heyllm status --json").out)["layers"]
    assert (unit["status"], unit["failures"], unit["flipping"], later["status"]) == (
        "fail",
        ["fickle"],
        ["fickle"],
        "halted",
    )
    shown = project.call("heyllm pipelines -v --only unit").out
    assert ("flipped between runs: fickle (1)" in shown, "+x" in shown, "next" in shown) == (
        True,
        True,
        False,
    )
    assert (project.path / "ran").read_text() == "\n\n"
