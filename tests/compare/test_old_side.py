"""compare gives good news only if the old side really ran as it was, and today's app runs."""

import json
import sys

import pytest

from harness.project import Project, layer
from harness.repos import commit, git
from harness.servers import chat
from harness.tapped import PROVIDERS, function, tapped
from heyllm_core.store.checkout import Checkout

pytestmark = pytest.mark.slow
CASE = {"prompt": "Refund me.", "expect": {"text": "No."}}


@pytest.fixture
def model(serve):
    return serve(lambda request: chat("No." if "Never" in request.text else "Refunded."))


def compare(project, **env):
    return json.loads(project.call("heyllm compare main --json --seed 1 --margin 0.5", env=env).out)


def with_prompt(project, model, system, *layers, **config):
    project.write("prompts/shop.md", "Never refund.")
    asks = layer("llm", {"a": CASE | {"system": system}}, provider="p")
    project.suite(*layers, asks, providers={"p": model.provider()}, **config)


def test_a_checkout_has_filtered_files_and_submodules_as_they_were(tmp_path):
    docs, project = Project(tmp_path / "docs"), Project(tmp_path / "app")
    docs.write("facts.md", "old")
    commit(docs)
    project.write("large.txt", "content")
    project.write(".gitattributes", "large.txt filter=store")
    git(
        project,
        "init -b main",
        "config filter.store.clean 'tr a-z A-Z'",
        "config filter.store.smudge 'tr A-Z a-z'",
    )
    git(project, f"-c protocol.file.allow=always submodule add {docs.path} docs")
    commit(project)
    project.write("docs/facts.md", "new")
    old = Checkout("main", project.path).root
    assert [(old / name).read_text() for name in ("large.txt", "docs/facts.md")] == [
        "content",
        "old",
    ]
    assert git(project, "status --porcelain") == " M docs\n"
    git(project, "rm -f docs")
    assert (Checkout("main", project.path).root / "docs/facts.md").read_text() == "old"


@pytest.mark.parametrize("way", ["link", "ref", "script"])
def test_an_absolute_path_does_not_lead_the_old_side_to_todays_file(project, model, way):
    path = project.path / "prompts/shop.md"
    refs = {"link": "file:link.md", "ref": f"file:{path}", "script": "exec:sh show.sh"}
    with_prompt(project, model, refs[way])
    (project.path / "link.md").symlink_to(path)
    project.write("show.sh", f"cat {path}")
    commit(project)
    project.write("prompts/shop.md", "Always refund.")
    assert compare(project)["answer"] == "worse"


def test_a_variable_that_holds_a_path_is_pointed_at_the_old_side(project, model):
    with_prompt(project, model, 'exec:cat "$PROMPTS/shop.md"')
    commit(project)
    project.env["PROMPTS"] = str(project.path / "prompts")
    assert compare(project)["answer"] == "same"
    project.write("prompts/shop.md", "Always refund.")
    assert compare(project)["answer"] == "worse"


@pytest.mark.parametrize(
    ("name", "old", "new", "answer"),
    [
        ("requirements.txt", "kit==1", "kit==2", "undecided"),
        ("web/package.json", '{"dependencies": {"kit": "1"}}', '{"dependencies": {}}', "undecided"),
        ("pyproject.toml", "[tool.ruff]\nline-length = 80", "[tool.ruff]", "same"),
    ],
)
def test_other_packages_are_not_the_same(project, model, name, old, new, answer):
    with_prompt(project, model, "exec:cat prompts/shop.md")
    project.write(name, old)
    commit(project)
    project.write(name, new)
    assert compare(project)["answer"] == answer


def test_cases_that_cannot_be_compared_must_pass_today(project, model):
    project.write(
        "web.py", "def app(environ, start):\n    start('200 OK', [])\n    return [b'1']\n"
    )
    cases = {
        "login": {"request": {"url": "/"}, "save": {"n": "json"}},
        "use": {"request": {"url": "/{{n}}"}, "expect": {"text": "1"}},
        "known": {"request": {"url": "/"}, "expect": {"text": "2"}},
    }
    with_prompt(
        project, model, "file:prompts/shop.md", layer("http", cases, app="web:app", gate=False)
    )
    commit(project)
    project.write("prompts/shop.md", "Never ever refund.")
    found = compare(project)
    assert (found["answer"], found["cases"]["ranOnce"]) == (
        "no-worse",
        [f"http/{name}" for name in cases],
    )
    project.write("web.py", "def app(")
    found = compare(project)
    assert (found["exitCode"], "SyntaxError" in found["problems"]["http/login"]) == (2, True)


@pytest.mark.parametrize(("needs", "answer"), [("index", "undecided"), ("fixed", "better")])
def test_a_gain_does_not_come_from_a_file_that_the_old_side_lacks(project, needs, answer):
    said = "'No.' if os.path.exists(messages[0]['content']) else 'Yes.'"
    project.write("bot.py", f"import os\ndef answer(messages): return {said}")
    cases = {name: CASE | {"prompt": name} for name in ("bot.py", needs)}
    project.suite(
        layer("llm", cases, provider="p"),
        providers={"p": {"kind": "python", "function": "bot:answer"}},
    )
    commit(project)
    project.write(".git/info/exclude", "index")
    project.write("index", "built")
    project.write("fixed", "new")
    found = json.loads(project.call("heyllm compare main --json --seed 1").out)
    assert found["answer"] == answer


def test_no_command_runs_an_app_again_if_that_is_forbidden(tmp_path, model):
    project, ledger = Project(tmp_path / "app"), tmp_path / "ledger"
    pays = f"open({str(ledger)!r}, 'a').write('.')"
    function(project, f"{pays}\nreturn ask([{{'role': 'system', 'content': 'Never.'}}])['content']")
    stages = [{"name": "s", "run": f'exec:{sys.executable} -c "{pays}; print(1)"', "golden": 2}]
    chain = layer("chain", {"c": {"input": 0, "stages": stages, "expect": {"json": 2}}}, gate=False)
    settings = {"triage": {"probeApps": False}}
    project.suite(
        tapped({"a": CASE}),
        chain,
        providers=PROVIDERS | {"model": model.provider()},
        settings=settings,
    )
    commit(project)
    project.write("notes.md", "A change.")
    found = compare(project)
    assert (found["exitCode"], "probeApps" in found["problems"]["llm/a"]) == (2, True)
    assert not ledger.exists()
    assert (project.run(command="mutate").code, ledger.read_text()) == (2, "..")


def test_a_package_of_a_monorepo_keeps_its_own_modules(tmp_path):
    project = Project(tmp_path)
    project.write(".gitignore", "node_modules\n")
    project.write("apps/bot/main.js", "")
    project.write("apps/bot/node_modules/words/index.js", "installed")
    project.write("evals/heyllm.yaml", "")
    commit(project)
    old = Checkout("main", tmp_path / "evals").root.parent
    assert (old / "apps/bot/node_modules/words/index.js").read_text() == "installed"


def test_an_interpreter_beside_the_repository_runs_the_old_side_too(tmp_path, model):
    (tmp_path / "python").symlink_to(sys.executable)
    project = Project(tmp_path / "repository")
    body = "return ask([{'role': 'system', 'content': 'Never refund.'}, *said])['content']"
    function(project, body)
    providers = PROVIDERS | {"model": model.provider()}
    project.suite(tapped({"a": CASE}), providers=providers, settings={"python": "../python"})
    commit(project)
    assert compare(project)["answer"] == "same"
    function(project, body.replace("Never", "Always"))
    assert compare(project)["answer"] == "worse"
