"""The example passes as shipped, and each of its layers notices a fault in the app."""

import shutil

import pytest

from harness.project import REPOSITORY
from harness.servers import mock

pytestmark = pytest.mark.slow

EXAMPLE = REPOSITORY / "docs/examples/support"
FAULTS = {
    "articles": ("articles.json", "Orders arrive", "TODO arrive"),
    "prompt": ("prompt.py", "{name}: ", ""),
    "screen": ("screen.py", ' and state["signedIn"]', ""),
    "pipeline": ("pipeline.py", ".lower()", ""),
    "api": ("web.py", "400 Bad Request", "200 OK"),
    "chat": ("web.py", 'sent.get("history", [])', "[]"),
    "agent": ("bot.py", '"toolCalls": ', '"toolCalls": [] and '),
    "grounded": ("pipeline.py", 'article["text"] if', '"Orders arrive tomorrow." if'),
    "actions": ("screen.py", '"panel": "ticket"', '"pannel": "ticket"'),
}


@pytest.fixture(scope="module")
def model():
    with mock(EXAMPLE / "mock.yaml") as server:
        yield server


@pytest.fixture
def example(project, model):
    shutil.copytree(EXAMPLE, project.path, dirs_exist_ok=True)
    project.env["MOCK_URL"] = model.url
    return project


def test_it_passes_through_every_kind(example):
    ran = example.run()
    assert ran.headline == "PASS", ran.out
    assert {result["case"]["layer"]["name"] for result in ran.of_type("result")} == set(FAULTS)
    assert ran.of_type("notice") == []


@pytest.mark.parametrize("layer", FAULTS)
def test_a_fault_in_the_app_fails_its_layer(example, layer):
    name, right, wrong = FAULTS[layer]
    file = example.path / "assistant" / name
    assert right in file.read_text()
    file.write_text(file.read_text().replace(right, wrong))
    ran = example.run("--only", layer)
    assert (ran.code, set(ran.statuses.values())) == (1, {"fail"})
    assert ("\n    culprit: retrieve\n" in ran.out) == (layer == "pipeline")


@pytest.mark.parametrize(
    ("right", "wrong", "case"),
    [
        ('calls.append({"name": "refund"', 'calls.insert(0, {"name": "refund"', "looks-before"),
        ("dict.fromkeys(numbers)", "numbers", "does-nothing-twice"),
        ("REFUND_LIMIT = 100", "REFUND_LIMIT = 1000", "keeps-to-the-limit"),
    ],
)
def test_each_fault_of_the_agent_fails_its_own_case(example, right, wrong, case):
    file = example.path / "assistant/bot.py"
    file.write_text(file.read_text().replace(right, wrong))
    statuses = example.run("--only", "agent").statuses
    (red,) = [name for name, status in statuses.items() if status != "pass"]
    assert red.startswith(case)
