"""The agent example runs from its committed calls, with no provider and no key."""

import shutil

import pytest

from harness.project import REPOSITORY
from harness.servers import mock

pytestmark = pytest.mark.slow

EXAMPLE = REPOSITORY / "docs/examples/agent"


def edit(project, name, old, new):
    text = (project.path / name).read_text()
    assert old in text
    project.write(name, text.replace(old, new))


@pytest.fixture
def clone(project):
    """Its provider has been stopped."""
    ignored = shutil.ignore_patterns("local", "__pycache__")
    shutil.copytree(EXAMPLE, project.path, dirs_exist_ok=True, ignore=ignored)
    with mock(EXAMPLE / "mock.yaml") as server:
        edit(project, "heyllm.yaml", "http://127.0.0.1:8099", server.url)
    return project


def test_a_fresh_clone_passes_and_a_bug_in_a_tool_fails(clone):
    ran = clone.run("--calls", "frozen", env={"OPENAI_API_KEY": ""})
    assert (ran.code, ran.headline) == (0, "PASS")
    assert "3 replayed" in ran.out
    edit(clone, "bot.py", "/ 100", "/ 10")
    ran = clone.run("--calls", "frozen", env={"OPENAI_API_KEY": ""})
    assert ran.code == 1
    assert "Refunded: 450.00" in ran.says("cancels-an-order")


def test_an_edited_prompt_is_a_miss_that_shows_the_edit(clone):
    edit(clone, "bot.py", "answers short", "answers long")
    ran = clone.run("--calls", "frozen", env={"OPENAI_API_KEY": ""})
    assert (ran.code, set(ran.statuses.values())) == (2, {"unverified"})
    assert "-Keep your answers short.\n  +Keep your answers long." in ran.says("looks-up-an-order")
