"""`$check`: the user's own functions as matchers."""

import json

import pytest

from harness.project import layer
from harness.repos import commit
from harness.servers import chat, echo
from harness.system import need

PYTHON = """
import os, time
def yes(value, context): return True
def no(value): return False
async def scored(value, context): return {"pass": False, "score": 0.25, "reason": "Too curt."}
def asserts(value, context):
    assert value == "other"
def raises(value, context): return {}["key"]
def nothing(value, context): print("chatter")
def truthy(value, context): return 1
def unscaled(value, context): return {"pass": True, "score": 7}
def misspelt(value, context): return {"pass": True, "scroe": 1}
def hangs(value, context): time.sleep(60)
def dies(value, context): os._exit(3)
def tells(value, context): return {"pass": False, "reason": repr(context)}
def process(value, context): return {"pass": False, "reason": str(os.getpid())}
"""
JAVASCRIPT = """
import assert from "node:assert";
export const yes = () => true;
export const no = () => false;
export const scored = async () => ({ pass: false, score: 0.25, reason: "Too curt." });
export const asserts = (value) => assert.equal(value, "other");
export const raises = (value) => value.a.b;
export const nothing = () => console.log("chatter");
export const truthy = () => 1;
export const unscaled = () => ({ pass: true, score: 7 });
export const misspelt = () => ({ pass: true, scroe: 1 });
export const hangs = () => { for (;;); };
export const dies = () => process.exit(3);
"""
OUTCOMES = {
    "yes": "pass",
    **dict.fromkeys(("no", "scored", "asserts"), "fail"),
    **dict.fromkeys(
        "raises nothing truthy unscaled misspelt hangs dies absent".split(), "unverified"
    ),
}


def asking(target, prompt="Hi"):
    return {"prompt": prompt, "expect": {"text": {"$check": target}}}


@pytest.mark.parametrize(
    ("file", "code"), [("checks.py", PYTHON), ("checks.mjs", JAVASCRIPT)], ids=["py", "js"]
)
def test_only_a_clear_answer_passes_or_fails(project, serve, file, code):
    if file.endswith("js"):
        need("node")
    project.write(file, code)
    server = serve(echo)
    cases = {name: asking(f"{file}:{name}", name) for name in OUTCOMES}
    cases["not"] = {"prompt": "Hi", "expect": {"text": {"$not": {"$check": f"{file}:raises"}}}}
    project.suite(
        layer("llm", cases, provider="p"),
        providers={"p": server.provider()},
        settings={"checkTimeoutMs": 1000},
    )
    ran = project.run(env={"PYTHONOPTIMIZE": "1"})
    assert ran.statuses == OUTCOMES | {"not": "unverified"}
    assert ran.results["scored"]["metrics"] == {"scored": 0.25}
    assert f"{file}:scored: Too curt." in ran.says("scored")
    assert "other" in ran.says("asserts")
    assert "returned nothing" in ran.says("nothing")
    assert not server.seen("absent")


def test_it_gets_every_column_and_one_process_serves_all(project, serve):
    project.write("checks.py", PYTHON)
    project.write("rows.csv", "id,question,Gold Answer\n1,One?,a\n2,Two?,b\n3,Three?,c\n")
    rows = {"dataset": "rows.csv"}
    cases = {
        name: asking(f"checks.py:{name}", "{{question}}") | rows for name in ("tells", "process")
    }
    project.suite(
        layer("llm", cases, provider="p", vars={"shop": "Spokes"}),
        providers={"p": serve(echo).provider()},
    )
    ran = project.run()
    told = eval(ran.results["tells[2]"]["failures"][0]["message"].partition(": ")[2])
    assert (told["vars"]["gold_answer"], told["vars"]["Gold Answer"], told["vars"]["shop"]) == (
        "b",
        "b",
        "Spokes",
    )
    assert (told["reply"], told["toolCalls"]) == ("Two?", [])
    assert [message["role"] for message in told["messages"]] == ["user", "assistant"]
    assert len({ran.says(f"process[{number}]") for number in "123"}) == 1


