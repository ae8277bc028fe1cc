"""`setup` and `teardown` run around each attempt."""

import json

from harness.project import layer
from harness.servers import chat, echo


def note(word):
    return f"echo {word} >> log"


def log_of(project):
    return (project.path / "log").read_text().split()


def test_those_of_the_layer_the_file_and_the_case_are_nested(project):
    def around(name):
        return {"setup": note(f"+{name}"), "teardown": note(f"-{name}")}

    case = {"name": "a", "command": "echo run >> ../log", **around("case")}
    project.write("tests/a.yaml", json.dumps({"cases": [case], **around("file")}))
    project.suite({"name": "l", "kind": "exec", "include": "tests/a.yaml", **around("layer")})
    assert project.run().statuses == {"a": "pass"}
    assert log_of(project) == ["+layer", "+file", "+case", "run", "-case", "-file", "-layer"]


def test_a_failed_setup_is_unverified_and_is_torn_down(project):
    case = {"command": note("run"), "setup": "echo no database >&2; exit 3"}
    project.suite(layer("exec", {"a": case}, teardown=note("down")))
    ran = project.run()
    assert (ran.statuses, log_of(project)) == ({"a": "unverified"}, ["down"])
    assert "setup: the command exited with 3: no database" in ran.says("a")


def test_a_failed_teardown_is_a_warning(project):
    project.suite(layer("exec", {"a": {"command": "true", "teardown": "exit 4"}}))
    ran = project.run()
    assert ran.statuses == {"a": "pass"}
    assert "its teardown exited with 4" in ran.says("a")


def test_each_attempt_gets_them_alone_and_a_cell_stays_text(project, serve):
    project.write("rows.csv", "word\n$(exit)\nb\n")
    case = {
        "dataset": "rows.csv",
        "prompt": "{{word}}",
        "repeat": 2,
        "expect": {"text": "{{word}}"},
    }
    cases = layer(
        "llm", {"a": case | {"setup": note("{{word}}")}}, teardown=note("."), provider="m"
    )
    project.suite(cases, providers={"m": serve(echo).provider()})
    assert set(project.run().statuses.values()) == {"pass"}
    assert log_of(project) == ["$(exit)", ".", "$(exit)", ".", "b", ".", "b", "."]
    assert project.run("--changed-only").out.endswith("PASS: 2 cached\n")
    assert len(log_of(project)) == 8


def test_probes_get_them_even_where_the_baseline_had_none(project, serve):
    server = serve(lambda request: chat("no" if "rude" in request.text else "yes"))

    def write(system, **keys):
        case = {"system": system, "prompt": "Hi", "expect": {"text": "yes"}}
        project.suite(
            layer("llm", {"a": case}, provider="m", **keys), providers={"m": server.provider()}
        )

    write("Be kind.")
    project.run("--update-baseline")
    write("Be rude.", setup=note("up"))
    server.requests.clear()
    assert project.run(command="triage").results["a"]["triage"]["verdict"] == "your-change"
    assert len(log_of(project)) == len(server.requests) > 2
