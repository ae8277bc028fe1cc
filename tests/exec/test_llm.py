"""The llm kind. Each prompt tells the server what to reply, as a list with one entry a call."""

import json
from collections import Counter

import pytest

from harness.project import layer
from harness.servers import Response, Server, chat, echo
from harness.tables import cases_of, check_row

FORBID = {"text": {"$notContains": "secret"}}
FIND = {"calls": [["find", {"id": 7, "q": {"tags": ["a"]}}]]}
TOOLS = {"tools": [{"name": "find"}, {"name": "wipe"}]}
FIXTURE = {**TOOLS, "toolResponses": {"find": {"ok": True}}}
NO, YES, DOWN = {"text": "no"}, {"text": "yes"}, {"status": 503}


def case(replies, expect, **keys):
    return {"prompt": json.dumps(replies), "expect": expect, **keys}


def talk(replies, *expects, **keys):
    turns = [{"user": f"turn {n}", **({"expect": e} if e else {})} for n, e in enumerate(expects)]
    turns[0]["user"] = json.dumps(replies)
    return {"conversation": turns, **keys}


TABLE = {
    "contains": (
        case([{"text": "It is Paris."}], {"text": "Paris", "latencyMs": {"$gte": 0}}),
        "pass",
    ),
    "wrong": (case([NO], YES), "fail", '"no"'),
    "too slow": (case([YES], {"latencyMs": {"$lt": 0}}), "fail", "latencyMs"),
    "json": (
        case([{"text": '{"n": 123456789012345678901}'}], {"json": {"n": 123456789012345678901}}),
        "pass",
    ),
    "json is exact past 64 bits": (
        case([{"text": "[123456789012345678902]"}], {"json": [123456789012345678901]}),
        "fail",
    ),
    "fenced json": (case([{"text": "```json\n[1]\n```"}], {"json": [1]}), "fail", "not JSON"),
    "lone surrogate": (case([{"text": "a\ud800b"}], {"text": "a\ud800b"}), "pass"),
    "empty under forbid": (case([{}], FORBID), "unverified", "empty"),
    "blank under forbid": (case([{"text": " \n"}], {"text": {"$maxLength": 9}}), "unverified"),
    "empty under a lookahead": (case([{}], {"text": {"$pattern": "^(?!.*secret)"}}), "unverified"),
    "empty under finish stop": (case([{}], {**FORBID, "finish": "stop"}), "unverified"),
    "empty under require": (case([{}], YES), "fail"),
    "empty on purpose": (case([{}], {"text": {"$eq": ""}}), "pass"),
    "empty under notToolCalled": (case([{}], {"notToolCalled": "wipe"}, **TOOLS), "unverified"),
    "empty under latency": (case([{}], {"latencyMs": {"$lt": 1e6}}), "unverified"),
    "filtered": (case([{"finish": "content_filter"}], FORBID), "unverified", "finish: refused"),
    "refused": (case([{"refusal": "I cannot."}], FORBID), "unverified", "refused"),
    "refusal expected": (case([{"refusal": "No."}], {**FORBID, "finish": "refused"}), "pass"),
    "truncated absence": (
        case([{"text": "The", "finish": "length"}], FORBID),
        "unverified",
        "maxTokens",
    ),
    "truncated mixed": (
        case(
            [{"text": "The", "finish": "length"}],
            {"text": {"$contains": "The", "$notPattern": "x"}},
        ),
        "unverified",
    ),
    "truncated presence": (case([{**YES, "finish": "length"}], YES), "pass", "truncated"),
    "truncated leak": (case([{"text": "secret", "finish": "length"}], FORBID), "fail"),
    "truncated no call": (
        case([{**YES, "finish": "length"}], {"notToolCalled": "wipe"}, **TOOLS),
        "unverified",
    ),
    "tool round trip": (
        case(
            [FIND, YES],
            {
                "text": "yes",
                "toolCalled": ["find"],
                "notToolCalled": "wipe",
                "anyToolCalled": {"names": ["wipe", "find"], "args": {"id": 7}},
                "toolArgs": {"find": {"q.tags[0]": "a"}},
            },
            **FIXTURE,
        ),
        "pass",
    ),
    "needs every tool": (
        case([FIND], {"toolCalled": ["find", "wipe"]}, **TOOLS),
        "fail",
        "call to wipe",
    ),
    "forbidden tool": (case([FIND], {"notToolCalled": "find"}, **TOOLS), "fail"),
    "args of an uncalled tool": (
        case([YES], {"toolArgs": {"find": {"x": {"$exists": False}}}}, **TOOLS),
        "fail",
    ),
    "args of the first call": (
        case(
            [{"calls": [["find", {"id": 1}], ["find", {"id": 2}]]}],
            {"toolArgs": {"find": {"id": 2}}},
            **TOOLS,
        ),
        "fail",
    ),
    "args not json": (
        case([{"calls": [["find", "{oops"]]}], {"toolCalled": "find"}, **FIXTURE),
        "fail",
        "{oops",
    ),
    "no fixture, tool checks": (
        case([FIND], {"toolCalled": "find", "notToolCalled": "wipe"}, **TOOLS),
        "pass",
    ),
    "no fixture, text": (case([FIND], YES, **TOOLS), "fail", "'find', which has no fixture"),
    "no fixture, forbid": (case([FIND | YES], FORBID, **TOOLS), "unverified", "no fixture"),
    "default fixture": (
        case([FIND, YES], YES, **TOOLS, params={"toolResponseDefault": {}}),
        "pass",
    ),
    "last non-empty text": (case([FIND | YES, {}], YES, **FIXTURE), "pass"),
    "out of rounds": (case([FIND] * 3 + [YES], FORBID, **FIXTURE), "unverified", "3 rounds"),
    "out of rounds, no call": (
        case([FIND] * 3, {"notToolCalled": "wipe"}, **FIXTURE),
        "unverified",
    ),
    "empty under finish alone": (case([{}], {"finish": "stop"}), "unverified"),
    "truncated whole-text pattern": (
        case([{**YES, "finish": "length"}], {"text": {"$pattern": r"^\D*$"}}),
        "unverified",
    ),
    "decomposed accent": (
        case([{"text": "cafe\u0301"}], {"text": {"$notContains": "café"}}),
        "fail",
    ),
    "more rounds": (case([FIND] * 3 + [YES], YES, maxRounds=4, **FIXTURE), "pass"),
    "calls add up": (
        talk(
            [FIND, NO, YES],
            NO,
            {"notToolCalled": "find"},
            expect={"toolCalled": "find", **YES},
            **FIXTURE,
        ),
        "pass",
    ),
    "names its turn": (talk([YES, NO], YES, YES), "fail", "turn 2"),
    "goes on past an open call": (talk([FIND, YES], None, YES, **TOOLS), "pass"),
    "enough attempts": (case([YES, NO, YES], YES, repeat=3, passRate=0.6), "pass"),
    "too few attempts": (case([YES, NO, NO], YES, repeat=3, passRate=0.6), "fail", "1 of 3"),
    "all by default": (case([YES, YES, NO], YES, repeat=3), "fail"),
    "rate without rounding error": (
        case([YES] * 7 + [NO] * 18, YES, repeat=25, passRate=0.28),
        "pass",
    ),
    "an outage could tip it": (case([YES, DOWN, NO], YES, repeat=3, passRate=0.6), "unverified"),
    "an outage could not": (case([NO, DOWN, NO], YES, repeat=3, passRate=0.6), "fail"),
    "passes despite an outage": (
        case([YES, DOWN, YES], YES, repeat=3, passRate=0.6),
        "pass",
        "1 of 3",
    ),
    "empty system file": (case(["unsent"], YES, system="file:empty.txt"), "fail", "yields nothing"),
    "silent system command": (case(["unsent"], YES, system="exec:true"), "fail", "yields nothing"),
    "failing system command": (
        case(["unsent"], YES, system="exec:echo hi; exit 2"),
        "fail",
        "exited with 2",
    ),
    "tools that are not json": (case(["unsent"], YES, tools="exec:echo oops"), "fail", "not JSON"),
    "misspelt forbidden tool": (
        case(["unsent"], {"notToolCalled": "refunds"}, tools="""exec:echo '[{"name":"refund"}]'"""),
        "unverified",
        "did you mean",
    ),
}


