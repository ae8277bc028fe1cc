"""Inside an app, blame needs something to have changed, and a drift needs the whole old request."""

import json
import sys

import pytest

from harness.apps import order_model, write_agent
from harness.project import layer
from harness.repos import commit
from harness.servers import Response, chat
from harness.streams import as_response, sse
from harness.tapped import LAYERS, function, suite, tapped

pytestmark = pytest.mark.slow

CASE = {"prompt": "Greet me.", "expect": {"text": "Bonjour"}}
RULES = "{'role': 'system', 'content': 'Answer in French.'}"
TOOL_LOOP = """
first = ask(said)
result = {"role": "tool", "tool_call_id": first["tool_calls"][0]["id"], "content": RESULT}
return ask([*said, first, result])["content"]
"""


def record(project, server, body, case=CASE):
    function(project, body)
    suite(project, server, tapped({"a": case}))
    project.write(".gitignore", "saved.jsonl\n__pycache__\n")
    ran = project.run("--update-baseline")
    assert ran.statuses == {"a": "pass"}, ran.out


def blame(project, *flags):
    (result,) = project.run(*flags, command="triage").results.values()
    return result["triage"]


def summary(triage):
    step = triage["evidence"].get("step", {})
    return triage["verdict"], triage["confidence"], step.get("call"), step.get("part")


def steady_for(server):
    """The model has not changed: it answers in French to just the messages that it got then."""
    old = [request.json["messages"] for request in server.requests]
    answer = server.answer
    server.answer = lambda r: answer(r) if r.json["messages"] in old else chat("Hello")


def quoting(request):
    last = request.json["messages"][-1]
    return chat(last["content"]) if last["role"] == "tool" else chat(calls=[("find", {})])


@pytest.mark.parametrize(
    ("old", "new", "part"),
    [
        (f"[{RULES}, *said]", f"[*said, {RULES}]", "layout"),
        (f"[{RULES}, *said]", f"[{RULES} | {{'role': 'developer'}}, *said]", "layout"),
        (f"[{RULES} | {{'role': 'developer'}}, *said]", "said", "system"),
        (f"[{RULES} | {{'role': 'user'}}, *said]", "said", "layout"),
        ("said", f"[{RULES} | {{'role': 'user'}}, *said]", "layout"),
        ("[said[0] | {'name': 'member'}]", "[said[0] | {'name': 'guest'}]", "layout"),
        (
            "[{'role': 'user', 'content': 'Hi'}, {'role': 'assistant', 'content': 'Salut'}, *said]",
            "said",
            "layout",
        ),
    ],
    ids="moved role developer-dropped message-dropped message-added name examples-dropped".split(),
)
def test_an_edit_to_the_layout_is_put_back(project, serve, old, new, part):
    server = serve(lambda _: chat("Bonjour"))
    record(project, server, f"return ask({old})['content']")
    steady_for(server)
    function(project, f"return ask({new})['content']")
    assert summary(blame(project)) == ("your-change", "high", 1, part)


def test_reasoning_that_is_no_longer_sent_back_is_an_edit_and_never_a_drift(project, serve):
    def answer(request):
        is_first = len(request.json["messages"]) == 1
        return chat(calls=[("find", {})], reasoning_content="Hm.") if is_first else chat("Bonjour")

    server, body = serve(answer), TOOL_LOOP.replace("RESULT", "'x'")
    record(project, server, body)
    steady_for(server)
    function(project, body.replace("first, result", "first | {'reasoning_content': None}, result"))
    assert summary(blame(project)) == ("your-change", "high", 2, "layout")
    server.answer = lambda r: answer(r) if len(r.json["messages"]) == 1 else chat("Hello")
    assert "cannot be put back whole" in blame(project)["reason"]


def test_a_new_beta_header_is_not_taken_for_a_drift(project, serve):
    server = serve(
        lambda r: chat("Hello" if "b2" in r.headers.get("openai-beta", "") else "Bonjour")
    )
    body = """
url, body = os.environ["OPENAI_BASE_URL"] + "/chat/completions", {"model": "m", "messages": said}
request = urllib.request.Request(url, json.dumps(body).encode(), {"openai-beta": "b1"})
return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
"""
    record(project, server, body)
    function(project, body.replace("b1", "b2"))
    triage = blame(project)
    assert (triage["verdict"], "another beta header" in triage["reason"]) == ("inconclusive", True)


@pytest.mark.parametrize(
    ("broken", "said"),
    [
        ("return ask(said)['date']", "crashes on the old replies"),
        ("return ask(said['x'])", "crashes before call 1"),
        ("return (", "crashes before call 1"),
    ],
    ids=["after", "before", "on-import"],
)
def test_a_crash_after_an_edit_is_blamed_and_stays_unverified(project, serve, broken, said):
    record(project, serve(lambda _: chat("Bonjour")), "return ask(said)['content']")
    function(project, broken)
    ran = project.run(command="triage")
    triage = ran.results["a"]["triage"]
    assert (ran.code, ran.statuses, triage["verdict"]) == (2, {"a": "unverified"}, "your-change")
    assert said in ran.out


