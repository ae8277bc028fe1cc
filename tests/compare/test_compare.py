"""heyllm compare, against a git ref and between two providers."""

import json
import sys

import pytest

from harness import dice
from harness.dice import HARMFUL, HARMLESS, Dice, hurt_by_rudeness
from harness.judges import as_reply, judged_text
from harness.project import layer
from harness.repos import commit, git
from harness.servers import Response, chat, echo

pytestmark = pytest.mark.slow


def compare(project, *words):
    ran = project.call(["heyllm", "compare", *words, "--json", "--seed", "1"])
    found = json.loads(ran.out)
    assert found["exitCode"] == ran.code
    return found


def committed(project, server, count=20):
    dice.write_suite(project, server, count)
    commit(project)
    return server


def test_a_harmful_edit_is_worse_and_nothing_is_left_behind(project, serve):
    server = committed(project, serve(hurt_by_rudeness()), 300)
    project.write("prompt.md", HARMFUL)
    ran = project.sh("heyllm compare main --seed 1")
    assert (ran.code, ran.headline) == (1, "WORSE")
    assert "95% interval" in ran.out
    assert "Moved most:" in ran.out
    assert len(server.seen("rude")) == len(server.seen("kind")) < 100
    assert git(project, "status --short") == " M prompt.md\n"


def test_either_side_may_be_asked_first(project, serve):
    server = committed(project, serve(hurt_by_rudeness()))
    project.write("prompt.md", HARMFUL)
    compare(project, "main", "--concurrency", "1")
    assert {"rude" in request.text for request in server.requests[::2]} == {True, False}


@pytest.mark.parametrize(
    ("rate", "flags", "answer", "code"),
    [
        (lambda _, text: 1 if "short" in text else 0.3, (), "better", 0),
        (lambda *_: 1, ("--margin", "0.2"), "no-worse", 0),
        (lambda *_: 1, ("--max-calls", "10"), "undecided", 2),
        (lambda *_: 1, ("--max-spend", "100"), "undecided", 2),
    ],
)
def test_answers_and_exit_codes(project, serve, rate, flags, answer, code):
    committed(project, serve(Dice(rate)))
    project.write("prompt.md", HARMLESS)
    found = compare(project, "main", *flags)
    assert (found["answer"], found["exitCode"]) == (answer, code)


def test_cases_that_are_the_same_are_not_asked_and_lone_ones_are_named(project, serve):
    server = committed(project, serve(Dice(lambda *_: 1)), 3)
    config = (project.path / "heyllm.yaml").read_text()
    project.write("heyllm.yaml", config.replace('"q2"', '"renamed"').replace("right", "r"))
    found = compare(project, "main")
    assert (found["answer"], found["exitCode"], server.requests) == ("same", 0, [])
    cases = found["cases"]
    assert (cases["onlyOld"], cases["onlyNew"]) == (["llm/q2"], ["llm/renamed"])


def test_both_sides_meet_todays_checks(project, serve):
    committed(project, serve(Dice(lambda _, text: "short" not in text)))
    project.write("prompt.md", HARMLESS)
    project.write(
        "heyllm.yaml", (project.path / "heyllm.yaml").read_text().replace("right", "wrong")
    )
    rate = compare(project, "main")["metrics"]["pass_rate"]
    assert (rate["old"], rate["new"], rate["answer"]) == (0, 1, "better")


def test_an_outage_is_not_verified(project, serve):
    committed(project, serve(lambda _: Response("busy", 503)))
    project.write("prompt.md", HARMLESS)
    found = compare(project, "main")
    assert found["exitCode"] == 2
    assert "503" in json.dumps(found["problems"])


def test_sameness_is_not_claimed_for_a_command_whose_code_changed(project, serve):
    project.write("bot.py", "print('right')")
    project.suite(
        layer("llm", dice.questions(1), provider="p"),
        layer("exec", {"bot": {"command": f"{sys.executable} bot.py"}}),
        providers={"p": serve(Dice(lambda *_: 1)).provider()},
    )
    commit(project)
    project.write("bot.py", "print('wrong')")
    assert compare(project, "main")["exitCode"] == 2
    assert compare(project, "main", "--only", "llm")["answer"] == "same"


def test_the_old_side_runs_its_own_code_even_if_todays_is_installed(project):
    project.write("src/shop/__init__.py", "ANSWER = 'right'")
    project.write("bot.py", "import shop\ndef answer(request): return shop.ANSWER")
    providers = {"p": {"kind": "python", "function": "bot:answer"}}
    project.suite(layer("llm", dice.questions(4), provider="p"), providers=providers)
    commit(project)
    project.write("src/shop/__init__.py", "ANSWER = 'wrong'")
    project.env["PYTHONPATH"] = str(project.path / "src")
    rate = compare(project, "main")["metrics"]["pass_rate"]
    assert (rate["old"], rate["new"], rate["answer"]) == (1, 0, "worse")


