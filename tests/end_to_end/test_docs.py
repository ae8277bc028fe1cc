"""The manual is true: its help is current, its YAML is valid, and its links lead somewhere."""

import json
import re
import sys

import pytest

from harness.project import REPOSITORY
from harness.servers import mock
from heyllm_core.suite import yaml12

PAGES = [*sorted(REPOSITORY.glob("*.md")), *sorted((REPOSITORY / "docs").rglob("*.md"))]
EXAMPLES = {
    f"{page.name}-{number}": text
    for page in PAGES
    if page.name != "recipes.md"  # test_recipes.py runs those
    for number, text in enumerate(re.findall(r"(?ms)^```yaml\n(.*?)^```", page.read_text("utf-8")))
}
PROVIDER = {"kind": "anthropic", "model": "m", "baseUrl": "http://127.0.0.1:1"}
PROVIDERS = {"bot": PROVIDER, "grader": PROVIDER, "small": PROVIDER}
NEEDS = {
    "llm": {"provider": "bot", "judge": "bot"},
    "judge": {"subject": "bot", "judge": "bot"},
    "conversation": {"judge": "bot"},
}
STAND_IN = {"name": "x", "kind": "exec", "cases": [{"name": "x", "command": "true"}]}


def test_command_help_is_current(project):
    generated = project.sh([sys.executable, REPOSITORY / "scripts/command_help.py"]).out
    assert generated == (REPOSITORY / "docs/commands.md").read_text("utf-8"), "run `just docs`"


@pytest.mark.parametrize("name", EXAMPLES)
def test_yaml_examples_are_valid(project, name):
    """An example is a mock script, a case file, or a config with parts left out."""
    text = EXAMPLES[name]
    (example,) = yaml12.load(text.encode()).documents
    if "cases" in example and "providers" in example:
        project.write("example_test.yaml", text)
        assert project.call("heyllm validate .").code == 0
        return
    if "rules" in example:
        with mock(project.write("mock.yaml", text)) as server:
            assert server.call("/_mock/stats")["calls"] == 0
        return
    for path in re.findall(r'(?:file:|\$check: ")([\w./-]+)', text):
        project.write(path, "")
    for path in re.findall(r"dataset: ([\w./-]+)", text):
        columns = sorted(set(re.findall(r"\{\{([a-z]+)", text)))
        project.write(path, f"{','.join(columns)}\n{','.join('1' for _ in columns)}\n")
    if "cases" in example:
        project.write("cases.yaml", text)
        keys = {"include": "cases.yaml", "env": ["BASE_URL"], **NEEDS.get(example["kind"], {})}
        example = {"layers": [{"name": "x", "kind": example["kind"], **keys}]}
    else:
        for pattern in re.findall(r"include: *\[?\"?([\w./*-]+)", text):
            project.write(pattern.replace("*", "x"), "cases: []")
    layers = [*example.get("layers", []), STAND_IN | {"name": "stand-in"}]
    project.write("heyllm.yaml", json.dumps({"providers": PROVIDERS, **example, "layers": layers}))
    ran = project.call("heyllm validate")
    assert ran.code == 0, ran.err


@pytest.mark.parametrize(
    "config", sorted(REPOSITORY.glob("docs/examples/**/heyllm.yaml")), ids=lambda p: p.parent.name
)
def test_example_projects_are_valid(project, config):
    ran = project.call(["heyllm", "validate", "--config", config])
    assert (ran.code, ran.err) == (0, "")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", file.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
