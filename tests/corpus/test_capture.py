"""`heyllm init` and `heyllm capture`."""

import re

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.project import layer
from harness.servers import echo
from heyllm_core.suite import spelling, yaml12
from heyllm_corpus import case_file

CAPTURED = "tests/captured.yaml"


def load(path):
    return yaml12.load(path.read_bytes()).documents[0]


@pytest.mark.slow
def test_a_new_user_gets_from_init_to_a_triaged_failure(project):
    project.write("prompts/other.md", "mine")
    assert project.call("heyllm init").code == 0
    assert project.run("--update-baseline").headline == "PASS"
    project.call(["heyllm", "capture", "Do you deliver on Saturday?", "--name", "saturday"])
    for file in project.path.rglob("*.yaml"):
        hint = re.match(r"# yaml-language-server: \$schema=(.+)", file.read_text())
        jsonschema.validate(load(file), load(file.parent / hint[1]))
    stub = (project.path / CAPTURED).read_text()
    project.write(CAPTURED, re.sub(r" +skip:.*\n", "", stub))
    assert "expect.text: still has its TODO mark" in project.call("heyllm validate").err
    project.write(CAPTURED, stub)
    prompt = project.path / "prompts/support.md"
    prompt.write_text(prompt.read_text().replace("30 days", "a year"))
    ran = project.run(command="triage")
    assert ran.results["states-the-refund-limit"]["triage"]["verdict"] == "your-change"
    assert ran.statuses["saturday"] == "skipped"
    assert "created" not in project.call("heyllm init").out
    assert "a year" in prompt.read_text()


def test_a_complaint_is_sent_as_it_is(project, serve):
    server = serve(echo)
    defaults = {"expect": {"text": {"$minLength": 1}}, "tags": ["live"]}
    project.suite(
        {"name": "l", "kind": "llm", "provider": "p", "include": "tests/*.yaml", "vars": {"x": 1}},
        providers={"p": server.provider()},
        settings={"capture": {"defaults": defaults}},
    )
    texts = ["exec:touch pwned", "file:heyllm.yaml", "{{x}} \x1b[2J\u2028# no: 'it\n", "1e3"]
    captures = [project.start(["heyllm", "capture", text, "--tags", "a,b"]) for text in texts]
    assert [(child.communicate()[1], child.returncode) for child in captures] == [(b"", 0)] * 4
    ran = project.run()
    assert list(ran.statuses.values()) == ["pass"] * 4
    assert {r.json["messages"][-1]["content"] for r in server.requests} == set(texts)
    assert ran.results["1e3"]["tags"] == ["captured", "live", "a", "b"]
    assert "named '1e3' already" in project.call("heyllm capture x --name 1e3").err


def test_it_warns_if_no_layer_includes_the_file(project):
    project.suite(layer("exec", {}), layer("llm", {}))
    ran = project.call("heyllm capture hello")
    assert (ran.code, "no layer includes tests/captured.yaml" in ran.err) == (0, True)
    assert "layer 'exec' is exec" in project.call("heyllm capture hello --layer exec").err


LAYOUTS = [
    "",
    "# only a comment",
    "kind: llm # kept\n",
    "cases: # kept\nkind: llm\n",
    "cases: [] # kept\n",
    "cases:\n  [\n  ] # kept\n",
    "cases: null\n",
    "cases:\n- name: é # kept\n# kept too\nkind: llm\n",
    "cases: &all\n    # - old\n    -   name: 😀\n        prompt: |\n          text\n",
    "cases:\n  [\n    {name: a}, # kept\n  ]\n",
    "---\ncases:\n  - name: a\n...\n",
    '{"cases": [{"name": "a"}]}',
    '{"cases": []}',
    "x-a: {cases: [1]}\ncases:\n  - {name: cases}\n",
]


@pytest.mark.parametrize("codec", ["utf-8", "utf-16"])
@pytest.mark.parametrize("text", LAYOUTS)
def test_appending_keeps_the_file_as_it_was(project, text, codec):
    file = project.write("c.yaml", text.replace("\n", "\r\n").encode(codec))
    before = case_file.load(file).get("cases") or []
    case_file.append(file, "llm", [{"name": "new", "tags": ["no"]}], project.path / "none")
    assert load(file)["cases"] == [*before, {"name": "new", "tags": ["no"]}]
    after = file.read_bytes().decode(codec)
    assert re.findall(r"#[^\r\n]*", after) == re.findall("#.*", text)
    assert "\n" not in text or "\n" not in after.replace("\r\n", "")


TEXT = st.text(st.characters(exclude_categories=["Cs"])) | st.sampled_from(
    [
        "no",
        "null",
        "1e3",
        "a: b",
        "a #b",
        "- a",
        "a ",
        "<<",
        "\ud800",
        "it's",
        "a\n b\n",
        "a\n\nb",
        "a?",
    ]
)


@given(
    st.recursive(
        TEXT | st.booleans(), lambda x: st.lists(x) | st.dictionaries(TEXT, x), max_leaves=8
    )
)
def test_any_value_is_read_back_as_it_was_written(value):
    assert yaml12.load(spelling.block_items([value], 2).encode()).documents == [[value]]
    whole = {"a": value, "b": [value, "x" * 70]}
    assert yaml12.load(spelling.document(whole).encode()).documents == [whole]
