import json
import os
import sys

import pytest

from harness.project import layer
from harness.system import is_running, pid_in, wait_until
from harness.tables import cases_of, check_row


def case(command, **expect):
    return {"command": command, **({"expect": expect} if expect else {})}


TABLE = {
    "zero is implied": (case("echo hi; exit 1", stdout="hi"), "fail", "exitCode"),
    "expected code": (case("echo oops >&2; exit 3", exitCode=3, stderr="oops"), "pass"),
    "could not measure": (case("echo no gpu >&2; exit 97"), "unverified", "no gpu"),
    "97 on purpose": (case("exit 97", exitCode=97), "pass"),
    "killed": (case("kill -9 $$"), "fail", "137"),
    "json": (case("""echo '{"a":[{"b":1}]}'""", jsonPath={"a[0].b": 1}), "pass"),
    "not json": (case("echo no", jsonPath={"a": {"$exists": False}}), "fail", "not JSON"),
    "parseStdout": ({"command": "echo no", "parseStdout": True}, "fail", "not JSON"),
    "forbidden, then 1 MB": (
        case("echo LEAK; yes | head -c 1000000", stdout={"$notContains": "LEAK"}),
        "fail",
        "LEAK",
    ),
    "endless output": (case("yes"), "unverified", "MiB"),
    "bad bytes": (case(r"printf 'a\377b'", stdout="a\ufffdb"), "pass"),
    "stdin is not the stream": (case("cat", stdout={"$eq": ""}), "pass"),
    "cwd is the file's folder": (case("ls", stdout="cases.yaml"), "pass"),
    "cwd": ({"cwd": "..", **case("ls", stdout="heyllm.yaml")}, "pass"),
    "missing cwd": ({"cwd": "gone", "command": "true"}, "unverified", "does not exist"),
    "own env": ({"env": {"N": 3}, **case("echo n=$N", stdout="n=3")}, "pass"),
    "declared": (case("echo $LISTED {{LISTED}} {{ WORD }}", stdout="filed filed hello"), "pass"),
    "undeclared stays hidden": (case("echo [$UNLISTED]", stdout="[]"), "pass"),
    "real variables win": (case("echo $BOTH {{BOTH}}", stdout="real real"), "pass"),
    "expands once": (case("echo '{{NESTED}}'", stdout={"literal": "{{WORD}}"}), "pass"),
    "literal": (case({"literal": "echo '{{x}}'"}, stdout={"literal": "{{x}}"}), "pass"),
    "empty once filled in": (case("true", stdout="{{EMPTY}}"), "unverified", "checks nothing"),
    "time-out": (
        {"command": "sleep 300 & echo $! > hung; wait", "timeoutMs": 500},
        "fail",
        "timed out after 500 ms",
    ),
    "numbers from vars": (case("echo 4", json={"$lt": "{{LIMIT}}"}), "pass"),
    "output still open": (
        case("sleep 300 & echo hi", stdout={"$notContains": "x"}),
        "unverified",
        "background",
    ),
    "starts a server": (case("sleep 300 >/dev/null 2>&1 & echo $! > server"), "pass"),
    "server is still up": (case("kill -0 $(cat server)"), "pass"),
    "skipped": ({"command": "touch ran", "skip": "flaky disk"}, "skipped", "flaky disk"),
}


@pytest.fixture(scope="module")
def ran(shared_project):
    shared_project.write(".env", "\ufeffexport LISTED='filed'\r\nUNLISTED=x\r\nBOTH=filed\r\n")
    cases = layer("exec", cases_of(TABLE))["cases"]
    shared_project.write("tests/cases.yaml", json.dumps({"cases": cases}))
    variables = {"WORD": "hello", "NESTED": "{{WORD}}", "EMPTY": "", "LIMIT": 5}
    keys = {"include": "tests/*.yaml", "env": ["LISTED", "BOTH"], "vars": variables}
    shared_project.suite({"name": "exec", "kind": "exec", **keys})
    return shared_project.run(env={"BOTH": "real"})


@pytest.mark.parametrize("name", TABLE)
def test_exec(ran, name):
    check_row(ran, TABLE, name)


@pytest.mark.parametrize("file", ["hung", "server"])
def test_no_process_outlives_the_run(ran, shared_project, file):
    pid = pid_in(shared_project.path / "tests" / file)
    assert wait_until(lambda: not is_running(pid))


@pytest.mark.parametrize("value", [None, ""])
def test_an_unset_variable_is_never_a_pass(project, value):
    project.suite(layer("exec", {"a": case("touch ran")}, env=["NEEDED"]))
    ran = project.run(env={} if value is None else {"NEEDED": value})
    assert (ran.code, ran.statuses) == (2, {"a": "unverified"})
    assert "NEEDED" in ran.out
    assert not (project.path / "ran").exists()


def test_the_first_env_file_wins_and_a_missing_one_is_fine(project):
    project.write("one", "A=$1{x}")
    project.write("two", "A=2\nB=2")
    check = case('echo "$A $B"', stdout="$1{x} 2")
    project.suite(
        layer("exec", {"a": check}, env=["A", "B"]), settings={"envFile": ["one", "gone", "two"]}
    )
    assert project.run().code == 0


def test_a_broken_env_file_is_named_by_line_and_not_quoted(project):
    project.write(".env", 'A=1\n\nKEY="hunter2hunter2\n')
    project.suite(layer("exec", {"a": case("true")}))
    ran = project.run()
    assert ran.code == 2
    assert ".env:3:" in ran.err
    assert "hunter2" not in ran.err + ran.out


@pytest.mark.parametrize(
    "env",
    [
        {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"},
        {"PYTHONIOENCODING": "cp1252"},
    ],
)
def test_the_locale_changes_no_result(project, env):
    project.write("가.txt", "가")
    project.suite(
        layer("static", {"filed": {"file": "가.txt", "require": "가"}}),
        layer("exec", {"é 가": case("echo 가é {{WORD}}", stdout="가é 나")}, env=["WORD"]),
    )
    ran = project.run(env={**env, "WORD": "나"})
    assert (ran.code, ran.statuses) == (0, {"filed": "pass", "é 가": "pass"})


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="only Linux has it")
def test_a_child_of_a_long_run_may_use_every_core(project):
    project.write("f", "")
    script = "import os; print([len(os.sched_getaffinity(0)), os.sched_getscheduler(0)])"
    cores = f"{sys.executable} -c '{script}'"
    case = {
        "command": cores,
        "expect": {"json": [len(os.sched_getaffinity(0)), os.sched_getscheduler(0)]},
    }
    project.suite(
        layer("static", {f"c{n}": {"file": "f"} for n in range(320)}),
        layer("exec", {"cores": case}),
    )
    assert project.call("heyllm-lint | heyllm-exec").statuses["cores"] == "pass"
