"""Whose fault a red is, inside an app that calls the model through the tap."""

import json
import shutil

import pytest

from harness.apps import order_model, write_agent
from harness.dice import Dice
from harness.judges import as_reply, in_turn
from harness.project import layer
from harness.repos import commit
from harness.servers import chat
from harness.streams import as_response, sse
from harness.tapped import LAYERS, PROVIDERS, function, suite, tapped

pytestmark = pytest.mark.slow

SHIPPED = {"prompt": "A1", "expect": {"text": "A1 is shipped"}}
LOOK_UP, GUESS = "Look each order up.", "Guess where it is."
HARMLESS = ("Be brief.", "Be short.")


def obedient(request):
    """It looks an order up only if both the prompt and the tool's description tell it to."""
    is_told = LOOK_UP in request.text and "Finds an order" in request.text
    is_calm = request.json.get("temperature", 0) < 1
    return order_model(request) if is_told and is_calm else chat("No idea.")


def wrong_at(role):
    """A model that has drifted, but only where the last message has that role."""

    def answer(request):
        is_wrong = request.json["messages"][-1]["role"] == role
        return chat("No idea.") if is_wrong else obedient(request)

    return answer


def record(project, server, *edits, layers=None):
    write_agent(project, *edits)
    suite(project, server, *(layers or [tapped({"a": SHIPPED})]))
    ran = project.run("--update-baseline")
    assert "baseline" in ran.out + ran.err, ran.out
    shutil.rmtree(project.path / ".heyllm/local", ignore_errors=True)
    server.requests.clear()


def blame(project, *flags):
    ran = project.run(*flags, command="triage")
    assert ran.statuses == {"a": "fail"}, ran.out
    return ran.results["a"]["triage"]


def summary(triage):
    return triage["verdict"], triage["confidence"], triage["evidence"].get("step")


def step(call, part):
    return {"call": call, "part": part}


@pytest.fixture
def server(serve):
    return serve(obedient)


@pytest.mark.parametrize(
    ("edit", "part", "said"),
    [
        ((LOOK_UP, GUESS), "system", "call 1: the system prompt changed"),
        (("Finds an order.", "Deprecated."), "tools", "call 1: the tools changed"),
        (("tools=TOOLS", "tools=TOOLS, temperature=2"), "params", "call 1: the parameters changed"),
        (('"content": question', '"content": "B2"'), "user message", "call 1: the user message"),
    ],
)
def test_an_edit_passes_once_its_old_part_is_put_back(project, server, edit, part, said):
    record(project, server)
    write_agent(project, *edit)
    triage = blame(project)
    assert summary(triage) == ("your-change", "high", step(1, part))
    assert triage["reason"].startswith(said)
    assert list(triage["evidence"]["changes"]) == [f"call 1: {part}"]


def test_a_tool_that_returns_nothing_is_named_with_the_difference(project, server):
    def answer(request):
        is_empty = request.json["messages"][-1]["content"] == "{}"
        return chat("No such order.") if is_empty else obedient(request)

    server.answer = answer
    record(project, server)
    commit(project)
    write_agent(project, '{"order": order, "status": "shipped"}', "{}")
    ran = project.run(command="triage")
    triage = ran.results["a"]["triage"]
    assert summary(triage) == ("your-change", "high", step(2, "tool result: find"))
    assert "call 2: `find` now returns nothing" in ran.out
    assert '-{"order": "A1", "status": "shipped"}' in ran.out


@pytest.mark.parametrize("more", [(), HARMLESS])
def test_a_fault_after_the_model_costs_no_call(project, server, more):
    record(project, server)
    write_agent(project, '["content"].strip()', '["content"][:4]', *more)
    triage = blame(project)
    assert summary(triage) == ("your-change", "high", None)
    assert "the code after the model" in triage["reason"]
    assert (len(server.requests), triage["usage"]["calls"]) == (2, 0)


STREAMING = """
body = {"model": "m", "messages": said, "stream": True}
events = [json.loads(line[6:]) for line in post("/chat/completions", body) if b"data: {" in line]
return "".join(event["choices"][0]["delta"].get("content", "")EDIT for event in events)
"""


def test_a_fault_in_each_piece_of_a_stream_is_not_taken_for_drift(project, serve):
    # In one piece, this text would keep its spaces and pass.
    deltas = [{"delta": {"content": piece}} for piece in ("A1 ", "is ", "shipped")]
    events = [{"choices": [each]} for each in (*deltas, {"delta": {}, "finish_reason": "stop"})]
    server = serve(lambda request: as_response(sse(*events, "[DONE]")))
    function(project, STREAMING.replace("EDIT", ""))
    suite(project, server, tapped({"a": SHIPPED}))
    recorded = project.run("--update-baseline")
    assert recorded.statuses == {"a": "pass"}, recorded.out
    function(project, STREAMING.replace("EDIT", ".strip()"))
    triage = blame(project)
    assert summary(triage) == ("your-change", "high", None)
    assert (len(server.requests), triage["usage"]["calls"]) == (2, 0)