def test_it_works_in_every_kind_and_on_any_value(project, serve):
    project.write(
        "checks.py", "def small(value):\n    return {'pass': value < 5, 'score': value / 10}\n"
    )
    project.write("reducer.py", "def reduce(state, call):\n    return call['args']\n")
    spec = {"n": {"$every": {"$check": "checks.py:small"}}}
    body, url = {"n": [2, 4]}, serve(lambda _: {"n": [2, 4]}).url
    echoes = f"echo '{json.dumps(body)}'"
    cases = {
        "exec": {"command": echoes, "expect": {"json": spec}},
        "http": {"request": {"url": url}, "expect": {"json": spec}},
        "scenario": {"request": {"url": url}, "turns": [{"user": "Hi", "expect": {"json": spec}}]},
        "chain": {
            "input": 1,
            "stages": [{"name": "a", "run": f"exec:{echoes}"}],
            "expect": {"json": spec},
        },
        "dispatch": {
            "module": "reducer.py",
            "calls": [{"name": "a", "args": body}],
            "expect": {"state": spec},
        },
    }
    project.suite(*(layer(kind, {kind: case}) for kind, case in cases.items()))
    ran = project.run()
    assert ran.statuses == dict.fromkeys(cases, "pass")
    assert {result["metrics"]["small"] for result in ran.results.values()} == {0.3}
    assert project.run("--min-metric", "small=0.5").code == 1


BOT = "def answer(request):\n    open('.heyllm/asked', 'a').write('x')\n    return 'Hello'\n"
CHECK = "def fits(value):\n    return len(value) < {}\n"


def own_code_suite(project, **settings):
    project.write("bot.py", BOT)
    project.write(".heyllm/asked", "")
    project.write("checks.py", CHECK.format(9))
    project.suite(
        layer("llm", {"a": asking("checks.py:fits")}, provider="p"),
        providers={"p": {"kind": "python", "function": "bot:answer"}},
        settings=settings,
    )
    assert project.run("--update-baseline").statuses == {"a": "pass"}


def test_an_edit_reruns_it_on_cached_replies_and_triage_blames_the_edit(project):
    own_code_suite(project)
    project.write("checks.py", CHECK.format(3))
    red = project.run("--changed-only", "--bisect", command="triage").results["a"]
    assert (red["status"], red["cached"]) == ("fail", True)
    assert (project.path / ".heyllm/asked").read_text() == "x"
    assert (red["triage"]["verdict"], red["triage"]["confidence"]) == ("your-change", "high")
    assert "+    return len(value) < 3" in red["triage"]["evidence"]["changes"]["tooling.checks.py"]


def test_a_file_that_the_app_imports_too_is_part_of_the_app(project):
    own_code_suite(project)
    project.write("bot.py", f"import checks\n{BOT}")
    project.run()
    project.write("checks.py", CHECK.format(8))
    assert not project.run("--changed-only").results["a"]["cached"]


def test_no_bare_pass_outlives_an_edit_to_it_or_to_what_it_imports(project):
    project.write("limits.py", "MOST = 9\n")
    project.write("checks.py", "from limits import MOST\n" + CHECK.format("MOST"))
    case = {"command": "echo Hello", "expect": {"stdout": {"$check": "checks.py:fits"}}}
    project.suite(layer("exec", {"a": case | {"fingerprint": "echo 1"}}))
    project.run()
    assert project.run("--changed-only").results["a"]["cached"]
    project.write("limits.py", "MOST = 3\n")
    assert project.run("--changed-only").statuses == {"a": "fail"}


