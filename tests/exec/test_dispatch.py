import sys

import pytest

from harness.project import layer
from harness.servers import Server, chat
from harness.system import is_running, need, pid_in, wait_until
from harness.tables import cases_of, check_row

PYTHON = """
import os, subprocess, time
print("loading")
seen = 0

def reduce(state, call):
    global seen
    seen += 1
    print("x" * 200_000)
    os.write(1, b"raw noise\\n")
    return {"state": {"n": state.get("n", 0) + 1, "seen": seen}, "effects": [call["name"]]}

async def bare(state, call):
    return {"tags": state.get("tags", set()) | {call["name"]}}

def machine(state, call):
    return {"state": call["name"]}

def half(state, call):
    return state, ["lost"]

def forgets(state, call):
    state["n"] = 1

def throws(state, call):
    return 1 / 0

def exits(state, call):
    os._exit(3)

def hangs(state, call):
    open("py.pid", "w").write(str(subprocess.Popen(["sleep", "300"]).pid))
    time.sleep(300)

def nan(state, call):
    return {"n": float("nan")}

def echo(state, call):
    return {"state": call["name"], "effects": [call]}
"""
JAVASCRIPT = """
console.log("loading");
let seen = 0;
export default async (state, call) => {
  process.stdout.write("x".repeat(200000));
  return { state: { n: (state.n ?? 0) + 1, seen: ++seen }, effects: [call.name] };
};
export const bare = ({ tags = new Set() }, call) => ({ tags: tags.add(call.name) });
export const effectsOnly = () => ({ effects: [1] });
export const half = (state) => ({ state: state.gone, effects: [] });
export const forgets = () => {};
export const throws = (state) => state.a.b;
export const exits = () => process.exit(3);
export const hangs = () => { for (;;); };
export const nan = () => ({ n: NaN });
"""
COMMAND = """
import json, os, sys, time
mode = sys.argv[1]
for line in sys.stdin.read().splitlines() if mode == "slurps" else sys.stdin:
    message = json.loads(line)
    if mode == "hangs":
        open("command.pid", "w").write(str(os.getpid()))
        time.sleep(300)
    if mode == "crashes" and message.get("index") == 1:
        sys.exit("boom")
    print("x" * 200_000, file=sys.stderr)
    n = message.get("state", {}).get("n", 0) + 1
    answer = {"state": {"n": n}, "effects": [message.get("index")]}
    before = {"logs": "starting up\\n", "logs json": '{"level": "info"}\\n'}.get(mode, "")
    answer = {"error": "no such tool"} if mode == "refuses" else answer
    print(before + json.dumps(answer), flush=True)
    if mode == "once":
        break
if mode == "logs late":
    print("goodbye")
"""
CALLS = [{"name": "a"}, {"name": "b"}]
TWO = {"state": {"n": 2}}


def module(file, export=None, expect=TWO, **keys):
    return {"module": file, "calls": CALLS, "expect": expect, **keys} | (
        {"export": export} if export else {}
    )


def command(mode, expect=TWO, **keys):
    return {
        "command": sys.executable,
        "args": ["-S", "command.py", mode],
        "calls": CALLS,
        "expect": expect,
        **keys,
    }


def module_rows(file, exception):
    right = {"state": {"n": 2, "seen": 2}, "effects": ["a", "b"]}
    return {
        "one process for a case": (module(file, expect=right), "pass"),
        "and no leak to the next": (module(file, expect=right), "pass"),
        "wrong state": (module(file, initialState={"n": 5}), "fail", "state.n"),
        "a bare state holding a set": (
            module(file, "bare", {"state": {"tags": ["a", "b"]}, "effects": []}),
            "pass",
        ),
        "returns nothing": (module(file, "forgets"), "fail", "returned nothing"),
        "throws": (module(file, "throws"), "fail", "call 1 (a)", exception, file),
        "a malformed result": (module(file, "half", {"effects": []}), "fail", "return"),
        "exits": (module(file, "exits"), "fail", "exited with 3"),
        "hangs": (module(file, "hangs", timeoutMs=2000), "fail", "timed out"),
        "not json": (module(file, "nan"), "fail"),
        "no such export": (module(file, "gone"), "fail", "did not load", "gone"),
        "no such file": (module("gone" + file), "fail", "no file"),
        "does not parse": (module("bad" + file), "fail", "SyntaxError"),
    }


