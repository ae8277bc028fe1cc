"""Real FastAPI and Flask apps without a server, and Python functions as providers."""

import sys

import pytest

from harness.project import Project, layer
from harness.system import is_running, wait_until
from harness.tables import cases_of, check_row

COMMON = """
import os, sqlite3, time
database = sqlite3.connect(":memory:")  # usable only on the importing thread
print("CHATTER at import")
open("pids", "a").write(f"{os.getpid()} ")

def act(what):
    print("CHATTER " * 20_000)
    if what == "raise":
        raise KeyError("boom")
    if what == "exit":
        os._exit(3)
    time.sleep(300 * (what == "hang"))
    return {"did": what}
"""
FASTAPI = """
from contextlib import asynccontextmanager
from fastapi import FastAPI, Request, Response
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import RedirectResponse, StreamingResponse

@asynccontextmanager
async def lifespan(app):
    yield {"greeting": "hi"}
    open("stopped", "w").close()

app = FastAPI(lifespan=lifespan)
app.add_middleware(GZipMiddleware, minimum_size=1)

@app.get("/act/{what}")
async def get(what: str):
    return act(what)

@app.get("/moved")
def moved():
    return RedirectResponse("/act/moved")

@app.get("/stream")
def stream(then: str):
    return StreamingResponse(str(act(what)) for what in ("first", then))

@app.post("/chat")
async def chat(request: Request, response: Response):
    body = await request.json()
    database.execute("select 1")
    response.set_cookie("last", body["message"])
    before = request.cookies.get("last")
    return {"reply": request.state.greeting, "before": before, "turns": len(body["history"])}
"""
FLASK = """
from flask import Flask, redirect, request, session

def create_app():
    app = Flask(__name__)
    app.secret_key = "not secret"
    app.get("/act/<what>")(act)

    @app.get("/moved")
    def moved():
        return redirect("/act/moved")

    @app.get("/stream")
    def stream():
        return (str(act(what)) for what in ("first", request.args["then"]))

    @app.post("/chat")
    def chat():
        before, session["last"] = session.get("last"), request.json["message"]
        greeting = database.execute("select 'hi'").fetchone()[0]
        return {"reply": greeting, "before": before, "turns": len(request.json["history"])}

    return app
"""


def get(url, expect, **request):
    return {"request": {"url": url, **request}, "expect": expect}


OK = {"status": 200}
TABLE = {
    "raises": (get("/act/raise", OK), "fail", "500"),
    "raises under a loose check": (get("/act/raise", {"text": {"$minLength": 5}}), "fail", "500"),
    "exits": (get("/act/exit", OK), "fail", "exited with 3"),
    "hangs": (get("/act/hang", OK, timeoutMs=300), "unverified", "timed out"),
    "right": (
        get("/act/caf%C3%A9", {"json": {"did": "café"}}, headers={"Accept-Encoding": "gzip"}),
        "pass",
    ),
    "wrong": (get("/act/a", {"json": {"did": "b"}}), "fail", "json.did"),
    "redirects": (get("/moved", {"json": {"did": "moved"}}), "pass"),
    "streams": (get("/stream?then=second", {"text": "second"}), "pass"),
    "breaks while streaming": (get("/stream?then=raise", OK), "fail", "KeyError"),
}
TURNS = [
    {"user": "a", "expect": {"json": {"reply": "hi", "before": None, "turns": 0}}},
    {"user": "b", "expect": {"json": {"before": "a", "turns": 2}}},
]


@pytest.fixture(
    scope="module", params=[(FASTAPI, "app"), (FLASK, "create_app")], ids=["fastapi", "flask"]
)
def served(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("app"))
    source, name = request.param
    project.write("shop/web.py", COMMON + source)
    talks = {f"talk {n}": {"request": {"url": "/chat"}, "turns": TURNS} for n in (1, 2)}
    project.suite(
        layer("http", cases_of(TABLE), app=f"shop.web:{name}", gate=False),
        layer("scenario", talks, app=f"shop.web:{name}"),
    )
    return project, project.run()


@pytest.mark.parametrize("name", TABLE)
def test_http(served, name):
    check_row(served[1], TABLE, name)


def test_scenarios_have_lifespan_state_and_cookies_of_their_own(served):
    project, ran = served
    assert (ran.statuses["talk 1"], ran.statuses["talk 2"]) == ("pass", "pass")
    assert (project.path / "stopped").exists() == (
        "lifespan" in (project.path / "shop/web.py").read_text()
    )


def test_the_exception_is_shown_and_the_chatter_stays_out_of_the_stream(served):
    _, ran = served
    assert "KeyError: 'boom'" in ran.out + ran.err
    assert "CHATTER" not in ran.stream + ran.out


