"""`toolCalls`, `modelCalls`, `reasoning`, `tokens` and `cost`."""

import json

import pytest

from harness.project import layer
from harness.servers import chat

TOOLS = {
    "tools": [{"name": name} for name in ("search", "refund", "delete")],
    "toolResponses": {"search": {"total": 80}, "refund": "done"},
    "maxRounds": 9,
}
SEARCH, REFUND = ("search", {"q": "1042"}), ("refund", {"amount": 80})
PRICE = {"input": 2, "output": 10}


def agent(request):
    """Makes the calls that the prompt lists, one a round, and then answers as it says."""
    messages = request.json["messages"]
    script = json.loads([m for m in messages if m["role"] == "user"][-1]["content"])
    made = sum(m["role"] == "tool" for m in messages)
    if made < len(script["calls"]):
        return chat(calls=[script["calls"][made]])
    return chat(**script["reply"]) | script["body"]


def case(expect, *calls, body=None, keys=None, **reply):
    script = {"calls": calls, "reply": {"text": "Done.", **reply}, "body": body or {}}
    return {
        "prompt": json.dumps(script),
        "system": "Be kind.",
        **TOOLS,
        "expect": expect,
        **(keys or {}),
    }


def run(project, serve, cases, *flags, **settings):
    server = serve(agent)
    project.suite(layer("llm", cases, provider="p"), providers={"p": server.provider(**settings)})
    return project.run(*flags), server


def test_a_failure_marks_the_step_that_is_missing_doubled_or_forbidden(project, serve):
    ran, _ = run(
        project,
        serve,
        {
            "right": case(
                {"toolCalls": [{"name": "search", "result": {"total": 80}}, "refund"]},
                SEARCH,
                REFUND,
            ),
            "order": case({"toolCalls": {"$inOrder": ["search", "refund"]}}, REFUND, SEARCH),
            "loop": case({"toolCalls": {"$unique": True}}, SEARCH, REFUND, SEARCH),
            "limit": case(
                {"toolCalls": {"$none": {"args": {"amount": {"$gt": 50}}}}}, SEARCH, REFUND
            ),
            "long": case(
                {"toolCalls": {"$none": "refund"}}, *[SEARCH] * 40, REFUND, keys={"maxRounds": 50}
            ),
        },
    )
    assert [name for name, status in ran.statuses.items() if status != "fail"] == ["right"]
    assert ran.results["order"]["failures"][0]["detail"].splitlines() == [
        '[0] refund({"amount":80}) -> "done"  <- too early',
        '[1] search({"q":"1042"}) -> {"total":80}',
        '    <- missing: "refund"',
    ]
    assert '[2] search({"q":"1042"}) -> {"total":80}  <- repeats [0]' in ran.out
    assert '[1] refund({"amount":80}) -> "done"  <- forbidden' in ran.says("limit")
    assert len(ran.results["long"]["failures"][0]["detail"].splitlines()) == 4


ABSENCES = {
    "none": {"toolCalls": {"$none": "delete"}},
    "unique": {"toolCalls": {"$unique": True}},
    "not": {"toolCalls": {"$not": {"$some": "delete"}}},
    "any": {"toolCalls": {"$any": [{"$some": "refund"}, {"$none": "delete"}]}},
    "at most": {"modelCalls": {"$maxLength": 5}},
    "not in text": {"text": {"$any": ["yes", {"$not": "secret"}]}},
    "tokens": {"tokens": {"$lt": 500}},
}


def test_no_absence_is_proved_by_a_reply_that_is_cut_or_empty(project, serve):
    cases = {}
    for name, expect in ABSENCES.items():
        cases[f"pass {name}"] = case(expect, SEARCH)
        cases[f"unverified cut {name}"] = case(expect, SEARCH, finish="length")
        cases[f"unverified empty {name}"] = case(expect, text="")
        cases[f"unverified stopped {name}"] = case(expect, SEARCH, REFUND, keys={"maxRounds": 1})
    cases["pass presence"] = case({"toolCalls": {"$inOrder": ["search"]}}, SEARCH, finish="length")
    cases["unverified every"] = case({"toolCalls": {"$every": "search"}}, SEARCH, finish="length")
    cases["unverified last"] = case({"text": {"$number": 12}}, text="It is 12", finish="length")
    ran, _ = run(project, serve, cases)
    assert ran.statuses == {name: name.split()[0] for name in cases}


def test_model_calls_hold_what_was_sent_and_what_came_back(project, serve):
    first = {
        "model": "m",
        "system": "Be kind.",
        "tools": {"$anyOrder": ["delete", "search"]},
        "messages": [{"role": "user"}],
        "toolCalls": ["search"],
        "usage": {"inputTokens": 10},
    }
    second = {
        "text": "Done.",
        "messages": {"$some": {"role": "tool", "content": {"$contains": "80"}}},
    }
    cases = {
        "right": case({"modelCalls": [first, second]}, SEARCH),
        "wrong": case({"modelCalls": [first]}, SEARCH),
        "said": case({"modelCalls": {"$none": {"system": "kind"}}}),
    }
    for flags in ((), ("--changed-only",)):
        ran, _ = run(project, serve, cases, *flags)
        assert ran.statuses == {"right": "pass", "wrong": "fail", "said": "fail"}
        assert '[1] "Done."  <- not expected' in ran.says("wrong")