@pytest.mark.parametrize("way", ["program", "endpoint", "app", "exec"])
def test_a_crash_is_blamed_however_the_app_is_run(project, serve, way):
    kind, case, keys = LAYERS[way]
    write_agent(project)
    suite(project, serve(order_model), layer(kind, {"a": case}, tap="model", **keys))
    assert project.run("--update-baseline").statuses == {"a": "pass"}
    write_agent(project, '"content": SYSTEM}', '"content": SYSTEMS}')
    assert blame(project)["verdict"] == "your-change"


def test_a_crash_on_what_the_model_now_says_is_a_drift(project, serve):
    server = serve(lambda _: chat('{"greeting": "Bonjour"}'))
    record(project, server, "return json.loads(ask(said)['content'])['greeting']")
    server.answer = lambda _: chat("Bonjour!")
    assert summary(blame(project)) == ("model-drift", "high", 1, "reply")


def test_a_crash_in_an_outage_is_not_triaged(project, serve):
    server = serve(lambda _: chat("Bonjour"))
    record(project, server, "return ask(said)['content']")
    server.answer = lambda _: Response("down", 503)
    assert "triage" not in project.run(command="triage").results["a"]


@pytest.mark.parametrize("is_edited", [False, True], ids=["same-files", "harmless-edit"])
def test_a_service_that_answers_otherwise_is_not_the_users_change(project, serve, is_edited):
    service = serve(lambda _: "Bonjour")
    body = TOOL_LOOP.replace("RESULT", f"urllib.request.urlopen('{service.url}').read().decode()")
    record(project, serve(quoting), body)
    commit(project)
    if is_edited:
        function(project, f"unused = 1{body}")
    service.answer = lambda _: "Hello"
    assert summary(blame(project)) == ("inconclusive", "low", None, None)  # It is not listed.
    config = json.loads((project.path / "heyllm.yaml").read_text())
    project.write("heyllm.yaml", json.dumps(config | {"settings": {"triage": {"probeApps": True}}}))
    triage = blame(project)
    assert summary(triage) == ("inconclusive", "low", 2, "tool result: find")
    assert "look at data, services" in triage["reason"]


def test_an_edited_tool_is_still_blamed_when_its_old_code_is_tried(project, serve):
    record(project, serve(quoting), TOOL_LOOP.replace("RESULT", "'Bonjour 30'"))
    commit(project)
    function(project, TOOL_LOOP.replace("RESULT", "'Hello 60'"))
    assert summary(blame(project)) == ("your-change", "high", 2, "tool result: find")


def test_an_app_that_apologises_for_provider_errors_has_not_drifted(project, serve):
    server = serve(lambda _: chat("Bonjour"))
    body = """
asked = [*said, {"role": "user", "content": f"At {time.time_ns()}"}]
try:
    return ask(asked)["content"]
except OSError:
    return ask(asked)["content"] and "Sorry."
"""
    record(project, server, body)
    server.answer = lambda r: (
        chat("Bonjour") if len(server.seen(r.text)) > 1 else Response("down", 503)
    )
    triage = blame(project)
    assert (triage["verdict"], "with an error" in triage["reason"]) == ("inconclusive", True)


@pytest.mark.parametrize("ticket", ["str(uuid.uuid4())", "str(random.randrange(10**5, 10**6))"])
@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_fresh_id_is_bound_anew_in_an_old_reply(project, serve, ticket, is_streamed):
    def saying(make):
        def answer(request):
            text = make(request.json["messages"][-1]["content"].split()[-1])
            pieces = [{"delta": {"content": text[n : n + 3]}} for n in range(0, len(text), 3)]
            events = [{"choices": [each]} for each in (*pieces, {"finish_reason": "stop"})]
            return as_response(sse(*events, "[DONE]")) if is_streamed else chat(text)

        return answer

    read = "json.load(lines)['choices'][0]['message']['content']"
    if is_streamed:
        deltas = "(json.loads(x[6:])['choices'][0].get('delta', {}) for x in lines if b'{' in x)"
        read = f"''.join(delta.get('content', '') for delta in {deltas})"
    body = f"""
import random, uuid
ticket = {ticket}
asked = {{"model": "m", "stream": {is_streamed}, "messages": [{{"content": "Ticket " + ticket}}]}}
lines = post("/chat/completions", asked)
return "Bonjour" if ticket in {read} else "Lost."
"""
    server = serve(saying(lambda ticket: f"It is {ticket}."))
    record(project, server, body)
    server.answer = saying(lambda _: "I have opened one.")
    assert summary(blame(project)) == ("model-drift", "high", 1, "reply")