def test_the_app_restarts_only_after_a_crash_or_hang_and_none_is_left(served):
    pids = (served[0].path / "pids").read_text().split()
    assert len(pids) == 3
    assert wait_until(lambda: not any(map(is_running, pids)))


BAD_STARTUP = """
async def app(scope, receive, send):
    await receive()
    await send({"type": "lifespan.startup.failed", "message": "no database"})
"""


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import not_installed", "not_installed"),
        ("app = 1", "cannot be called"),
        ("exit(0)", "SystemExit"),
        (BAD_STARTUP, "no database"),
    ],
    ids=range(4),
)
def test_an_app_that_does_not_load_is_unverified(project, source, words):
    project.write("web.py", source)
    project.suite(layer("http", {"a": get("/", OK), "b": get("/", OK)}, app="web:app"))
    ran = project.run()
    assert (ran.code, ran.statuses) == (2, {"a": "unverified", "b": "unverified"})
    for expected in (words, str(sys.prefix), "settings.python"):
        assert expected in ran.says("b")


def test_another_interpreter_without_heyllm_can_run_the_code(project):
    project.sh([sys.executable, "-m", "venv", "--without-pip", "other"])
    project.write("bot.py", "import sys\ndef where(request): return sys.prefix")
    case = {"prompt": "hi", "expect": {"text": str(project.path / "other")}}
    project.suite(
        layer("llm", {"a": case}, provider="p"),
        providers={"p": {"kind": "python", "function": "bot:where"}},
        settings={"python": "other/bin/python"},
    )
    assert project.run().statuses == {"a": "pass"}


BOT = """
import asyncio, json, time

def echo(request):
    print("CHATTER")
    return json.dumps(request)

async def later(system, messages):
    await asyncio.sleep(0)
    usage = {"inputTokens": 3, "outputTokens": 4}
    return {"text": f"{system} {messages[-1]['content']}", "usage": usage}

def tools(request):
    last = request["messages"][-1]
    call = {"toolCalls": [{"name": "find", "args": {"id": 7}}]}
    return last["content"] if last["role"] == "tool" else call

def agent(request):
    return {"text": "Found it.", "toolCalls": [{"name": "search", "args": {}}]}

def raises(request):
    raise ConnectionError("no index")

async def quits(request):
    raise SystemExit(0)

def sometimes(request, calls=[]):
    calls.append(1)
    return str(1 / (len(calls) - 1))

def hangs(request):
    time.sleep(300)

def nothing(request):
    pass

def misspelt(request):
    return {"txet": "hi"}
"""
FORBID = {"text": {"$notContains": "zebra"}}
REQUEST = {
    "system": "S",
    "messages": [{"role": "user", "content": "hi"}],
    "tools": [],
    "params": {"maxTokens": 5},
}
FUNCTIONS = {
    "echo": ({"params": {"maxTokens": 5}, "expect": {"json": {"$eq": REQUEST}}}, "pass"),
    "later": ({"expect": {"text": "S ho"}}, "fail", "S hi"),
    "tools": (
        {
            "tools": [{"name": "find"}],
            "toolResponses": {"find": "shipped"},
            "expect": {"toolArgs": {"find": {"id": 7}}, "text": "shipped"},
        },
        "pass",
    ),
    "agent": ({"expect": {"toolCalled": "search", **FORBID}}, "pass"),
    "raises": ({"expect": FORBID}, "unverified", "ConnectionError: no index", "bot.py"),
    "sometimes": ({"expect": FORBID, "repeat": 3, "passRate": 0.5}, "unverified", "ZeroDivision"),
    "quits": ({"expect": FORBID}, "unverified", "SystemExit"),
    "hangs": ({"expect": FORBID}, "unverified", "timed out"),
    "nothing": ({"expect": FORBID}, "unverified", "must return text"),
    "misspelt": ({"expect": FORBID}, "unverified", "did you mean 'text'?"),
    "missing": ({"expect": FORBID}, "unverified", "cannot load bot:missing"),
}


@pytest.fixture(scope="module")
def asked(shared_project):
    shared_project.write("bot.py", BOT)
    providers = {name: {"kind": "python", "function": f"bot:{name}"} for name in FUNCTIONS}
    providers["hangs"]["timeoutMs"] = 200
    cases = {
        n: {"provider": n, "system": "S", "prompt": "hi", **c}
        for n, c in cases_of(FUNCTIONS).items()
    }
    shared_project.suite(layer("llm", cases), providers=providers)
    return shared_project.run()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_python_provider(asked, name):
    check_row(asked, FUNCTIONS, name)


def test_a_function_reports_usage_and_its_prints_stay_out(asked):
    assert asked.results["later"]["usage"] == {
        "inputTokens": 3,
        "outputTokens": 4,
        "calls": 1,
        "unmetered": 0,
    }
    assert "CHATTER" not in asked.stream