TABLE = module_rows("r.py", "ZeroDivisionError") | {
    "a state with a key named state": (
        module("r.py", "machine", {"state": {"state": "b"}}, initialState={"state": "idle"}),
        "pass",
    ),
    "relative imports": (module("pkg/inner.py", expect={"state": 7}), "pass"),
    "serves many lines": (command("loops", TWO | {"effects": [0, 1]}), "pass"),
    "exits after each line": (command("once"), "pass"),
    "reads all its input first": (command("slurps"), "pass"),
    "logs": (command("logs"), "fail", '"starting up"'),
    "logs json": (command("logs json"), "fail", "stray", "level"),
    "logs late": (command("logs late"), "fail", '"goodbye"'),
    "refuses": (command("refuses"), "fail", "no such tool"),
    "crashes": (command("crashes"), "fail", "call 2 (b)", "boom"),
    "command hangs": (command("hangs", timeoutMs=2000), "fail", "timed out"),
    "cannot start": ({"command": "no such", "calls": CALLS, "expect": TWO}, "fail", "`args`"),
}
NODE_TABLE = module_rows("r.mjs", "TypeError") | {
    "slow, and quits when its input ends": (
        {"command": "node", "args": ["slow.cjs"], "calls": CALLS[:1], "expect": {"state": 1}},
        "pass",
    ),
    "commonjs": (module("plain.cjs", expect={"state": 1}), "pass"),
    "commonjs by name": (module("named.cjs", "step", {"state": 1}), "pass"),
    "effects only": (
        module("r.mjs", "effectsOnly", {"state": 5, "effects": [1, 1]}, initialState=5),
        "pass",
    ),
}
FILES = {
    "r.py": PYTHON,
    "r.mjs": JAVASCRIPT,
    "command.py": COMMAND,
    "badr.py": "def (",
    "badr.mjs": "export (",
    "slow.cjs": """process.stdin.on("end", process.exit)
        .on("data", () => setTimeout(console.log, 1300, '{"state": 1}'))""",
    "plain.cjs": "module.exports = () => 1",
    "named.cjs": "const all = { step: () => 1 }; module.exports = all",
    "pkg/__init__.py": "SEVEN = 7",
    "pkg/inner.py": "from . import SEVEN\ndef reduce(state, call): return SEVEN",
}


@pytest.fixture(scope="module")
def files(shared_project):
    for name, text in FILES.items():
        shared_project.write(name, text)
    return shared_project


@pytest.fixture(scope="module")
def ran(files):
    files.suite(layer("dispatch", cases_of(TABLE), concurrency=3))
    return files.run()


@pytest.fixture(scope="module")
def ran_node(files):
    need("node")
    files.suite(layer("dispatch", cases_of(NODE_TABLE), concurrency=2))
    return files.run()


@pytest.mark.parametrize("name", TABLE)
def test_python_and_commands(ran, name):
    check_row(ran, TABLE, name)


@pytest.mark.parametrize("name", NODE_TABLE)
def test_javascript(ran_node, name):
    check_row(ran_node, NODE_TABLE, name)


@pytest.mark.parametrize("file", ["py.pid", "command.pid"])
def test_a_hung_reducer_leaves_no_process(ran, files, file):
    pid = pid_in(files.path / file)
    assert wait_until(lambda: not is_running(pid))


def live(prompt, dispatch, **keys):
    settings = dispatch if "command" in dispatch else {"module": "r.py", **dispatch}
    tools = {"tools": [{"name": "open"}], "toolResponses": {"open": "done"}}
    return {**({"prompt": prompt} if prompt else {}), "dispatch": settings, **tools, **keys}


UNTOUCHED = {"expect": {"effects": []}}
LOGS = {"command": "sh", "args": ["-c", "echo starting; cat"], **UNTOUCHED}
LLM_TABLE = {
    "calls only by default": (live("call", {"expect": {"effects": ["open"]}}), "pass"),
    "calls, then all the text": (
        live(
            "call",
            {
                "export": "echo",
                "fold": ["toolCalls", "text"],
                "textEvent": "speak",
                "expect": {
                    "effects": [
                        {"args": {"id": 1}},
                        {"name": "speak", "args": {"text": "Wait. Done."}},
                    ]
                },
            },
        ),
        "pass",
    ),
    "no leak between attempts": (
        live("call", {"expect": {"state": {"n": 1, "seen": 1}}}, repeat=3),
        "pass",
    ),
    "state carries over": (
        live(
            None,
            {"expect": {"effects": ["open", "open"]}},
            conversation=[{"user": "call", "expect": {"state": {"n": n}}} for n in (1, 2)],
        ),
        "pass",
    ),
    "the right call, and the app does nothing": (
        live(
            None,
            {},
            conversation=[
                {"user": "hi"},
                {"user": "call", "expect": {"toolCalled": "open", "state": {"open": True}}},
            ],
        ),
        "fail",
        "turn 2, state.open",
    ),
    "no call, sound reducer": (live("hi", UNTOUCHED), "pass"),
    "no call, sound command": (
        live("hi", {"command": sys.executable, "args": ["command.py", "loops"], **UNTOUCHED}),
        "pass",
    ),
    "no call, broken module": (
        live("unsent", {"module": "badr.py", **UNTOUCHED}),
        "fail",
        "SyntaxError",
    ),
    "no call, broken command": (
        live("hi", {"command": "false", **UNTOUCHED}),
        "fail",
        "cannot start",
    ),
    "no call, dying command": (
        live(
            "hi",
            {"command": "sh", "args": ["-c", """echo '{"error": "no db"}'; exit 1"""], **UNTOUCHED},
        ),
        "fail",
        "no db",
    ),
    "no call, chatty command": (live("hi", LOGS), "fail", '"starting"'),
    "an empty reply leaves the state alone": (live("mute", UNTOUCHED), "unverified", "empty"),
}


@pytest.fixture(scope="module")
def ran_llm(files):
    replies = {"call": chat("Wait.", calls=[("open", {"id": 1})]), "mute": chat("")}
    with Server(lambda r: replies.get(r.json["messages"][-1]["content"], chat("Done."))) as server:
        files.suite(
            layer("llm", cases_of(LLM_TABLE), provider="p"), providers={"p": server.provider()}
        )
        ran = files.run()
    assert not server.seen("unsent")
    return ran


@pytest.mark.parametrize("name", LLM_TABLE)
def test_folding_a_live_reply(ran_llm, name):
    check_row(ran_llm, LLM_TABLE, name)