def test_a_stream_is_played_with_all_that_it_held(project, serve):
    def streaming(**more):
        events = [{"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}], **more}]
        return lambda _: as_response(sse(*events, "[DONE]"))

    server = serve(streaming(vendor_field="Bonjour"))
    asked = "{'model': 'm', 'messages': said, 'stream': True}"
    first = f"json.loads(post('/chat/completions', {asked}).readline()[6:])"
    record(project, server, f"return {first}.get('vendor_field', 'None.')")
    server.answer = streaming()
    assert blame(project)["verdict"] == "model-drift"


RETRIEVAL = """
embed = lambda text: json.load(post("/embeddings", {"model": "e", "input": text}))["data"][0]
passage = ["Bonjour", "Hello"][embed(said[-1]["content"])["embedding"].index(1)]
return ask([{"role": "system", "content": passage}, *said])["content"]
"""


@pytest.mark.parametrize("drifts", ["embedder", "chat"])
def test_a_drift_of_the_embeddings_is_told_from_one_of_the_chat(project, serve, drifts):
    def model(vector, reply):
        def answer(request):
            is_chat = "messages" in request.json
            return reply(request) if is_chat else {"data": [{"embedding": vector}]}

        return answer

    def repeating(request):
        return chat(request.json["messages"][0]["content"])

    server = serve(model([1, 0], repeating))
    record(project, server, RETRIEVAL)
    is_chat = drifts == "chat"
    server.answer = model([1, 0], lambda _: chat("Hm.")) if is_chat else model([0, 1], repeating)
    triage = blame(project)
    assert summary(triage) == ("model-drift", "high", *((1, "reply") if is_chat else (None, None)))
    assert ("/embeddings" in triage["reason"]) != is_chat


def test_a_tool_is_named_where_the_provider_keeps_the_history(project, serve):
    def answer(request):
        result = request.json["input"][-1].get("output")
        call = {"type": "function_call", "call_id": "t1", "name": "find", "arguments": "{}"}
        said = {"type": "message", "content": [{"type": "output_text", "text": result}]}
        return {"id": "r1", "status": "completed", "output": [said if result else call]}

    body = """
first = json.load(post("/responses", {"model": "m", "input": said}))
result = {"type": "function_call_output", "call_id": "t1", "output": "Bonjour"}
asked = {"model": "m", "previous_response_id": first["id"], "input": [result]}
return json.load(post("/responses", asked))["output"][0]["content"][0]["text"]
"""
    record(project, serve(answer), body)
    function(project, body.replace("Bonjour", "Hello"))
    assert summary(blame(project)) == ("your-change", "high", 2, "tool result: find")


def test_a_probe_of_a_command_gets_its_rows_cells(project, serve):
    server = serve(lambda _: chat("fine"))
    function(project, "pass")
    asks = "ask([{'role': 'user', 'content': 'On ' + ''.join(sys.argv[1:])}])['content']"
    project.write("check.py", f"import sys\nfrom client import ask\nsys.exit({asks} != 'fine')")
    project.write("rows.csv", "topic\nrefunds\n")
    case = {"dataset": "rows.csv", "command": f"{sys.executable} check.py {{{{topic}}}}"}
    suite(project, server, layer("exec", {"a": case}, tap="model"))
    assert project.run("--update-baseline").code == 0
    server.answer = lambda request: chat("wrong" if "refunds" in request.text else "fine")
    assert blame(project)["verdict"] == "model-drift"
    assert all("refunds" in request.text for request in server.requests)


@pytest.mark.parametrize("has_git", [True, False])
def test_bisect_names_no_file_that_was_not_edited(project, serve, has_git):
    server = serve(lambda request: chat("Bonjour" if "in French" in request.text else "Hello"))
    rules = "open('prompt.md').read() + f'Greet the guest {\"warmly\"} in French today.'"
    body = f"system = {rules}\nreturn ask([{{'role': 'system', 'content': system}}])['content']"
    project.write("prompt.md", "You help the guests of a hotel.\n")
    project.write("README.md", "Greet the guest warmly in Greek today.\n")
    record(project, server, body)
    if has_git:
        commit(project)

    def files():
        return [edit.get("file") for edit in blame(project, "--bisect")["culprit"]["edits"]]

    function(project, body.replace("French", "Greek"))
    assert files() in ([None], ["agent.py"])
    function(project, body)
    server.answer = lambda request: chat("Bonjour" if "hotel" in request.text else "Hello")
    project.write("prompt.md", "")
    assert files() == [None]


def test_a_system_that_the_app_never_sends_verifies_nothing(project, serve):
    case = {
        "system": "The code is CANARY.",
        "prompt": "?",
        "expect": {"text": {"$notContains": "CAN"}},
    }
    suite(project, serve(lambda _: chat("No.")), tapped({"a": case}))
    function(project, "return ask(said)['content']")
    assert "sent the case's `system` to no model" in project.run().says("a")
    wrapped = json.dumps("Be brief. {}")
    system = f"{{'role': 'system', 'content': {wrapped}.format(request['system'])}}"
    function(project, f"return ask([{system}, *said])['content']")
    assert project.run().statuses == {"a": "pass"}
