"""The user's own code is replayed only while no file of the project has changed."""

import json
import sys

import pytest

from harness.project import layer
from harness.repos import commit

READS = "def ask(request):\n    return open('prompt.txt').read()\n"
PROVIDERS = {
    "function": {"kind": "python", "function": "bot:ask"},
    "module": {"kind": "command", "command": sys.executable, "args": ["-m", "main"]},
}
CASE = {"prompt": "hi", "expect": {"text": "right"}}


def write(project, provider, cases=None):
    project.write("bot.py", READS)
    project.write("main.py", "import bot\nprint(bot.ask(None))")
    project.suite(layer("llm", cases or {"a": CASE}, provider="p"), providers={"p": provider})


def replayed(project):
    result = project.run("--changed-only", "--report=html", "--report-file=r.html").results["a"]
    return result["status"], result["cached"]


@pytest.mark.parametrize("has_git", [True, False])
@pytest.mark.parametrize("name", PROVIDERS)
def test_an_edit_to_any_file_means_a_call(project, name, has_git):
    project.write("prompt.txt", "right")
    write(project, PROVIDERS[name])
    if has_git:
        commit(project)
        project.write(".gitignore", "*.log\n")
    assert replayed(project) == ("pass", False)
    write(project, PROVIDERS[name], {"a": CASE, "b": CASE})
    if has_git:
        project.write("app.log", "noise")
    assert replayed(project) == ("pass", True), "the suite, reports and ignored files do not count"
    project.write("prompt.txt", "wrong")
    assert replayed(project) == ("fail", False)


def test_watch_narrows_the_files(project):
    project.write("prompt.txt", "right")
    write(project, PROVIDERS["function"] | {"watch": ["*.txt"]})
    replayed(project)
    project.write("other.py", "x = 1")
    assert replayed(project) == ("pass", True)
    project.write("prompt.txt", "wrong")
    assert replayed(project) == ("fail", False)
    project.write("bot.py", "def ask(request): return 'right'")
    assert replayed(project) == ("pass", False), "its own module always counts"
    write(project, PROVIDERS["function"] | {"watch": "promts/**"})
    assert "matches no file" in project.call("heyllm validate").err


def test_an_edited_judge_is_asked_again(project):
    def judged_by(verdict):
        project.write("verdict.json", json.dumps({"scores": {"fine": verdict}}))
        return project.run("--changed-only").statuses["a"]

    case = {"output": "Hi.", "rubric": [{"id": "fine", "question": "Fine?", "ask": "binary"}]}
    judge = {"kind": "command", "command": "cat", "args": ["verdict.json"]}
    project.suite(layer("judge", {"a": case}, judge="j"), providers={"j": judge})
    assert (judged_by(True), judged_by(False)) == ("pass", "fail")


def test_the_app_beside_a_suites_folder_counts(project):
    provider = {"kind": "command", "command": "sh", "args": ["-c", "cat ../app/reply"]}
    suite = {"providers": {"p": provider}, "layers": [layer("llm", {"a": CASE}, provider="p")]}
    project.write("evals/heyllm.yaml", json.dumps(suite))
    project.write("app/reply", "right")
    commit(project)
    flags = ("--config", "evals/heyllm.yaml", "--changed-only")
    assert [project.run(*flags).results["a"]["cached"] for _ in range(2)] == [False, True]
    project.write("app/reply", "wrong")
    assert project.run(*flags).statuses == {"a": "fail"}


def test_a_log_of_the_run_is_no_change_and_an_unrelated_file_rewrites_no_baseline(project):
    project.write("prompt.txt", "right")
    write(project, PROVIDERS["function"])
    project.write("run.log", project.run("--update-baseline").out)
    assert replayed(project) == ("pass", True)
    project.write("notes.md", "Unrelated.")
    assert "0 baselines written" in project.run("--update-baseline").out