def test_two_providers_are_compared_under_one_judge_by_each_metric(project, serve):
    model = serve(Dice(lambda _, text: "large" in text))
    judge = serve(lambda request: as_reply(10 if judged_text(request) == "right" else 7, request))
    rubric = [{"id": "good", "question": "Is it good?"}]
    cases = {
        f"q{n}": {"input": {"prompt": f"question {n}."}, "rubric": rubric, "threshold": 6}
        for n in range(5)
    }
    providers = {name: model.provider(model=name) for name in ("large", "small")}
    providers["j"] = judge.provider()
    project.suite(layer("judge", cases, subject="large", judge="j", votes=1), providers=providers)
    found = compare(project, "large", "small")
    assert found["answer"] == "worse"
    answers = {name: each["answer"] for name, each in found["metrics"].items()}
    assert answers.pop("pass_rate") != "worse"
    assert set(answers.values()) == {"worse"}


@pytest.mark.parametrize(
    ("words", "message"),
    [("nope", "cannot read 'nope' from git"), ("p q", "no provider 'q'"), ("", "name a git ref")],
)
def test_bad_sides_are_refused(project, serve, words, message):
    committed(project, serve(Dice(lambda *_: 1)), 1)
    ran = project.call(f"heyllm compare {words}")
    assert (ran.code, ran.out) == (2, "")
    assert message in ran.err


def edit_suite(project, old, new):
    project.write("heyllm.yaml", (project.path / "heyllm.yaml").read_text().replace(old, new))


def test_a_new_question_with_a_new_answer_is_no_gain(project, serve):
    def suite(word):
        cases = {"q": {"prompt": word, "expect": {"text": word}}}
        cases |= {name: {"prompt": name, "expect": {"text": name}} for name in "ab"}
        project.suite(layer("llm", cases, provider="p"), providers={"p": server.provider()})

    server = serve(echo)
    suite("old")
    commit(project)
    suite("new")
    found = compare(project, "main")
    assert (found["answer"], found["cases"]["rewritten"]) == ("same", ["llm/q"])


def test_a_suite_whose_ids_changed_is_not_called_the_same(project, serve):
    committed(project, serve(Dice(lambda *_: 1)), 12)
    for number in range(1, 12):
        edit_suite(project, f'"q{number}"', f'"new{number}"')
    found = compare(project, "main")
    assert found["exitCode"] == 2
    assert "have no counterpart" in found["reason"]


def test_what_a_reducer_imports_is_part_of_each_side(project, serve):
    server = serve(lambda _: chat(calls=[("go", {})]))
    case = {"prompt": "go", "dispatch": {"module": "r.py", "expect": {"state": 1}}}
    project.suite(layer("llm", {"c": case}, provider="p"), providers={"p": server.provider()})
    project.write("r.py", "from helper import reduce")
    project.write("helper.py", "def reduce(state, call): return 1")
    commit(project)
    project.write("helper.py", "def reduce(state, call): return 2")
    assert compare(project, "main")["answer"] == "worse"


def test_an_env_file_that_git_holds_belongs_to_its_side(project, serve):
    server = serve(Dice(lambda _, text: "large" in text))
    project.suite(
        layer("llm", dice.questions(4), provider="p", env=["MODEL"]),
        providers={"p": server.provider(model="{{MODEL}}")},
        settings={"envFile": "models.env"},
    )
    project.write("models.env", "MODEL=large")
    commit(project)
    project.write("models.env", "MODEL=small")
    assert compare(project, "main")["answer"] == "worse"


def test_old_code_that_may_lack_an_ignored_file_shows_no_gain(project):
    bot = "import os\ndef answer(request): return 'right' if os.path.exists('index') else 'no'"
    project.write("bot.py", bot)
    providers = {"p": {"kind": "python", "function": "bot:answer"}}
    project.suite(layer("llm", dice.questions(4), provider="p"), providers=providers)
    commit(project)
    project.write(".git/info/exclude", "index")
    project.write("index", "built")
    project.write("bot.py", bot + "\n")
    found = compare(project, "main")
    assert found["exitCode"] == 2
    assert found["reason"].endswith("what git ignores: index")


def test_no_pass_on_either_side_verifies_nothing(project, serve):
    committed(project, serve(Dice(lambda *_: 0)))
    project.write("prompt.md", HARMLESS)
    assert compare(project, "main", "--margin", "0.3")["exitCode"] == 2


def test_a_broken_layer_is_not_hidden_by_a_large_one(project, serve):
    server = serve(Dice(lambda _, text: "rude" not in text or "guard" not in text))
    large = dice.questions(200, system="file:prompt.md")
    small = {"guard": large["q0"] | {"prompt": "guard question 0."}}
    project.write("prompt.md", dice.PROMPT)
    project.suite(
        layer("llm", small, "safety", provider="p"),
        layer("llm", large, provider="p"),
        providers={"p": server.provider()},
    )
    commit(project)
    project.write("prompt.md", HARMFUL)
    found = compare(project, "main", "--margin", "0.2")
    assert (found["answer"], list(found["layers"])) == ("worse", ["safety"])
