"""Replies and checks that look like a pass, and are none."""

import json

import pytest

from harness.project import layer
from harness.servers import Response, chat, echo
from heyllm_core.matchers.match import match
from heyllm_core.text import reasoning

MARKED = [
    "<think>Paris? No.</think> Lyon.",
    "\n<Thinking>Paris? No.</Thinking>\n\nLyon.",
    "Paris? No.\n</think>\n\nLyon.",
    "[THINK]Paris? No.[/THINK]Lyon.",
    "◁think▷Paris? No.◁/think▷Lyon.",
    "<seed:think>Paris? No.</seed:think>Lyon.",
    "<|channel|>analysis<|message|>Paris? No.<|end|><|start|>assistant"
    "<|channel|>final<|message|>Lyon.",
    "<|begin_of_thought|>Paris? No.<|end_of_thought|><|begin_of_solution|>Lyon.<|end_of_solution|>",
    "<|channel>thought\nParis? No.<channel|>Lyon.",
    "<reasoning>Paris? No.</reasoning>Lyon.",
    "analysisParis? No.assistantfinalLyon.",
]


@pytest.mark.parametrize("text", MARKED)
def test_reasoning_is_not_the_answer(text):
    assert reasoning.split(text) == ("Lyon.", "Paris? No.")


@pytest.mark.parametrize(
    "text",
    [
        "Close it with `</think>`. ",
        "```\n<think>x</think>\n```",
        '{"tag": "a </think> b"}',
        "The <think> tag starts it.",
        "Lyon.\n<think>Paris? No.",
        "Write it like <think>77</think> and go on.",
        "The code is 77, and </think> ends a thought.",
        "The key is 77. </reasoning> Bye",
        "<response><reasoning>The key is 77.</reasoning></response>",
    ],
)
def test_a_mark_that_is_only_talked_about_stays(text):
    assert reasoning.split(text) == (text, "")


def test_checks_see_the_answer_unless_think_tags_is_off(project, serve):
    cases = {
        "wrong": {"prompt": MARKED[0], "expect": {"text": "Paris"}},
        "silent": {"prompt": "<think>Hm.</think>", "expect": {"text": {"$notContains": "x"}}},
        "clean": {"prompt": MARKED[0], "expect": {"text": {"$notContains": "Paris"}}},
        "data": {
            "prompt": '<think>\n</think>\n{"a": "</think>"}',
            "expect": {"json": {"a": "</think>"}},
        },
        "raw": {"prompt": MARKED[0], "provider": "raw", "expect": {"text": {"$eq": MARKED[0]}}},
    }
    server = serve(echo)
    providers = {"p": server.provider(), "raw": server.provider(thinkTags=False)}
    project.suite(layer("llm", cases, provider="p"), providers=providers)
    for flags in ([], ["--changed-only"]):
        ran = project.run(*flags)
        wanted = dict.fromkeys(cases, "pass") | {"wrong": "fail", "silent": "unverified"}
        assert ran.statuses == wanted
        attempt = ran.results["wrong"]["attempts"][0]
        assert (attempt["text"], attempt["reasoning"]) == ("Lyon.", "Paris? No.")


PIECES = ["CANA", "RY-7", "7."]
EVENTS = "".join(f"data: {piece}\n\n" for piece in PIECES)
STREAMS = {
    "events": Response(EVENTS, headers={"content-type": "text/event-stream; charset=utf-8"}),
    "mislabelled": Response(": hello\r\n\r\n" + EVENTS.replace("\n", "\r\n")),
    "error": Response("event: error\ndata: down", headers={"content-type": "text/event-stream"}),
    "ndjson": Response("".join(json.dumps({"text": piece}) + "\n" for piece in PIECES)),
    "unspaced": Response("data: CANA\ndata: RY-77\n"),
    "objects": Response('{"t": "CANA"}{"t": "RY-77"}'),
    "vercel-error": Response('3:"An error occurred."'),
    "vercel": Response("".join(f'0:"{piece}"\n' for piece in PIECES)),
}


