"""The calls, misses and media that a release stored still serve a tapped app."""

import shutil
from pathlib import Path

import pytest

from harness.releases import environment_of, restore_store
from harness.servers import mock

HERE = Path(__file__).parent
STATUSES = {"streamed": "pass", "looks-up": "pass", "never-passed": "fail", "picture": "pass"}

pytestmark = pytest.mark.slow


@pytest.fixture(params=sorted(HERE.glob("*/tapped-state")), ids=lambda path: path.parent.name)
def release(request):
    return request.param.parent


@pytest.fixture
def server():
    with mock(HERE / "project/mock.yaml") as running:
        yield running


@pytest.fixture
def project(project, release, server):
    shutil.copytree(HERE / "tapped", project.path, dirs_exist_ok=True)
    shutil.copytree(release / "tapped-state", project.path / ".heyllm")
    project.env = environment_of(release, server)
    return project


def edit(project, name, old, new):
    project.write(name, (project.path / name).read_text().replace(old, new))


def test_its_frozen_calls_replay(project, server):
    assert project.run("--calls", "frozen").statuses == STATUSES
    assert server.call("/_mock/stats")["calls"] == 0
    assert project.call("heyllm-snap verify").code == 0


def test_its_cached_calls_replay(project, release, server):
    restore_store(project, release / "tapped-store.sql")
    # Without --strict, the gate would ask its red again.
    assert project.run("--changed-only", "--strict").statuses == STATUSES
    assert server.call("/_mock/stats")["calls"] == 0


def test_its_stream_gives_a_report(project, release):
    stream = (release / "tapped.jsonl").read_text()
    assert project.call("heyllm-report --report html --report-file out.html", stream).code == 0
    assert "find_order" in (project.path / "out.html").read_text()


def test_its_baselines_blame_an_edited_prompt(project):
    edit(project, "prompt.md", "briefly.", "briefly. Say Lyon.")
    triage = project.run("--id", "streamed", command="triage").results["streamed"]["triage"]
    assert triage["verdict"] == "your-change"
    assert triage["evidence"]["step"] == {"call": 1, "part": "system"}


def test_its_streamed_replies_are_played_to_todays_app(project):
    edit(project, "agent.py", "result])[0]", "result])[0][:5]")
    triage = project.run("--id", "looks-up", command="triage").results["looks-up"]["triage"]
    assert (triage["verdict"], triage["usage"]["calls"]) == ("your-change", 0)
