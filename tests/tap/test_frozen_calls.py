"""`--calls`, `--changed-only` behind a tap, and the commands that manage frozen calls."""

import itertools
import json
import shutil

import pytest

from harness.apps import CLIENT, FUNCTION, KEY, order_model, write_agent
from harness.project import layer
from harness.recorded import entries, put, record_files
from harness.repos import commit
from harness.servers import Response, chat, echo, mock

pytestmark = pytest.mark.slow

CASE = {"prompt": "A1", "expect": {"text": "A1 is shipped"}}
_ASKS_WITH_A_TOKEN = """    client.post("/search?shop=" + os.environ["SHOP_TOKEN"], {}).read()
    messages = ["""


def suite(project, server, cases=None, **keys):
    providers = {"agent": FUNCTION, "model": server.provider(apiKeyEnv="OPENAI_API_KEY")}
    project.suite(
        layer("llm", cases or {"a": CASE}, provider="agent", tap="model", **keys),
        providers=providers,
    )


def update(project, *flags):
    return project.run("--calls", "update", *flags, env={"OPENAI_API_KEY": KEY})


def frozen(project):
    shutil.rmtree(project.path / ".heyllm/local", ignore_errors=True)
    return project.run("--calls", "frozen")


@pytest.fixture
def server(project, serve):
    server = serve(order_model)
    write_agent(project)
    suite(project, server)
    assert update(project).out.endswith("PASS: 1 passed\n")
    server.requests.clear()
    return server


def test_a_replay_needs_no_key_runs_the_apps_code_and_is_counted_apart(project, server):
    ran = frozen(project)
    assert (ran.out.splitlines()[-1], server.requests) == ("PASS: 1 replayed", [])
    assert "0 baselines written" in project.run("--calls", "frozen", "--update-baseline").out
    write_agent(project, ".strip()\n", ".upper()\n")
    assert frozen(project).statuses == {"a": "fail"}


def test_a_miss_shows_the_edit_and_update_replaces_only_what_is_stale(project, server):
    before = record_files(project)
    assert update(project).statuses == {"a": "pass"}
    assert (record_files(project), server.requests) == (before, [])
    write_agent(project, "Be brief.", "Be chatty.")
    ran = frozen(project)
    assert ran.statuses == {"a": "unverified"}
    assert "system:\n   Look each order up.\n  -Be brief.\n  +Be chatty." in ran.says("a")
    assert "heyllm run --calls update --id llm/a" in ran.says("a")
    write_agent(project, '"status": "shipped"', '"status": "shipped", "by": "bike"')
    assert "result of find" in frozen(project).says("a")
    update(project)
    assert len(server.requests) == 1
    assert len(entries(project, "calls")["llm/a"]) == 2


def test_an_outage_during_update_loses_nothing(project, server):
    before = record_files(project)
    write_agent(project, "Be brief.", "Be chatty.")
    server.answer = lambda _: Response("down", 503)
    assert update(project).statuses == {"a": "unverified"}
    assert record_files(project) == before


def test_text_that_changes_on_every_run_can_be_ignored(project, server):
    write_agent(project, '"You help', 'f"Now: {__import__(\'time\').time()}\\n" "You help')
    update(project)
    assert frozen(project).statuses == {"a": "unverified"}
    suite(project, server, fingerprintIgnore="^Now: .*$")
    assert frozen(project).statuses == {"a": "pass"}


def test_under_changed_only_the_app_runs_and_only_its_unchanged_calls_are_free(project, server):
    def run():
        server.requests.clear()
        ran = project.run("--changed-only", env={"OPENAI_API_KEY": KEY})
        return ran.out.splitlines()[-1].partition(";")[0], len(server.requests)

    assert run() == ("PASS: 1 replayed", 0), "--calls update has filled the cache too"
    shutil.rmtree(project.path / ".heyllm/local")
    assert [run(), run()] == [("PASS: 1 passed", 2), ("PASS: 1 replayed", 0)]
    write_agent(project, '"shipped"', '"lost"')
    assert run() == ("WARN: 1 failed", 1)


MANY = """
from concurrent.futures import ThreadPoolExecutor
from client import *
INDEX = json.load(post("/embeddings", {"model": "e", "input": ["the manual"]}))

def answer(request):
    def one(word):
        return ask([{"role": "user", "content": word}])["content"]
    words = sorted("abc", reverse=bool(os.environ.get("BACKWARDS")))
    with ThreadPoolExecutor() as pool:
        side_by_side = sorted(pool.map(one, words))
    return " ".join([*side_by_side, one("again"), one("again"), str(INDEX["data"])])
"""


def test_equal_requests_keep_their_order_parallel_ones_need_none_and_start_up_is_frozen(
    project, serve
):
    counter = itertools.count()

    def numbered(request):
        if "input" in request.json:
            return {"data": [0.25], "usage": {"prompt_tokens": 3}}
        return chat(f"{request.json['messages'][0]['content']}{next(counter)}")

    project.write("client.py", CLIENT)
    project.write("agent.py", MANY)
    case = {"prompt": "Hi", "repeat": 2, "expect": {"modelCalls": {"$length": 5}}}
    suite(project, serve(numbered), {"a": case, "b": case}, concurrency=1)
    said = [attempt["text"] for attempt in update(project).results["b"]["attempts"]]
    again = project.run("--calls", "frozen", "--id", "b", env={"BACKWARDS": "1"}).results["b"]
    assert ([attempt["text"] for attempt in again["attempts"]], again["status"]) == (said, "pass")
    assert (
        "Would remove 0 verdicts (0 pass, 0 fail);" in project.call("heyllm snap prune --stale").out
    )