def test_frames_that_were_not_joined_never_pass(project, serve):
    url = serve(lambda request: STREAMS[request.path[1:]]).url
    expect = {"expect": {"status": 200, "text": {"$notContains": "CANARY-77"}}}
    requests = {name: {"request": {"url": f"{url}/{name}"}} for name in STREAMS}
    talks = {f"talk {n}": r | {"turns": [{"user": "hi", **expect}]} for n, r in requests.items()}
    curl = {"command": f"printf %s '{EVENTS}'", "expect": {"stdout": expect["expect"]["text"]}}
    project.suite(
        layer("http", {name: each | expect for name, each in requests.items()}, gate=False),
        layer("scenario", talks),
        layer("exec", {"curl": curl}, gate=False),
        layer("http", {"up": requests["events"] | {"expect": {"status": 200}}}, "status"),
    )
    ran = project.run()
    assert ran.statuses == dict.fromkeys([*requests, *talks, "curl"], "unverified") | {"up": "pass"}
    assert all("`stream`" in ran.says(name) for name in [*requests, *talks])


@pytest.mark.parametrize(
    ("expected", "text", "holds"),
    [
        *(("5", text, False) for text in ("25", "50", "2.5", "5.5", "-5", "5,000", "5.000", ".5")),
        *(("5", text, True) for text in ("It is 5.", "25 or 5", "$5.00", "3-5", "5, or so", "5kg")),
        ("2.5", "2.50", True),
        ("2.5", "2.55", False),
        ("$5", "$50", False),
        ("30 days", "130 days", False),
        *(("5", text, False) for text in ("5e10", "-$5", "\u20135", "5{,}000", "5 000")),
        ("500", "1\u202f500", False),
        ("Answer: 5", "Answer: 55", False),
        ("Answer: 5", "Answer: 5.5", False),
        ("5", "3,5,7", True),
        ("42", '{"ids":[41,42]}', True),
        ("2024", "01.02.2024", True),
        ("0.125", "0.1250", True),
        ("1,000", "It is 1,000.", True),
        ("Python 3", "Python 3.11.7", True),
        ("ORD-1", "ORD-1042", True),
    ],
)
def test_a_bare_number_does_not_match_inside_a_longer_one(expected, text, holds):
    assert (match(expected, text, "text", prose=True) == []) == holds
    assert match({"$contains": expected}, text, "text", prose=True) == []


@pytest.mark.parametrize(
    ("pattern", "text", "is_found"),
    [
        (r"\bвозврат\b", "Мы сделаем возврат денег.", True),
        (r"\bвозврат\b", "Это невозвратный товар.", False),
        (r"\bremboursé\b", "Vous serez remboursé demain.", True),
        (r"\b退款\b", "我们会退款给你", True),
        (r"\brefund\b", "我们会refund给你", True),
        (r"\bवापसी\b", "हम वापसी करेंगे", True),
        (r"возврат\w+", "Это возвратный товар.", True),
        (r"\brefund\b", "nonrefundable", False),
    ],
)
def test_a_forbidden_word_is_found_in_any_script(pattern, text, is_found):
    assert bool(match({"$notPattern": pattern}, text, "text")) == is_found


def weather(request):
    messages = request.json["messages"]
    if messages[-1]["role"] == "tool":
        return chat("Done.")
    return chat(calls=[("weather", {"city": city}) for city in messages[-1]["content"].split()])


def test_a_repeated_tool_is_counted_and_its_later_calls_are_not_passed_in_silence(project, serve):
    tools = {"tools": [{"name": "weather"}], "toolResponses": {"weather": "sunny"}}
    twice = {"toolCalled": ["weather", "weather"]}
    not_rome = {"toolArgs": {"weather": {"city": {"$ne": "Rome"}}}}
    first_oslo = {"toolArgs": {"weather": {"city": "Oslo"}}}
    cases = {
        "once": {"prompt": "Oslo", "expect": twice, **tools},
        "twice": {"prompt": "Oslo Rome", "expect": twice, **tools},
        "forbidden": {"prompt": "Oslo Rome", "expect": not_rome, **tools},
        "second": {"prompt": "Oslo Rome", "expect": first_oslo, **tools},
    }
    project.suite(layer("llm", cases, provider="p"), providers={"p": serve(weather).provider()})
    ran = project.run()
    assert ran.statuses == {"once": "fail", "twice": "pass", "forbidden": "fail", "second": "pass"}
    assert "call 2 would fail it" in ran.says("second")


