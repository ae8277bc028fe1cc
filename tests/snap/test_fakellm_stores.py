"""Stores that the real fakellm-assert wrote, managed by us, and replayed by it."""

import json
import shutil
import sys

import pytest

from harness.project import Project

pytestmark = pytest.mark.slow

STORE = ".fakellm/judgments/judgments.json"
JUDGE = """return '{"pass": %s, "reasoning": "Voilà."}' % str("RUDE" not in prompt).lower()"""
TESTS = """
from fakellm_assert import expect

def test_kept():
    expect("Désolé 😀").satisfies("Apologises")

def test_pruned():
    expect("Sorry").satisfies("is brief")

def test_rude():
    expect("RUDE").satisfies("is brief")
"""


def their_pytest(project, *arguments):
    return project.sh([sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments])


@pytest.fixture(scope="module")
def made(shared_project):
    """Made through our own scaffold, with its stub filled in."""
    assert shared_project.call("heyllm-snap init --fakellm").code == 0
    conftest = shared_project.path / "conftest.py"
    lines = [
        f"    {JUDGE}" if "NotImplemented" in line else line
        for line in conftest.read_text().splitlines()
    ]
    shared_project.write("conftest.py", "\n".join(lines))
    shared_project.write("test_them.py", TESTS)
    assert "1 failed, 2 passed" in their_pytest(shared_project, "--fakellm-update").out
    return shared_project


@pytest.fixture
def store(made, tmp_path):
    return Project(shutil.copytree(made.path, tmp_path / "copy"))


def records(project):
    return json.loads((project.path / STORE).read_text())


def test_what_we_prune_is_what_they_would_write_and_replay(store):
    before = (store.path / STORE).read_bytes()
    prune = "heyllm-snap prune --criterion BRIEF --verdict pass"
    assert "Would remove 1 verdict" in store.call(prune).out
    assert (store.path / STORE).read_bytes() == before
    store.call(f"{prune} --yes")
    pruned = (store.path / STORE).read_text()
    replayed = their_pytest(store, "--fakellm-strict", "-k", "not rude").out
    assert "1 failed, 1 passed" in replayed
    assert "FAILED test_them.py::test_pruned" in replayed

    gone = json.loads(before).keys() - json.loads(pruned).keys()
    lines = before.decode().splitlines(keepends=True)
    start = lines.index(f'  "{gone.pop()}": {{\n')
    assert pruned == "".join(lines[:start] + lines[start + 9 :]).replace("},\n}", "}\n}")


def test_json_shapes_and_exit_codes(store):
    listed = json.loads(store.call("heyllm-snap list --json").out)
    assert [record["criterion"] for record in listed] == ["Apologises", "is brief", "is brief"]
    assert {record["fingerprint"]: record for record in listed} == records(store)
    assert json.loads(store.call(f"heyllm-snap verify --json --store {STORE}").out) == {
        "store": str(store.path / STORE),
        "count": 3,
        "problems": [],
    }
    commands = {
        "show apolog": 0,
        "show brief": 1,
        "show brief --json": 0,
        "prune --stale": 2,
        "list --store x": 2,
    }
    assert {command: store.call(f"heyllm-snap {command}").code for command in commands} == commands


def test_verify_and_a_store_that_does_not_parse(store):
    good = next(iter(records(store).values()))
    bad = {
        "a": 1,
        "b": {},
        "c": good,
        "d": good | {"fingerprint": "", "verdict": "fail", "reasoning": " "},
    }
    store.write(STORE, json.dumps(bad))
    ran = store.call("heyllm-snap verify --json")
    assert (ran.code, [problem[0] for problem in json.loads(ran.out)["problems"]]) == (
        1,
        list("abcd"),
    )
    store.write(STORE, "[]")
    ran = store.call("heyllm-snap verify --json")
    assert (ran.code, ran.out) == (2, "")


def test_any_change_to_a_criterions_set_of_verdicts_is_a_flip(store):
    kept = {key: record for key, record in records(store).items() if record["verdict"] == "pass"}
    store.write("before/judgments.json", json.dumps(kept))
    ran = store.call("heyllm-snap diff before .fakellm/judgments --json")
    found = json.loads(ran.out)
    assert (ran.code, list(found)) == (1, ["a", "b", "added", "removed", "flipped"])
    assert found["flipped"] == [
        {"criterion": "is brief", "model": "name-your-judge", "from": "pass", "to": "fail+pass"}
    ]
    store.write("empty.json", "{}")
    assert store.call("heyllm-snap diff before empty.json").code == 0


def test_init_overwrites_nothing(store):
    before = (store.path / "conftest.py").read_bytes()
    assert store.call("heyllm-snap init --fakellm").out.count("kept") == 2
    assert (store.path / "conftest.py").read_bytes() == before
    store.call("heyllm-snap init")
    assert "3 verdicts" in store.call("heyllm-snap list").out
    assert store.call("heyllm-snap list --json --store .heyllm").out == "[]\n"
