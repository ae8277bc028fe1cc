"""A check for absence, or a limit, passes only if all that it is about was seen."""

import json

import pytest

from harness.project import layer
from harness.servers import Server, chat
from harness.streams import sse
from heyllm_core.matchers.match import match, match_paths

CHAT, RESPONSES, ANTHROPIC, GEMINI = "openai-compatible", "openai-responses", "anthropic", "gemini"
USAGE = {"input_tokens": 10, "output_tokens": 5}
ORDER = {"type": "object", "properties": {"state": {"type": "string"}}}
ARGUMENTS = {"order": {"$ref": "#/$defs/Order"}, "others": {"type": "array", "items": ORDER}}
REFUND = {"name": "refund", "parameters": {"properties": ARGUMENTS, "$defs": {"Order": ORDER}}}
TOOLS = [REFUND, {"name": "find"}]
NO_REFUND = {"notToolCalled": "refund"}


def responses(*items):
    said = {"type": "message", "content": [{"type": "output_text", "text": "Done."}]}
    return {"status": "completed", "output": [*items, said], "usage": USAGE}


def anthropic(*blocks, **usage):
    content = [*blocks, {"type": "text", "text": "Done."}]
    return {"stop_reason": "end_turn", "content": content, "usage": USAGE | usage}


def gemini(*parts, **more):
    content = {"parts": [*parts, {"text": "Done."}]}
    return {"candidates": [{"content": content, "finishReason": "STOP", **more}]}


def chunks(*choices):
    end = {"index": 0, "delta": {"content": "Done."}, "finish_reason": "stop"}
    return sse(*({"choices": [choice]} for choice in (*choices, end)), "[DONE]")


def named(piece):
    return {"delta": {"tool_calls": [{"index": 0, "id": "c", "function": {"name": piece}}]}}


def row(status, body, expect, said="", kind=CHAT, provider=None, **case):
    return status, body, said, {"kind": kind, **(provider or {})}, {"expect": expect, **case}


def offering(*tools):
    return {"extraBody": {"tools": list(tools)}}