def test_tokens_and_cost_are_checked_on_replays_too_and_at_todays_price(project, serve):
    cases = {
        "a": case({"tokens": 30, "cost": {"$lte": 0.00014}}, SEARCH),
        "b": case({"tokens": 15}),
    }
    ran, server = run(project, serve, cases, "--update-baseline", price=PRICE)
    assert ran.statuses == {"a": "pass", "b": "pass"}
    assert "\nCost: 0.000210\n" in ran.out
    assert ran.results["a"]["usage"]["nanoCost"] == 140_000
    dearer = server.provider(price=PRICE | {"output": 20})
    project.suite(layer("llm", cases, provider="p"), providers={"p": dearer})
    again = project.run("--changed-only", command="triage")
    assert (again.statuses, len(server.requests)) == ({"a": "fail", "b": "pass"}, 3)
    cause = again.results["a"]["triage"]
    assert (cause["verdict"], list(cause["evidence"]["changes"])) == (
        "your-change",
        ["tooling.price"],
    )


def test_a_missing_figure_is_unverified_and_makes_the_total_a_floor(project, serve):
    unmetered = {"usage": None}
    cases = {
        "tokens": case({"tokens": {"$lt": 99}}, body=unmetered),
        "cost": case({"cost": {"$lt": 1}}, SEARCH, body=unmetered),
    }
    ran, _ = run(project, serve, cases, price=PRICE)
    assert set(ran.statuses.values()) == {"unverified"}
    assert "Cost: at least 0.0000700; a floor, since 2 calls had no price or no usage" in ran.out
    ran, _ = run(project, serve, {"cost": case({"cost": {"$lt": 1}})})
    assert "give its provider `price" in ran.says("cost")
    assert "Cost" not in ran.out


def test_reasoning_is_checked_apart_and_frozen_for_triage(project, serve):
    thinks = {"text": "<think>Check the policy.</think>No."}
    cases = {
        "pass": case({"reasoning": "policy", "text": {"$not": "policy"}}, **thinks),
        "fail": case({"reasoning": {"$notContains": "policy"}}, **thinks),
        "unverified": case({"reasoning": {"$notContains": "policy"}}),
    }
    ran, server = run(project, serve, cases, "--update-baseline")
    assert ran.statuses == {name: name for name in cases}
    server.answer = lambda _: chat("No.")
    cause = project.run("--id", "pass", command="triage").results["pass"]["triage"]
    assert cause["verdict"] == "model-drift"


def test_a_function_reports_its_results_and_the_judge_sees_them(project, serve):
    project.write(
        "bot.py",
        "def answer(request):\n"
        "    call = {'name': 'search', 'args': {}, 'result': {'total': 80}}\n"
        "    return {'text': 'It is 80.', 'toolCalls': [call]}\n",
    )
    judge = serve(lambda request: chat('{"scores": {"satisfies-1": true}}'))
    expect = {"toolCalls": [{"result": {"total": 80}}], "satisfies": "It is right."}
    project.suite(
        layer("llm", {"a": {"prompt": "Total?", "expect": expect}}, provider="p", judge="j"),
        providers={"p": {"kind": "python", "function": "bot:answer"}, "j": judge.provider()},
    )
    assert project.run().statuses == {"a": "pass"}
    assert 'tool result: {"total":80}' in judge.requests[0].json["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("expect", "said"),
    [
        ({"toolCalls": "search"}, "is a list of calls"),
        ({"toolCalls": {"$none": {"tool": "delete"}}}, "a call has no 'tool'"),
        ({"toolCalls": {"$none": "delet"}}, "did you mean 'delete'"),
        ({"toolCalls": {"$not": {"$some": {"name": "refnud"}}}}, "did you mean 'refund'"),
        ({"toolCalls": {"$not": "refund"}}, "to forbid a call, use $none"),
        ({"toolCalls": {"$not": ["refund"]}}, "to forbid a call, use $none"),
        ({"toolCalls": {"$none": 5}}, "matches no call"),
        ({"toolCalls": {"$type": "array"}}, "checks nothing"),
        ({"modelCalls": {"$none": "search"}}, "matches no call"),
        ({"tokens": {"$gte": 0}}, "checks nothing"),
        ({"cost": {"$not": {"$lt": 0}}}, "checks nothing"),
        ({"finish": {"$not": "lenght"}}, "unknown finish"),
    ],
)
def test_lint_refuses_what_cannot_fail(project, serve, expect, said):
    providers = {"p": serve(agent).provider()}
    project.suite(layer("llm", {"a": case(expect)}, provider="p"), providers=providers)
    ran = project.call("heyllm validate")
    assert ran.code == 2
    assert said in ran.err


def test_the_model_calls_of_an_app_that_hides_them_are_not_counted_as_one(project):
    cases = {"a": {"prompt": "Hi", "expect": {"modelCalls": {"$maxLength": 3}}}}
    providers = {"p": {"kind": "python", "function": "bot:answer"}}
    project.suite(layer("llm", cases, provider="p"), providers=providers)
    assert "calls the model itself" in project.call("heyllm validate").err