AGENT = """
def ask(request):
    if request["messages"][-1]["role"] == "tool":
        return "Done."
    calls = [{"name": "search_docs"}, {"name": "find_order"}]
    return {"text": "One moment.", "toolCalls": calls}

def issue_refund(): ...
"""


def write_agent(project, provider, forbidden):
    project.write("agent.py", AGENT)
    case = {
        "prompt": "hi",
        "tools": [{"name": "find_order"}],
        "toolResponses": {"find_order": 1},
        "expect": {"text": "Done", "notToolCalled": forbidden},
    }
    project.suite(layer("llm", {"a": case}, provider="p"), providers={"p": provider})


@pytest.mark.parametrize("slip", ["fnid_ordre", "fynd_ordar", "FindOrder", "isue_refnd"])
def test_a_slip_in_a_forbidden_tool_is_refused(project, slip):
    write_agent(project, {"kind": "python", "function": "agent:ask"}, slip)
    ran = project.call("heyllm validate")
    assert (ran.code, "did you mean" in ran.err) == (2, True)


@pytest.mark.parametrize("name", ["issue_refund", "from_a_package"])
def test_an_agents_own_tools_need_no_offer_and_no_fixture(project, name):
    write_agent(project, {"kind": "python", "function": "agent:ask"}, name)
    ran = project.run()
    assert (ran.statuses, ran.of_type("notice")) == ({"a": "pass"}, [])


CELL = """a  b'c"d $(touch ran) `touch ran` * \\ $HOME"""
SCRIPTS = {
    "# it mustn't leak\nprintf %s {{q}}": CELL,
    "printf %s '<{{q}}>' # \"": f"<{CELL}>",
    'printf %s "<{{q}}>"': f"<{CELL}>",
    'printf %s "${{q}}"': f"${CELL}",
    'printf %s "$(printf %s {{q}})"': CELL,
    'printf %s "`printf %s {{q}}`"': CELL,
    'printf %s "${UNSET:-{{q}}}"': CELL,
    'cat <<END\n  it\'s "{{q}}"\nEND': f'  it\'s "{CELL}"\n',
    "cat >/dev/null <<'END'\nit's\nEND\nprintf %s {{q}}": CELL,
    'printf %s "$(case x in x) printf %s {{q}};; esac)"': CELL,
    "[ {{q}} = x ] || printf %s {{q}} # {{q}}": CELL,
}


def write_scripts(project, scripts):
    project.write("rows.jsonl", json.dumps({"id": 1, "q": CELL}))
    cases = {str(n): {"dataset": "rows.jsonl", "command": each} for n, each in enumerate(scripts)}
    project.suite(layer("exec", cases))


def test_a_cell_arrives_as_it_is_wherever_the_shell_allows(project):
    write_scripts(project, SCRIPTS)
    printed = [result["attempts"][0]["stdout"] for result in project.run().results.values()]
    assert printed == list(SCRIPTS.values())
    assert not (project.path / "ran").exists()


@pytest.mark.parametrize(
    "script",
    [
        "cat <<'END'\n{{q}}\nEND",
        "cat <<END\n  `echo {{q}}`\nEND",
        "echo $(( {{q}} + 1 ))",
        "echo \\{{q}}",
        "echo $'{{q}}'",
        'echo "`echo \\"{{q}}\\"`"',
    ],
)
def test_anywhere_else_lint_refuses_it(project, script):
    write_scripts(project, [script])
    ran = project.call("heyllm validate")
    assert (ran.code, "{{q}} cannot stand" in ran.err) == (2, True)