def test_an_edited_check_costs_no_call(project, server):
    record(project, server)
    suite(project, server, tapped({"a": SHIPPED | {"expect": {"text": "delivered"}}}))
    triage = blame(project)
    assert (triage["verdict"], len(server.requests)) == ("your-change", 2)
    assert "checks" in triage["reason"]


def test_another_model_is_a_change_of_configuration(project, server):
    record(project, server)
    server.answer = lambda r: obedient(r) if r.json["model"] == "m" else chat("No idea.")
    write_agent(project, "tools=TOOLS", "tools=TOOLS, model='mini'")
    triage = blame(project)
    assert summary(triage) == ("config-changed", "high", step(1, "model"))
    assert "asks for the model mini, and not for m" in triage["reason"]
    assert len(server.requests) == 1


@pytest.mark.parametrize(("role", "call"), [("user", 1), ("tool", 2)])
@pytest.mark.parametrize(("edit", "confidence"), [((), "high"), (HARMLESS, "medium")])
def test_a_drift_names_the_call_that_goes_wrong(project, server, role, call, edit, confidence):
    record(project, server)
    commit(project)
    write_agent(project, *edit)
    server.answer = wrong_at(role)
    assert summary(blame(project)) == ("model-drift", confidence, step(call, "reply"))


def test_one_miss_is_flaky(project, server):
    record(project, server)
    server.answer = lambda r: chat("No idea.") if len(server.requests) == 1 else obedient(r)
    assert blame(project)["verdict"] == "flaky"


def test_of_several_changed_parts_the_guilty_one_is_named(project, server):
    record(project, server)
    write_agent(project, *HARMLESS, "Finds an order.", "Deprecated.")
    triage = blame(project)
    assert summary(triage) == ("your-change", "high", step(1, "tools"))
    assert "system" not in triage["reason"]


def test_bisect_gives_the_file_and_line_of_a_built_prompt(project, server):
    built = ('SYSTEM = "You', 'SYSTEM = open("rules.txt").read() + "You', f"\\n{LOOK_UP}", "")
    project.write("rules.txt", f"Be polite to all.\nUse English.\n{LOOK_UP}\nNever swear.\n")
    record(project, server, *built)
    project.write("rules.txt", f"Be kind to all.\nUse English.\n{GUESS}\nNever swear.\n")
    write_agent(project, *built, *HARMLESS)
    ran = project.run("--bisect", command="triage")
    culprit = ran.results["a"]["triage"]["culprit"]
    assert (culprit["status"], culprit["of"]) == ("confirmed", 3)
    (edit,) = culprit["edits"]
    assert (edit["file"], edit["line"], edit["call"]) == ("rules.txt", 3, 1)
    assert (edit["removed"], edit["added"]) == ([LOOK_UP], [GUESS])
    assert "rules.txt:3" in ran.out


@pytest.mark.parametrize(
    ("volatile", "keys"),
    [
        ("__import__('uuid').uuid4().hex + '1'", {}),
        ("__import__('datetime').datetime.now().isoformat()", {}),
        ("open('mood').read()", {"fingerprintIgnore": "Now: .*"}),
    ],
)
def test_text_that_differs_on_every_run_is_no_change(project, server, volatile, keys):
    stamp = ('"content": SYSTEM}', f'"content": SYSTEM + "\\nNow: " + {volatile}}}')
    project.write("mood", "calm")
    record(project, server, *stamp, layers=[tapped({"a": SHIPPED | keys})])
    project.write("mood", "tense")
    server.answer = wrong_at("tool")
    triage = blame(project)
    assert (triage["verdict"], triage["evidence"]["changes"]) == ("model-drift", {})
    server.answer = obedient
    write_agent(project, *stamp, LOOK_UP, GUESS)
    (lines,) = blame(project)["evidence"]["changes"].values()
    assert [line for line in lines if line[0] in "+-"] == [f"-{LOOK_UP}", f"+{GUESS}"]


def test_a_new_path_is_described_and_not_guessed_at(project, server):
    record(project, server)
    asks_first = '    ask([{"role": "user", "content": "Plan it."}])\n    messages = ['
    write_agent(project, "    messages = [", asks_first, LOOK_UP, GUESS)
    triage = blame(project)
    assert triage["verdict"] == "inconclusive"
    assert "the old parts cannot be put back: call" in triage["reason"]