@pytest.mark.slow
def test_compare_holds_both_sides_to_todays_function(project):
    own_code_suite(project)
    commit(project)
    project.write("bot.py", BOT.replace("Hello", "Hey"))
    project.write("checks.py", CHECK.format(4))
    metrics = json.loads(project.call("heyllm compare main --json").out)["metrics"]
    assert [(name, m["old"], m["new"]) for name, m in metrics.items()] == [("pass_rate", 0, 1)]
    project.write(
        "checks.py", "def fits(value):\n    return {'pass': True, 'score': len(value) / 5}"
    )
    found = json.loads(project.call("heyllm compare main --json").out)
    assert (found["answer"], found["metrics"]["fits"]["new"]) == ("worse", 0.6)


def test_neither_a_server_nor_a_dataset_can_name_code_outside_the_project(project, serve):
    outside = project.path.parent / "outside.py"
    outside.write_text("def yes(value):\n    return True\n")
    planted = {"$check": "../outside.py:yes"}
    url = serve(lambda _: {"spec": planted}).url
    cases = {
        "saves": {"request": {"url": url}, "save": {"spec": "json.spec"}},
        "uses": {"request": {"url": url}, "expect": {"json": "{{spec}}"}},
    }
    project.suite(layer("http", cases))
    assert "cannot hold a $check" in project.run().says("uses")
    project.write("rows.jsonl", json.dumps({"spec": planted}))
    project.suite(layer("http", {"row": cases["uses"] | {"dataset": "rows.jsonl"}}))
    assert (
        "rows.jsonl:1:1: expect.json.$check: '../outside.py' is outside"
        in project.call("heyllm validate").err
    )


def test_a_cut_reply_proves_nothing_and_a_missing_file_is_found_by_lint(project, serve):
    project.suite(
        layer("llm", {"a": asking("checks.py:yes")}, provider="p"),
        providers={"p": serve(lambda _: chat("Hel", "length")).provider()},
    )
    assert "no file 'checks.py'" in project.call("heyllm validate").err
    project.write("checks.py", PYTHON)
    assert project.run().statuses == {"a": "unverified"}


def test_calls_that_cannot_be_seen_are_not_given_as_none_made(project, serve):
    project.write("checks.py", "def idle(_, context):\n    return len(context['toolCalls']) == 0\n")
    endpoint = {"kind": "http", "url": serve(lambda _: "Refunded.").url}
    project.suite(
        layer("llm", {"a": asking("checks.py:idle")}, provider="p"), providers={"p": endpoint}
    )
    assert project.run().statuses == {"a": "unverified"}


def test_a_function_that_wavers_is_not_called_an_edit(project, serve):
    project.write("checks.py", "import os\ndef up(_):\n    return 'DOWN' not in os.environ\n")
    providers = {"p": serve(echo).provider()}
    project.suite(layer("llm", {"a": asking("checks.py:up")}, provider="p"), providers=providers)
    project.run("--update-baseline")
    cause = project.run(command="triage", env={"DOWN": "1"}).results["a"]["triage"]
    assert (cause["verdict"], "not deterministic" in cause["reason"]) == ("inconclusive", True)


def test_a_check_gets_the_data_of_a_function_also_when_frozen(project):
    project.write(
        "app.py",
        "import os\n"
        "def answer(request):\n"
        "    return {'text': 'Hi', 'data': {'hits': 3, 'key': os.environ['APP_API_KEY']}}\n",
    )
    project.write("own.py", "def found(value, context): return context['data']['hits'] == 3\n")
    case = {"prompt": "Hello", "expect": {"text": {"$check": "own.py:found"}}}
    app = {"kind": "python", "function": "app:answer"}
    project.suite(
        layer("llm", {"a": case}, provider="app", env=["APP_API_KEY"]), providers={"app": app}
    )
    env = {"APP_API_KEY": "hush-0123456789abcdef"}
    ran = project.run("--update-baseline", env=env)
    assert ran.statuses == {"a": "pass"}, ran.out
    stored = [file.read_bytes() for file in (project.path / ".heyllm").rglob("*") if file.is_file()]
    assert not any(b"hush-" in each for each in [ran.stream.encode(), *stored])
    assert project.run("--frozen", env=env).statuses == {"a": "pass"}
