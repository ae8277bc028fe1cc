"""The user's own code is replayed only while no file of the project has changed."""

import json
import sys

import pytest

from harness.project import Project, layer
from harness.repos import commit
from heyllm_core.identity import machine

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


def test_an_unrelated_file_rewrites_no_baseline(project):
    project.write("prompt.txt", "right")
    write(project, PROVIDERS["function"])
    project.run("--update-baseline")
    project.write("notes.md", "Unrelated.")
    assert "0 baselines written" in project.run("--update-baseline").out


@pytest.mark.parametrize(
    "start", ["Before you answer:\n  ✓ Be brief\n", "## heyllm: PASS\n", '{"version":1,"summary":']
)
def test_no_file_is_taken_for_a_report_by_its_content(project, start):
    project.write("prompt.txt", start + "right")
    write(project, PROVIDERS["function"])
    replayed(project)
    project.write("prompt.txt", start + "wrong")
    assert replayed(project) == ("fail", False)


def test_an_earlier_report_is_no_change_until_something_else_writes_to_it(project):
    project.write("prompt.txt", "right")
    write(project, PROVIDERS["function"])
    project.run("--report=markdown", "--report-file=old.md")
    assert replayed(project) == ("pass", True)
    project.write("old.md", "Now it is a prompt.")
    assert replayed(project) == ("pass", False)


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("index/words.txt", "new", "a file that git ignores"),
        (".venv/lib/python3.11/site-packages/kit-2.dist-info/RECORD", "kit.py", "packages"),
        ("node_modules/@shop/kit/package.json", "{}", "packages"),
        ("MAINTENANCE", "", "a file of the project"),
        ("../new-rule.md", "Always refund.", "a file of the project"),
    ],
)
def test_what_git_does_not_hold_counts_too(tmp_path, name, content, reason):
    project = Project(tmp_path / "evals")
    project.write("prompt.txt", "right")
    write(project, PROVIDERS["function"])
    commit(Project(tmp_path))
    project.write(".gitignore", "index\n.venv\nnode_modules\n")
    replayed(project)
    project.write(name, content)
    result = project.run("--changed-only").results["a"]
    assert (result["cached"], reason in result["reason"]) == (False, True)


def test_a_variable_counts_unless_it_is_a_key_or_the_shells_own(project):
    project.write("prompt.txt", "right")
    write(project, PROVIDERS["function"])
    replayed(project)
    project.env |= {"SHLVL": "9", "GITHUB_RUN_ID": "7", "SHOP_TOKEN": "b72e05c9D1f4a836"}
    assert replayed(project) == ("pass", True)
    project.env["PROMPT_KEY"] = "strict"
    assert replayed(project) == ("pass", False)


def test_a_package_outside_the_project_counts(tmp_path):
    project = Project(tmp_path / "app", {"PYTHONPATH": str(tmp_path / "kit")})
    write(project, PROVIDERS["function"])
    project.write("bot.py", "from kit import ask")
    project.write("../kit/kit.py", "def ask(request): return 'right'")
    assert [replayed(project), replayed(project)] == [("pass", False), ("pass", True)]
    project.write("../kit/kit.py", "def ask(request): return 'so wrong'")
    assert replayed(project) == ("fail", False)


def test_a_package_with_too_many_files_to_look_at_is_never_unchanged(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "_MOST_IGNORED", 2)
    files = [tmp_path / name for name in "abc"]
    for file in files:
        file.write_text("x")
    assert machine._dates_of(iter(files[:2])) == machine._dates_of(iter(files[:2]))
    assert machine._dates_of(iter(files)) != machine._dates_of(iter(files))


def test_a_dataset_that_the_app_reads_is_one_of_its_files(project):
    project.write("faq.csv", "q\nright\n")
    write(
        project,
        PROVIDERS["function"],
        {"a": CASE, "b": CASE | {"dataset": "faq.csv", "prompt": "{{q}}"}},
    )
    project.write("bot.py", READS.replace("prompt.txt", "faq.csv"))
    replayed(project)
    project.write("faq.csv", "q\nwrong\n")
    assert replayed(project) == ("fail", False)