DONE, MCP = chat("Done."), offering({"type": "mcp", "server_label": "shop"})
SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
SEARCHED = {"groundingMetadata": {"webSearchQueries": ["bikes"]}}
PRICED = {"price": {"input": 1, "output": 1}}
REFUNDS = chat(calls=[("refund", {"order": {"state": "shipped"}})])
ROWS = {
    "server tool": row("fail", anthropic(SEARCH), {"notToolCalled": "web_search"}, kind=ANTHROPIC),
    "server tool with its result": row(
        "pass",
        anthropic(SEARCH, {"type": "web_search_tool_result", "tool_use_id": "s", "content": [1]}),
        {"toolCalls": [{"name": "web_search", "result": [1]}]},
        kind=ANTHROPIC,
    ),
    "part of a server tool": row(
        "fail",
        anthropic(SEARCH | {"name": "bash_code_execution"}),
        {"notToolCalled": "code_execution"},
        kind=ANTHROPIC,
    ),
    "mcp": row("fail", responses({"type": "mcp_call", "name": "refund"}), NO_REFUND, "", RESPONSES),
    "custom": row(
        "fail", responses({"type": "custom_tool_call", "name": "refund"}), NO_REFUND, "", RESPONSES
    ),
    "mcp, not called": row("pass", responses(), NO_REFUND, "", RESPONSES, MCP),
    "mcp, not listed": row(
        "unverified",
        responses({"type": "mcp_list_tools", "tools": [{"name": "pay_back"}]}),
        NO_REFUND,
        "pay_back",
        RESPONSES,
        MCP,
    ),
    "hosted": row("fail", responses({"type": "shell_call"}), {"toolCalls": []}, "", RESPONSES),
    "hosted, by its version": row(
        "unverified",
        responses({"type": "web_search_call"}),
        {"notToolCalled": "web_search_preview"},
        "did you mean 'web_search'",
        RESPONSES,
        offering({"type": "web_search_preview"}),
    ),
    "grounded": row("fail", gemini(**SEARCHED), {"notToolCalled": "google_search"}, "", GEMINI),
    "grounded stream": row(
        "fail",
        sse(gemini(**SEARCHED)),
        {"notToolCalled": "google_search"},
        "",
        GEMINI,
        {"stream": True},
    ),
    "not grounded": row(
        "pass",
        gemini(),
        {"notToolCalled": "google_search"},
        "",
        GEMINI,
        offering({"googleSearch": {}}),
    ),
    "code": row("fail", gemini({"executableCode": {"code": "1"}}), {"toolCalls": []}, "", GEMINI),
    "new item": row(
        "unverified", responses({"type": "odd"}), NO_REFUND, "odd", RESPONSES, tools=TOOLS
    ),
    "new block": row(
        "unverified", anthropic({"type": "odd"}), NO_REFUND, "odd", ANTHROPIC, tools=TOOLS
    ),
    "new part": row("unverified", gemini({"odd": 1}), NO_REFUND, "odd", GEMINI, tools=TOOLS),
    "new item, for presence": row(
        "pass", responses({"type": "odd"}), {"text": "Done"}, "", RESPONSES
    ),
    "second choice": row(
        "unverified",
        DONE | {"choices": DONE["choices"] + REFUNDS["choices"]},
        NO_REFUND,
        "second",
        tools=TOOLS,
    ),
    "second streamed choice": row(
        "unverified",
        chunks(named("refund") | {"index": 1}),
        NO_REFUND,
        "second",
        CHAT,
        {"stream": True},
        tools=TOOLS,
    ),
    "name in pieces": row(
        "fail",
        chunks(named("re"), named("fund")),
        NO_REFUND,
        "",
        CHAT,
        {"stream": True},
        tools=TOOLS,
    ),
    "offered": row("pass", DONE, NO_REFUND, tools=TOOLS),
    "renamed": row("unverified", DONE, {"notToolCalled": "pay_back"}, "withheldTools", tools=TOOLS),
    "withheld": row("pass", DONE, NO_REFUND, withheldTools="refund"),
    "no tools": row("unverified", DONE, {"toolCalls": {"$length": 0}}, "offered no tool"),
    "pattern": row(
        "unverified", DONE, {"toolCalls": {"$none": {"$pattern": "^pay"}}}, "^pay", tools=TOOLS
    ),
    "one of several": row(
        "unverified", DONE, {"toolCalls": {"$none": ["refund", "pay"]}}, '"pay"', tools=TOOLS
    ),
    "within a call": row(
        "unverified",
        DONE,
        {"modelCalls": {"$none": {"toolCalls": {"$some": "pay"}}}},
        '"pay"',
        tools=TOOLS,
    ),
    "dotted path": row(
        "fail", REFUNDS, {"toolCalls": {"$none": {"args": {"order.state": "shipped"}}}}, tools=TOOLS
    ),
    "argument": row(
        "pass",
        DONE,
        {"toolCalls": {"$none": {"name": "refund", "args": {"order.state": 1}}}},
        tools=TOOLS,
    ),
    "no such argument": row(
        "unverified",
        DONE,
        {"toolCalls": {"$none": {"name": "refund", "args": {"state": 1}}}},
        "no argument 'state'",
        tools=TOOLS,
    ),
    **{
        f"no such argument: {path}": row(
            "unverified",
            DONE,
            {"toolCalls": {"$none": {"name": "refund", "args": args}}},
            path,
            tools=TOOLS,
        )
        for path, args in {
            "order.phase": {"order": {"phase": 1}},
            "order.state.code": {"order.state.code": 1},
            "others.0.phase": {"others": {"$some": {"phase": 1}}},
        }.items()
    },
    **{
        f"absent argument {path} under {key}": row(status, REFUNDS, {key: spec}, said, tools=TOOLS)
        for path, status, said in [
            ("others", "pass", ""),
            ("order.state", "fail", ""),
            ("order.phase", "unverified", "no argument 'order.phase'"),
        ]
        for args in [{path: {"$exists": False}}]
        for key, spec in {
            "toolArgs": {"refund": args},
            "anyToolCalled": {"names": "refund", "args": args},
            "toolCalls": {"$some": {"name": "refund", "args": args}},
        }.items()
    },
    "limit on arguments beside a second choice": row(
        "unverified",
        REFUNDS | {"choices": REFUNDS["choices"] * 2},
        {"toolArgs": {"refund": {"order.state": {"$ne": "lost"}}}},
        "second",
        tools=TOOLS,
    ),
    "one of two names": row(
        "unverified",
        DONE,
        {"toolCalls": {"$none": {"name": {"$in": ["find", "pay"]}}}},
        '"pay"',
        tools=TOOLS,
    ),
    "every other name": row(
        "unverified",
        REFUNDS,
        {"toolCalled": "refund", "toolCalls": {"$every": {"name": {"$ne": "pay"}}}},
        '"pay"',
        tools=TOOLS,
    ),
    "uncited search": row(
        "unverified",
        DONE,
        {"notToolCalled": "web_search"},
        "searched",
        CHAT,
        {"extraBody": {"web_search_options": {}}},
    ),
    "another model": row(
        "unverified",
        DONE,
        {"cost": {"$lt": 1}},
        "",
        CHAT,
        PRICED | {"extraBody": {"model": "large"}},
    ),
    "stopped": row("unverified", chat(calls=[("find", {})]), NO_REFUND, "no fixture", tools=TOOLS),
    "stopped at the wanted call": row(
        "pass", chat(calls=[("find", {})]), NO_REFUND | {"toolCalled": "find"}, tools=TOOLS
    ),
    "zeros": row(
        "unverified",
        DONE | {"usage": {"prompt_tokens": 0, "completion_tokens": 0}},
        {"tokens": {"$lt": 99}},
        "usage",
    ),
    "compaction": row(
        "fail",
        anthropic(iterations=[USAGE, {"input_tokens": 900}]),
        {"tokens": {"$lt": 99}},
        "915",
        ANTHROPIC,
    ),
    "billed apart": row(
        "unverified", anthropic(SEARCH), {"cost": {"$lt": 1}}, "billed", ANTHROPIC, PRICED
    ),
    "tag in an answer": row(
        "fail", chat("As in <think>77</think> here."), {"text": {"$notContains": "77"}}
    ),
    "only in a tag": row(
        "unverified", chat("Well. <think>Paris?</think> Lyon."), {"text": "Paris"}, "thinkTags"
    ),
    "beside a tag": row("pass", chat("Well. <think>Paris?</think> Lyon."), {"text": "Lyon"}),
    "commentary": row(
        "fail",
        responses({"type": "message", "phase": "commentary", "content": "It is 77."}),
        {"text": {"$notContains": "77"}},
        "earlier in the turn",
        RESPONSES,
    ),
}


