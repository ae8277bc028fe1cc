"""A case's own `vars`, `{include: PATH}` and `params.data`."""

import json

import pytest

from harness.project import layer
from harness.servers import chat, echo

ANY = {"text": {"$minLength": 1}}


def sent(project, serve, case, **files):
    server = serve(echo)
    for name, text in files.items():
        project.write(name, text)
    cases = {"a": {"expect": ANY} | case}
    project.suite(layer("llm", cases, provider="p"), providers={"p": server.provider()})
    ran = project.call("heyllm run")
    return ran, [request.json["messages"] for request in server.requests]


def test_a_value_is_filled_in_once_and_is_never_a_ref(project, serve):
    values = {"q": "exec:touch x {{n}}", "n": 3, "o": {"k": "v"}}
    _, messages = sent(project, serve, {"prompt": "{{q}}|{{n}}|{{o.k}}", "vars": values})
    assert messages == [[{"role": "user", "content": "exec:touch x {{n}}|3|v"}]]


def test_an_included_prompt_is_a_template_and_an_included_value_is_not(project, serve):
    case = {"prompt": {"include": "prompt"}, "vars": {"doc": {"include": "doc"}, "q": "Why?"}}
    files = {"prompt": "\ufeff{{doc}}\r\n{{q}}\r\n", "doc": "{{q}}\n"}
    assert sent(project, serve, case, **files)[1][0][0]["content"] == "{{q}}\nWhy?"


def test_included_messages_are_filled_in_one_by_one(project, serve):
    talk = [{"role": "system", "content": "Be {{mood}}."}, {"role": "user", "content": "Hi"}]
    case = {"messages": {"include": "chat"}, "vars": {"mood": '"kind"'}}
    messages = sent(project, serve, case, chat=json.dumps(talk))[1]
    assert [each["content"] for each in messages[0]] == ['Be "kind".', "Hi"]


@pytest.mark.parametrize(
    ("case", "text", "message"),
    [
        ({"prompt": {"include": "gone"}}, "", "cannot include 'gone': No such file"),
        ({"prompt": {"include": "f"}}, " \n", "it is empty"),
        ({"prompt": {"include": "f"}}, b"a\n\xff", "cannot include 'f', line 2"),
        ({"system": {"include": "f"}, "prompt": "x"}, "exec:touch x", "starts as a ref does"),
        ({"messages": {"include": "f"}}, "Hello", "one list of messages"),
        ({"messages": {"include": "f"}}, "- {role: robot, content: x}", '"robot" is not known'),
        ({"prompt": "{{q}}", "vars": {"q": "x"}, "dataset": "f"}, "q\nx", "beside `dataset`"),
        ({"prompt": "{{q}}", "vars": {"q": None}}, "", "no value for 'q'"),
        ({"messages": "{{talk}}", "vars": {"q": "x"}}, "", "names nothing in the case's `vars`"),
    ],
)
def test_what_cannot_be_filled_in_is_refused(project, serve, case, text, message):
    ran, messages = sent(project, serve, case, f=text)
    assert (ran.code, messages) == (2, [])
    assert "heyllm.yaml:" in ran.err and message in ran.err


def test_an_edit_to_an_included_file_is_a_change(project, serve):
    sent(project, serve, {"prompt": {"include": "f"}}, f="one")
    assert project.run("--changed-only").results["a"]["cached"]
    project.write("f", "two")
    assert project.run("--changed-only").results["a"]["attempts"][0]["text"] == "two"


def test_data_reaches_functions_and_endpoints_and_no_model(project, serve):
    app, model = serve(lambda _: "fine"), serve(echo)
    project.write(
        "bot.py", "def answer(request):\n    return str(request['params']['data']['n'] + 1)\n"
    )
    body = {"q": "{{request.message}}", "n": "{{request.data.n}}"}
    providers = {
        "app": {"kind": "http", "url": app.url, "body": body},
        "code": {"kind": "python", "function": "bot:answer"},
        "model": model.provider(),
    }
    case = {"prompt": "x", "params": {"data": {"n": "{{n}}"}}, "vars": {"n": 41}, "expect": ANY}
    project.suite(layer("llm", {"a": case}, provider=list(providers)), providers=providers)
    assert project.run().results["a@code"]["attempts"][0]["text"] == "42"
    assert (app.requests[0].json, "41" in model.requests[0].text) == ({"q": "x", "n": 41}, False)
    del case["params"]
    project.suite(layer("llm", {"a": case}, provider="app"), providers=providers)
    assert "has no `data.n`" in project.call("heyllm validate").err


@pytest.mark.parametrize("printed", ['"hi"', "[]", '[{"role": "user", "content": 1}]', "[3]"])
def test_a_ref_must_yield_messages(project, serve, printed):
    ran, messages = sent(project, serve, {"messages": "exec:cat f"}, f=printed)
    assert (messages, "must yield a list of {role, content}" in ran.out) == ([], True)


def test_messages_from_a_ref_are_sent_bisected_and_mutated(project, serve):
    def write(rule):
        system = {"role": "system", "content": f"- Be kind.\n- {rule}"}
        project.write("chat.json", json.dumps([system, {"role": "user", "content": "Hi"}]))

    server = serve(lambda request: chat("ok" if "Say ok" in request.text else "no"))
    cases = {"a": {"messages": "exec:cat chat.json", "expect": {"text": "ok"}}}
    project.suite(layer("llm", cases, provider="p"), providers={"p": server.provider()})
    write("Say ok.")
    assert project.run("--update-baseline").statuses == {"a": "pass"}
    assert "1 of 2 instructions caught" in project.run(command="mutate").out
    write("Say no.")
    assert "YOUR-CHANGE" in project.run("--bisect").out