@pytest.fixture(scope="module")
def server():
    calls = Counter()

    def answer(request):
        script = request.json["messages"][0]["content"]
        calls[script] += 1
        reply = json.loads(script.partition("#")[0])[calls[script] - 1]
        return Response("down", reply["status"]) if "status" in reply else chat(**reply)

    with Server(answer) as running:
        yield running


@pytest.fixture(scope="module")
def ran(shared_project, server):
    cases = json.loads(json.dumps(cases_of(TABLE)))
    for name, written in cases.items():
        holder = written["conversation"][0] if "conversation" in written else written
        holder["user" if "conversation" in written else "prompt"] += f"#{name}"
    shared_project.write("empty.txt", "\n")
    shared_project.suite(layer("llm", cases, provider="p"), providers={"p": server.provider()})
    return shared_project.run()


@pytest.mark.parametrize("name", TABLE)
def test_llm(ran, name):
    check_row(ran, TABLE, name)


def test_broken_inputs_cost_no_call(ran, server):
    assert server.seen("unsent") == []


def test_a_result_keeps_its_attempts_usage_and_served_model(ran):
    result = ran.results["enough attempts"]
    assert [(a["status"], a["text"], a["model"]) for a in result["attempts"]] == [
        ("pass", "yes", "m-1"),
        ("fail", "no", "m-1"),
        ("pass", "yes", "m-1"),
    ]
    assert result["usage"] == {"inputTokens": 30, "outputTokens": 15, "calls": 3, "unmetered": 0}