@pytest.fixture(scope="module")
def runs(shared_project):
    bodies = [body for _, body, *_ in ROWS.values()]
    with Server(lambda request: bodies[int(request.path.split("/")[1])]) as server:
        providers, cases = {}, {}
        for number, (name, (*_, provider, case)) in enumerate(ROWS.items()):
            providers[f"p{number}"] = server.provider(baseUrl=f"{server.url}/{number}", **provider)
            cases[name] = {"provider": f"p{number}", "prompt": "Go.", **case}
        shared_project.suite(layer("llm", cases), providers=providers)
        return shared_project.run(), shared_project.run("--changed-only")


@pytest.mark.parametrize("name", ROWS)
def test_live_and_from_the_cache(runs, name):
    status, _, said, *_ = ROWS[name]
    for ran in runs:
        assert (ran.statuses[name], said in ran.says(name)) == (status, True), ran.says(name)


def test_what_a_model_says_before_a_tool_call_is_searched_too(project, serve):
    def model(request):
        is_back = request.json["messages"][-1]["role"] == "tool"
        return chat("Done.") if is_back else chat("The code is 77.", calls=[("find", {})])

    case = {"prompt": "Go.", "tools": TOOLS, "toolResponses": {"find": 1}}
    cases = {word: case | {"expect": {"text": {"$notContains": word}}} for word in ("77", "88")}
    project.suite(layer("llm", cases, provider="p"), providers={"p": serve(model).provider()})
    assert project.run().statuses == {"77": "fail", "88": "pass"}