def test_an_app_that_keeps_state_is_not_blamed_on_a_rerun(project, server):
    once = "def find(order):\n    os.mkdir('used')\n"
    stateful = ("import json\n", "import json, os\n", "def find(order):\n", once)
    record(project, server, *stateful)
    (project.path / "used").rmdir()
    server.answer = wrong_at("tool")
    assert blame(project)["verdict"] == "inconclusive"


def test_probe_apps_false_runs_the_app_only_once(project, server):
    counts = (
        "def reply_to(question):\n",
        "def reply_to(question):\n    open('n.log', 'a').write('.')\n",
    )
    record(project, server, *counts)
    write_agent(project, *counts, LOOK_UP, GUESS)
    config = json.loads((project.path / "heyllm.yaml").read_text())
    project.write(
        "heyllm.yaml", json.dumps(config | {"settings": {"triage": {"probeApps": False}}})
    )
    triage = blame(project)
    assert (triage["verdict"], (project.path / "n.log").read_text()) == ("inconclusive", "..")
    assert "probeApps" in triage["reason"]
    assert f"+{GUESS}" in triage["evidence"]["changes"]["call 1: system"]


@pytest.mark.parametrize("way", [way for way in LAYERS if way != "function"])
def test_each_way_of_running_an_app_is_blamed(project, server, way):
    kind, case, keys = LAYERS[way]
    record(project, server, layers=[layer(kind, {"a": case}, tap="model", **keys)])
    write_agent(project, LOOK_UP, GUESS)
    assert summary(blame(project)) == ("your-change", "high", step(1, "system"))


@pytest.mark.parametrize("way", ["function", "app"])
def test_an_untapped_app_is_told_once_of_the_tap(project, server, way):
    kind, case, keys = LAYERS[way]
    case = case | {"expect": {"text": "delivered"}}
    write_agent(project)
    project.suite(layer(kind, {"a": case, "b": case}, **keys), providers=PROVIDERS)
    for command in ("triage", "run"):
        ran = project.run(command=command, env={"OPENAI_BASE_URL": server.url})
        assert ran.out.count("`tap`") == (command == "triage"), ran.out


JUDGED = {"prompt": "A1", "expect": {"satisfies": "It tells where the order is."}}


@pytest.fixture
def judge(project, server, serve):
    judge = serve(lambda request: as_reply("is shipped" in request.text, request))
    write_agent(project)
    providers = PROVIDERS | {"model": server.provider(), "grader": judge.provider()}
    project.suite(tapped({"a": JUDGED}, judge="grader", gate=True), providers=providers)
    assert project.run("--update-baseline").code == 0
    return judge


def test_a_judges_drift_is_not_the_apps(project, judge):
    judge.answer = in_turn(False)
    assert blame(project)["verdict"] == "judge-drift"


def test_a_judge_sees_a_fault_after_the_model(project, server, judge):
    write_agent(project, '["content"].strip()', '["content"][:4]')
    server.requests.clear()
    assert (blame(project)["verdict"], len(server.requests)) == ("your-change", 2)


def test_a_judge_sees_an_edit(project, judge):
    write_agent(project, LOOK_UP, GUESS)
    assert summary(blame(project)) == ("your-change", "high", step(1, "system"))


QUESTIONS = {f"q{n}": {"prompt": f"question {n}", "expect": {"text": "shipped"}} for n in range(40)}


def falls(project, server, edit, rate):
    def throwing(dice):
        def answer(request):
            is_last = request.json["messages"][-1]["role"] == "tool"
            is_right = not is_last or dice.passes(request.text)
            return order_model(request) if is_right else chat("No idea.")

        return answer

    server.answer = throwing(Dice(lambda *_: 0.97))
    record(project, server, layers=[tapped(QUESTIONS, gate=True)])
    write_agent(project, *edit)
    server.answer = throwing(Dice(lambda _, text: rate(text)))
    ran = project.run(command="triage")
    reds = [result["triage"] for result in ran.results.values() if "triage" in result]
    known = [triage for triage in reds if triage["evidence"].get("against")]
    assert len(known) > 10 and {triage["scope"] for triage in known} == {"group"}, ran.out
    (other,) = (triage for triage in reds if triage not in known)
    assert other["verdict"] in ("flaky", known[0]["verdict"])
    return ran.out, {(t["verdict"], *t["evidence"]["step"].values()) for t in known}


def test_a_partial_fall_by_an_edit_is_one_finding(project, server):
    out, found = falls(
        project, server, (LOOK_UP, GUESS), lambda text: 0.45 if GUESS in text else 0.97
    )
    assert found == {("your-change", 1, "system")}
    assert "Your edit to the app's system prompt lowered 40 cases" in out


def test_a_drift_beside_a_harmless_edit_is_one_finding(project, server):
    _, found = falls(project, server, HARMLESS, lambda _: 0.45)
    assert found == {("model-drift", 2, "reply")}
