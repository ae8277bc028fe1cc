"""Drift is named only where nothing of the user's could be the cause."""

import json
import sys

import pytest

from harness.judges import by_word
from harness.project import layer
from harness.repos import commit
from harness.servers import chat
from heyllm_triage.bisect.lines import LineDiff

pytestmark = pytest.mark.slow

CASE = {"prompt": "hi", "expect": {"text": "right"}}


def cause(project):
    (result,) = project.run(command="triage").results.values()
    return result["triage"]


def write(project, provider, case=CASE, **triage):
    llm = layer("llm", {"a": case}, provider="p")
    project.suite(llm, providers={"p": provider}, settings={"triage": triage})


@pytest.fixture
def model(serve):
    return serve(lambda request: chat("wrong" if "rude" in request.text else "right"))


@pytest.mark.parametrize("has_history", [True, False])
def test_a_bad_head_is_compared_with_an_earlier_commit(project, model, has_history):
    write(project, model.provider(), CASE | {"system": "file:prompt.md"}, source="git")
    project.write("prompt.md", "Be kind.")
    commit(project)
    if has_history:
        project.run()
    for name, text in (("prompt.md", "Be rude."), ("notes.md", "Unrelated.")):
        project.write(name, text)
        commit(project)
    assert cause(project)["verdict"] == "your-change"
    model.answer = lambda _: chat("wrong")
    assert cause(project)["verdict"] == ("model-drift" if has_history else "no-snapshot")


@pytest.mark.parametrize("uses", ["provider", "ref"])
@pytest.mark.parametrize(
    ("found_by", "verdict"), [("path", "your-change"), ("link", "inconclusive")]
)
def test_a_checkout_runs_old_code_or_proves_no_drift(
    project, model, tmp_path_factory, uses, found_by, verdict
):
    source = project.path / "src"  # as `pip install -e .` has it
    if found_by == "link":  # Nothing shows that this folder leads into the project.
        source = tmp_path_factory.mktemp("site")
        (source / "shop.py").symlink_to(project.path / "src/shop.py")
    project.env = {"PYTHONPATH": str(source)}
    app = "WORD = {!r}\ndef ask(request): return 'wrong' if WORD == 'rude' else 'right'\n"
    if uses == "provider":
        provider, case = {"kind": "python", "function": "shop:ask"}, CASE
    else:
        system = f"exec:{sys.executable} -Bc 'import shop; print(shop.WORD)'"
        provider, case = model.provider(), CASE | {"system": system}
    write(project, provider, case, source="git", gitRef="HEAD~1")
    project.write("src/shop.py", app.format("kind"))
    commit(project)
    project.write("src/shop.py", app.format("rude"))
    write(project, provider, case | {"prompt": "a harmless edit"}, source="git", gitRef="HEAD~1")
    commit(project)
    assert cause(project)["verdict"] == verdict


def test_a_deleted_data_file_is_no_drift(project, tmp_path_factory):
    outside = tmp_path_factory.mktemp("model") / "mood"
    outside.write_text("right")
    reply = f"open({str(outside)!r}).read() if os.path.exists('faq.txt') else 'wrong'"
    project.write("bot.py", f"import os\ndef ask(request): return {reply}\n")
    write(project, {"kind": "python", "function": "bot:ask"})
    data = project.write("faq.txt", "Facts.")
    project.run("--update-baseline")
    data.unlink()
    assert cause(project)["verdict"] == "inconclusive"
    data.write_text("Facts.")
    outside.write_text("wrong")
    assert (cause(project)["verdict"], cause(project)["confidence"]) == ("model-drift", "low")


def test_a_generated_text_that_changed_is_not_called_your_change(project, serve):
    rubric = [{"id": "sorry", "question": "Sorry?", "ask": "binary"}]
    case = {"dataset": "rows.jsonl", "output": "{{reply}}", "rubric": rubric}
    project.suite(
        layer("judge", {"a": case}, judge="j"), providers={"j": serve(by_word).provider()}
    )
    project.write("rows.jsonl", '{"id": 1, "reply": "We are sorry."}')
    project.run("--update-baseline")
    project.write("rows.jsonl", '{"id": 1, "reply": "Tough luck."}')
    triage = cause(project)
    assert triage["verdict"] == "inconclusive"
    assert triage["reason"].startswith("the judged text changed")


def test_every_report_has_the_confidence_and_the_models_side_by_side(project, model, serve):
    other = serve(lambda _: chat("right"))
    llm = layer("llm", {"a": CASE}, provider=["p", "q"])
    project.suite(llm, providers={"p": model.provider(), "q": other.provider()})
    project.run("--update-baseline")
    other.answer = lambda _: chat("wrong")
    formats = ("markdown", "junit", "html")
    flags = [flag for form in formats for flag in ("--report", form, "--report-file", form)]
    ran = project.run(*flags, command="triage", env={"GITHUB_ACTIONS": "true"})
    assert "(triage has high confidence)" in ran.out + ran.err
    texts = {form: (project.path / form).read_text() for form in formats}
    assert all("median latency" in text and "high" in text for text in texts.values())
    assert "fail, `MODEL-DRIFT (high confidence)`" in texts["markdown"]
    assert "| `a` | `pass` | `fail` |" in texts["markdown"]


def test_one_edit_in_a_long_catalogue_is_one_edit():
    items = [{"id": n, "tags": ["new"], "stock": {"inStore": True}} for n in range(2000)]
    old = json.dumps(items, indent=1)
    items[1000]["stock"]["inStore"] = False
    diff = LineDiff(old, json.dumps(items, indent=1))
    ((step,),) = diff.edits()
    assert diff.steps[step].new.strip() == '"inStore": false'


def test_a_changed_value_that_is_masked_is_no_drift(project, serve):
    server = serve(lambda r: chat("right" if r.headers["x-variant"] == "stable" else "wrong"))
    provider = server.provider(headers={"X-Variant": "{{VARIANT}}"})
    project.suite(
        layer("llm", {"a": CASE}, provider="p", env=["VARIANT"]), providers={"p": provider}
    )
    project.run("--update-baseline", env={"VARIANT": "stable"})
    project.env = {"VARIANT": "broken"}
    assert cause(project)["verdict"] == "config-changed"