@pytest.mark.parametrize("kind", ["openai-compatible", "openai-responses", "anthropic", "gemini"])
def test_our_own_calls_are_frozen_too_whole_and_streamed(project, kind):
    rules = [{"when": {"toolResults": "7"}, "reply": "It is 7."}, {"toolCalls": [{"name": "f"}]}]
    case = {"prompt": "Hi", "tools": [{"name": "f"}], "toolResponses": {"f": 7}}
    cases = {"a": case | {"expect": {"text": "7", "tokens": {"$gt": 1}}}}
    with mock(project.write("mock.yaml", json.dumps({"rules": rules}))) as model:
        whole = model.provider(kind, apiKeyEnv="OPENAI_API_KEY")
        providers = {"whole": whole, "streamed": whole | {"stream": True}}
        project.suite(layer("llm", cases, provider=list(providers)), providers=providers)
        assert update(project, "--changed-only").headline == "PASS"
    ran = frozen(project)
    assert (ran.out.splitlines()[-1], "Tokens" in ran.out) == ("PASS: 2 replayed", False)
    assert project.call("heyllm snap verify").code == 0


def test_a_secret_is_masked_in_a_frozen_call_or_keeps_a_stream_from_being_frozen(project):
    script = {"rules": [{"reply": f"The key is {KEY}."}]}
    with mock(project.write("mock.yaml", json.dumps(script))) as model:
        whole = model.provider(apiKeyEnv="OPENAI_API_KEY")
        providers = {"whole": whole, "streamed": whole | {"stream": True}}
        cases = {"a": {"prompt": "Hi", "expect": {"text": "key"}}}
        project.suite(layer("llm", cases, provider=list(providers)), providers=providers)
        assert "went unfrozen" in update(project).says("a@streamed")
    (kept,) = record_files(project).values()
    assert list(entries(project, "calls")) == ["llm/a@whole"]
    assert b"The key is [secret:OPENAI_API_KEY]." in kept


def test_a_calls_step_holds_no_secret_behind_an_escape(project, serve):
    escaped = f'{{"note": "\\u{ord(KEY[0]):04x}{KEY[1:]}"}}'
    answers = iter([chat(calls=[("remember", escaped)]), chat("A1 is shipped")])
    write_agent(project)
    suite(project, serve(lambda _: next(answers)))
    ran = update(project)
    assert "[secret:OPENAI_API_KEY]" in ran.stream
    assert KEY[1:] not in ran.stream + str(record_files(project))


def test_a_secret_in_a_query_is_masked_and_still_replays(project, serve):
    write_agent(
        project,
        "import json\n",
        "import json, os, client\n",
        "    messages = [",
        _ASKS_WITH_A_TOKEN,
    )
    model = serve(lambda request: {} if "search" in request.path else order_model(request))
    suite(project, model, env=["SHOP_TOKEN"])
    project.env["SHOP_TOKEN"] = "tok-0123456789"
    update(project)
    assert frozen(project).statuses == {"a": "pass"}
    assert b"tok-0123456789" not in b"".join(record_files(project).values())


def test_snap_lists_shows_verifies_compares_and_prunes_them(project, server):
    assert "call 2" in project.call("heyllm snap list").out
    assert "| Look each order up." in project.call("heyllm snap show a").out
    commit(project)
    write_agent(project, "Be brief.", "Be chatty. " * 100)
    update(project)
    assert "    Be [-brief.-]{+chatty." in project.call("heyllm snap diff main .").out
    project.call("heyllm snap prune --stale --yes")
    assert frozen(project).statuses == {"a": "pass"}
    whole = json.dumps(entries(project, "calls")["llm/a"])

    def damage(old, new):
        put(project, "calls", "llm/a", json.loads(whole.replace(old, new)))

    damage('"choices"', '"chioces"')
    assert "call 1 cannot be played" in project.call("heyllm snap verify").out
    damage('"content": "A1 is shipped."', '"content": "A1 is lost."')
    assert "call 2 plays something else" in project.call("heyllm snap verify").out
    assert "answer: A1 is lost." in project.call("heyllm snap show a").out
    suite(project, server, {"b": CASE})
    assert "2 calls" in project.call("heyllm snap prune --stale --yes").out
    assert record_files(project) == {}
    assert not record_files(project)


def test_triage_never_takes_a_frozen_reply_for_todays_model(project, serve):
    server = serve(echo)
    cases = {"a": {"prompt": "Hi", "expect": {"text": "Hi"}}}
    project.suite(layer("llm", cases, provider="p"), providers={"p": server.provider()})
    project.run("--update-baseline")
    server.answer = lambda _: chat("No")
    update(project)
    cause = project.run("--calls", "frozen", command="triage").results["a"]["triage"]
    assert (cause["verdict"], len(server.requests)) == ("inconclusive", 2)