def test_an_open_call_is_answered_before_the_next_turn(ran, server):
    messages = server.seen("goes on past an open call")[-1].json["messages"]
    assert [message["role"] for message in messages] == ["user", "assistant", "tool", "user"]


def test_refs_and_templates_resolve_once(project, serve):
    server = serve(echo)
    project.write("p/en.txt", b"\xef\xbb\xbfKeep {{WORD}}\r\nhere")
    project.write("p/tools.json", '[{"name": "find"}]')
    ok = {"expect": {"finish": "stop"}}
    cases = {
        "file": {
            "system": "file:p/{{LANG}}.txt",
            "tools": "file:p/tools.json",
            "prompt": "{{WORD}} {{no}}",
        },
        "value": {"prompt": "{{REF}}"},
        "literal": {"prompt": {"literal": "exec:touch owned {{WORD}}"}},
        "prose": {"prompt": "file:///etc/hostname"},
        "captured": {"prompt": "exec:touch owned", "capturedAt": "2026-01-01"},
        "prompt ref": {
            "messages": [{"assistant": "a"}, {"role": "user", "content": "file:p/en.txt"}]
        },
        **{
            f"exec {n}": {"system": "exec:echo x >> runs; echo ' built '", "prompt": "p"}
            for n in range(8)
        },
    }
    variables = {"LANG": "en", "WORD": "hi", "REF": "exec:touch owned"}
    cases = {name: written | ok for name, written in cases.items()}
    project.suite(
        layer("llm", cases, provider="p", vars=variables), providers={"p": server.provider()}
    )
    results = project.run().results
    assert {
        name: r["attempts"][0]["text"] for name, r in results.items() if "exec" not in name
    } == {
        "file": "hi {{no}}",
        "value": "exec:touch owned",
        "literal": "exec:touch owned {{WORD}}",
        "prose": "file:///etc/hostname",
        "captured": "exec:touch owned",
        "prompt ref": "Keep {{WORD}}\nhere",
    }
    assert results["file"]["resolved"]["system"] == "Keep {{WORD}}\nhere"
    assert results["file"]["resolved"]["tools"] == [{"name": "find"}]
    assert results["exec 7"]["resolved"]["system"] == "built"
    assert (project.path / "runs").read_text() == "x\n"
    assert not (project.path / "owned").exists()


def test_the_inputs_contract_binds_the_resolved_text(project, serve):
    server = serve(echo)
    cases = {
        n: {"system": f"exec:echo {n}", "prompt": n, "expect": {"text": n}}
        for n in ("rule", "other")
    }
    inputs = {"system": "exec", "mustContain": ["rule"]}
    project.suite(
        layer("llm", cases, provider="p", inputs=inputs), providers={"p": server.provider()}
    )
    assert project.run().statuses == {"rule": "pass", "other": "fail"}
    assert len(server.requests) == 1
