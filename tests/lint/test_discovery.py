import json

import pytest

from harness.servers import echo

OK = "kind: exec\ncases: [{name: ok, command: 'true', description: It works.}]"


def test_files_are_found_by_name_and_run_cheapest_kind_first(project, serve):
    asks = {
        "kind": "llm",
        "provider": "p",
        "cases": [{"name": "asks", "prompt": "{{WORD}}", "expect": {"text": "hi"}}],
    }
    own = asks | {"env": ["WORD"], "provider": "own", "providers": {"own": serve(echo).provider()}}
    project.write("heyllm.yaml", json.dumps({"providers": {"p": serve(echo).provider()}}))
    project.write("evals/.env", "WORD=hi")
    project.write("evals/a_test.json", json.dumps(asks | {"env": ["WORD"]}))
    project.write("evals/b-test.yaml", json.dumps(own))
    project.write("evals/deep/z_test.yml", OK)
    for skipped in (
        ".hidden/a_test.yaml",
        "node_modules/a_test.yaml",
        "env/a_test.yaml",
        "contest.yaml",
    ):
        project.write(f"evals/{skipped}", "not a test")
    project.write("evals/env/pyvenv.cfg", "")
    ran = project.run("evals", "-v", command="test")
    assert [result["id"] for result in ran.of_type("result")] == [
        "evals/deep/z_test/ok",
        "evals/a_test/asks",
        "evals/b-test/asks",
    ]
    assert (ran.headline, "It works." in ran.out) == ("PASS", True)

    project.write("evals/deep/y_test.yml", OK.replace("true", "false"))
    ran = project.run(command="test")
    assert [result["status"] for result in ran.of_type("result")] == [
        "fail",
        "pass",
        "halted",
        "halted",
    ]
    assert ran.code == 1


@pytest.mark.parametrize(
    ("files", "targets", "words"),
    [
        ({}, ["."], "no test file under ."),
        ({"a_test.yaml": OK}, [".", "gone"], "gone: no such file"),
        ({"a_test.yaml": OK, "b_test.json": "[1]"}, ["."], "b_test.json:1:1: a test file must be"),
        ({"a_test.yaml": OK, "b_test.yaml": "cases: ["}, ["."], "b_test.yaml:"),
        ({"a_test.yaml": "cases: []"}, ["."], "kind: is missing"),
        ({"a_test.yaml": OK + "\ngaet: true"}, ["."], "did you mean 'gate'?"),
        ({"a_test.yaml": "kind: exec\ncases: []"}, ["."], "verify nothing"),
    ],
    ids=range(7),
)
def test_nothing_is_passed_over_in_silence(project, files, targets, words):
    for name, text in files.items():
        project.write(name, text)
    ran = project.call(["heyllm-lint", *targets])
    assert (ran.code, ran.of_type("case")) == (2, [])
    assert words in ran.err


def test_files_that_differ_only_in_extension_get_ids_of_their_own(project):
    for name in ("a_test.yaml", "a_test.yml"):
        project.write(name, OK)
    assert [case["id"] for case in project.call("heyllm-lint .").of_type("case")] == [
        "a_test.yaml/ok",
        "a_test.yml/ok",
    ]


def test_the_cases_of_test_files_are_not_stale(project, serve):
    cases = [{"name": "a", "prompt": "hi", "expect": {"text": "hi"}}]
    project.write(
        "a_test.json",
        json.dumps(
            {
                "kind": "llm",
                "provider": "p",
                "providers": {"p": serve(echo).provider()},
                "cases": cases,
            }
        ),
    )
    assert "1 baseline written" in project.call("heyllm test --update-baseline").out
    assert (
        project.call("heyllm-snap prune --stale").out
        == "Would remove 0 verdicts (0 pass, 0 fail); add --yes\n"
    )
