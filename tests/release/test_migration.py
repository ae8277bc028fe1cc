"""`heyllm record` moves what a release stored into today's files, and no verdict changes."""

import json
import shutil
from pathlib import Path

import pytest

from harness.recorded import record_files, record_of, record_text
from harness.releases import environment_of
from harness.repos import commit, git
from harness.servers import mock

HERE = Path(__file__).parent
STORES = sorted(HERE.glob("*/*state"))
FROZEN = ["--calls", "frozen"], ["--judgments", "frozen"]

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server():
    with mock(HERE / "project/mock.yaml") as running:
        yield running


@pytest.fixture(params=STORES, ids=lambda path: f"{path.parent.name} {path.name}")
def store(request):
    return request.param


@pytest.fixture
def project(project, store, server):
    sources = "tapped" if store.name == "tapped-state" else "project"
    shutil.copytree(HERE / sources, project.path, dirs_exist_ok=True)
    shutil.copytree(store, project.path / ".heyllm")
    project.env = environment_of(store.parent, server)
    commit(project)
    return project


def verdicts(project, store):
    """Unchanged, on what is frozen, and after an edit to the prompt."""
    found = []
    for edit, flags in (("", []), ("", FROZEN[store.name == "state"]), ("Say Lyon.", [])):
        shutil.rmtree(project.path / ".heyllm/local", ignore_errors=True)
        project.write("prompt.md", (project.path / "prompt.md").read_text() + edit)
        ran = project.run(*flags, command="triage")
        for name, result in sorted(ran.results.items()):
            cause = [result.get("triage", {}).get(key) for key in ("verdict", "confidence")]
            found.append((ran.code, name, result["status"], result.get("excused"), *cause))
    git(project, "checkout prompt.md")
    return found


def contents(project):
    record = record_of(project)
    kinds = ("case", "calls", "judgments")
    return {(kind, i): record.versions(kind, i) for kind in kinds for i in record.ids(kind)}


def test_it_asks_no_model_loses_nothing_and_changes_no_verdict(project, store, server):
    before, held = verdicts(project, store), contents(project)
    assert any(verdict[-2] == "your-change" for verdict in before)
    calls = server.call("/_mock/stats")["calls"]
    ran = project.call("heyllm record")
    assert (ran.code, server.call("/_mock/stats")["calls"]) == (0, calls)
    assert {path.name for path in (project.path / ".heyllm").iterdir()} <= {
        "record",
        "media",
        "local",
    }
    assert (contents(project), project.call("heyllm-snap verify").code) == (held, 0)
    assert project.call("heyllm-snap diff HEAD .").out == "The records say the same\n"
    commit(project)
    assert verdicts(project, store) == before


def test_two_branches_that_both_migrate_merge(project):
    for name in ("one", "two"):
        git(project, f"checkout -b {name} main")
        project.call("heyllm record")
        project.write(name, "")
        commit(project)
    git(project, "merge --no-edit one")
    assert len(record_files(project)) == 1


def test_a_kill_amid_the_deletions_loses_nothing(project, store):
    held = contents(project)
    project.call("heyllm record")
    shutil.copytree(store / "baselines", project.path / ".heyllm/baselines")
    assert contents(project) == held
    project.call("heyllm record")
    assert (contents(project), (project.path / ".heyllm/baselines").exists()) == (held, False)


@pytest.mark.parametrize("store", [HERE / "095e7ac/tapped-state"])
def test_personal_data_in_its_requests_is_masked(project):
    for path in project.path.glob(".heyllm/*/agent/looks-up*"):
        path.write_text(path.read_text().replace('"shipped"', '"buyer@mailbox.test"'))
    commit(project)
    assert project.call("heyllm record").code == 0
    assert project.call("heyllm-snap diff HEAD .").out == "The records say the same\n"
    assert "masked1@redacted.invalid" in record_text(project)
    assert "mailbox" not in record_text(project)


@pytest.mark.parametrize("store", [HERE / "095e7ac/tapped-state"])
@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text.replace("\n", "\n<<<<<<< HEAD\n", 1), ":2: a merge-conflict marker"),
        (lambda text: text.replace('"inputs"', '"in"'), "no valid 'inputs'"),
        (
            lambda text: json.dumps(json.loads(text) | {"usual": {"passes": 4, "attempts": 3}}),
            "its `usual`",
        ),
    ],
)
def test_a_damaged_file_is_named_and_nothing_is_moved(project, damage, words):
    (file,) = project.path.glob(".heyllm/baselines/agent/streamed-*")
    file.write_text(damage(file.read_text()))
    for command in ("heyllm run", "heyllm record", "heyllm-snap verify"):
        ran = project.sh(command)
        assert (ran.code, words in ran.err, file.name in ran.err) == (2, True, True)
    assert len(git(project, "status --short").splitlines()) == 1