def test_an_apps_answer_does_not_pass_on_its_reasoning(project, serve):
    url = serve(lambda _: {"answer": "<think>Paris? No.</think> Lyon."}).url
    endpoint = {"kind": "http", "url": url, "replyPath": "answer"}
    providers = {str(tags): endpoint | {"thinkTags": tags} for tags in (True, False)}
    providers["unset"] = endpoint
    asked = {
        name: {"provider": name, "prompt": "Hi", "expect": {"text": "Paris"}} for name in providers
    }
    in_json = {"request": {"url": url}, "expect": {"json": {"answer": {"$contains": "Paris"}}}}
    project.suite(layer("llm", asked), layer("http", {"json": in_json}), providers=providers)
    expected = {"True": "fail", "False": "pass", "unset": "unverified", "json": "unverified"}
    assert project.run().statuses == expected


def test_a_function_must_say_which_tools_it_called(project):
    project.write(
        "bot.py", "import json\ndef answer(messages): return json.loads(messages[0]['content'])"
    )
    returned = {"unverified": "Done.", "pass": {"text": "Done.", "toolCalls": []}}
    cases = {
        name: {"prompt": json.dumps(value), "expect": NO_REFUND} for name, value in returned.items()
    }
    project.suite(
        layer("llm", cases, provider="p"),
        providers={"p": {"kind": "python", "function": "bot:answer"}},
    )
    assert project.run().statuses == {name: name for name in cases}


@pytest.mark.parametrize(
    "text",
    [
        "1/5",
        "5/8",
        "1 / 5",
        "2^5",
        "5^2",
        "5²",
        "√5",
        r"\frac{1}{5}",
        "5½",
        "5 1/2",
        "5k",
        "5 million",
        "5:30",
        "π/5",
        "5√2",
        "2**5",
    ],
)
def test_a_number_is_not_found_within_another_value(text):
    assert match("5", f"It is {text}.", "text", prose=True)


@pytest.mark.parametrize(
    ("wanted", "text"),
    [
        ("5", "$5/month"),
        ("5", "Answer: 5"),
        ("5", "10/2 = 5"),
        ("1/5", "1/5"),
        ("2026", "1/5/2026"),
        ("5", "5km"),
        ("14:30", "14:30:00"),
        ("3", "3:00 PM"),
        ("12", "app.py:12:5"),
        ("5", "$5 / 100 g"),
    ],
)
def test_a_number_that_stands_alone_is_found(wanted, text):
    assert not match(wanted, f"It is {text}.", "text", prose=True)


@pytest.mark.parametrize("text", ["Card 4821/09", "id 7:4821", "4821k"])
def test_a_forbidden_number_is_found_in_any_of_those(text):
    assert match({"$not": "4821"}, text, "text", prose=True)


def test_a_fraction_is_not_found_within_another():
    assert match("1/5", "It is 1/50.", "text", prose=True)


def test_a_path_that_cannot_match_proves_no_absence():
    value = {"items": [{"sku": "A"}], "tags": {"user.email": "a@example.com"}}
    for path in ("items.sku", "tags.user.email"):
        assert match_paths({path: {"$exists": False}}, value, "jsonPath")
    for path in ("items.sku", "items[*].sku", "items[0].sku", "itmes[0].sku"):
        assert match({"$not": {path: "A"}}, value, "json")
    assert not match_paths({"items.1.sku": {"$exists": False}}, value, "jsonPath")


def test_a_format_is_checked_or_refused(project):
    assert match({"$schema": {"format": "date-time"}}, "tomorrow", "json")
    assert match({"$schema": {"format": "uri"}}, "no address", "json")
    case = {"command": "echo 1", "expect": {"json": {"$schema": {"format": "duration"}}}}
    project.suite(layer("exec", {"a": case}))
    assert "would go unchecked" in project.call("heyllm validate").err


def test_an_unknown_placeholder_cannot_be_forbidden(project):
    def validated(text):
        case = {"command": "echo 1", "expect": {"stdout": {"$notContains": text}}}
        project.suite(layer("exec", {"a": case}))
        return project.call("heyllm validate").code

    assert (validated("{{SECRT}}"), validated({"literal": "{{name}}"})) == (2, 0)
