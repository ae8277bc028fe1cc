"""What is replayed and what is paid for: after a kill, after a red, and for calls side by side."""

import os
import signal
import threading
import time

import pytest

from harness.apps import write_agent
from harness.gated import World
from harness.judges import by_word
from harness.recorded import entries, record_files
from harness.servers import chat, echo
from harness.system import wait_until
from harness.tapped import function, suite, tapped
from harness.team import Team
from heyllm_core.identity.requests import call_key

ASKED = {"a": {"prompt": "Hi", "expect": {"text": "right"}}}


def killed_at(number, project, server, command):
    """Kills the command, and all that it started, while that call is with the model."""
    answer, held, before = server.answer, threading.Event(), len(server.requests)

    def holding(request):
        if len(server.requests) - before == number:
            held.wait(30)
        return answer(request)

    server.answer = holding
    with project.start(command, start_new_session=True) as child:
        wait_until(lambda: len(server.requests) - before >= number)
        os.killpg(child.pid, signal.SIGKILL)
    held.set()
    server.answer = answer


@pytest.mark.slow
@pytest.mark.parametrize("number", [2, 17, 60])
def test_a_killed_record_leaves_the_old_one_and_pays_for_no_call_again(project, serve, number):
    team = Team(project, serve, cases=2, concurrency=1).start()
    team.edit("prompt.md", "kind", "warm")
    before, paid = record_files(project), len(team.server.requests)
    killed_at(number, project, team.server, ["heyllm", "record"])
    assert record_files(project) == before
    again = team.record()
    assert (again.code, "that was not written paid for" in again.out) == (0, number > 2)
    assert len(team.server.requests) - paid == 2 * 15 * 2 + 1
    assert team.run("--calls", "frozen").headline == "PASS"
    assert team.record("--always", "llm").calls == 2 * 15 * 2, "nothing is left to go on from"


@pytest.mark.slow
@pytest.mark.parametrize("number", [9, 32], ids=["measuring", "freezing"])
def test_nor_does_that_of_a_plain_model_and_its_judge(project, serve, number):
    world, judge = World(project, serve, cases=2, judge="j", concurrency=1), serve(by_word)
    world.config = {"providers": {"j": judge.provider(model="j")}}
    for case in world.cases.values():
        case["expect"] = {"satisfies": "It says sorry."}
    world.write()
    world.script(range(2), "sorry")
    flags = ["--calls", "update", "--judgments", "update"]
    killed_at(number, project, world.server, ["heyllm", "record", *flags])
    assert record_files(project) == {}
    assert world.record(*flags).code == 0
    assert (len(world.server.requests), len(judge.requests) <= 30 + 1) == (30 + 2 + 1, True)
    assert len(record_files(project)) == 1


@pytest.mark.slow
@pytest.mark.parametrize(("flags", "calls"), [([], 30), (["--always", "llm"], 11)])
def test_always_goes_on_only_from_always(project, serve, flags, calls):
    world = World(project, serve, cases=2, concurrency=1)
    killed_at(20, project, world.server, ["heyllm", "record", *flags])
    assert world.record("--always", "llm").calls == calls


@pytest.mark.parametrize("flags", [["--changed-only"], ["--calls", "update"]])
def test_a_red_is_asked_again_in_a_layer_without_a_record_too(project, serve, flags):
    world = World(project, serve, cases=2)
    world.script([0], "wrong", then="right")
    assert [world.run(*flags).headline for _ in range(2)] == ["WARN", "PASS"]


@pytest.mark.slow
def test_a_known_red_is_frozen_once(project, serve):
    world = World(project, serve, cases=2)
    world.script([0], "wrong")
    world.record()
    assert [world.run("--calls", "update").calls for _ in range(2)] == [2, 0]


@pytest.mark.slow
def test_after_a_refusal_only_accept_goes_on_from_it(project, serve):
    world = World(project, serve, cases=3)
    world.record()
    project.write("prompt.md", "Be rude.\n")
    world.script([1], "wrong")
    assert world.record().code == 1
    world.script([1], "right")
    again = world.record()
    assert (again.code, again.calls) == (0, 3 * 15)


@pytest.mark.parametrize("flags", [["--changed-only"], ["--calls", "update"]])
@pytest.mark.parametrize("is_judged", [False, True])
def test_a_red_is_asked_again_and_the_pass_is_then_replayed(project, serve, flags, is_judged):
    world = World(project, serve, cases=1, gate=True, judge="j")
    world.config = {"providers": {"j": serve(by_word).provider(model="j")}}
    world.cases["q0"]["expect"] = (
        {"satisfies": "It says sorry."} if is_judged else {"text": "sorry"}
    )
    world.write()
    world.script([0], "no", then="sorry")
    runs = [world.run(*flags) for _ in range(3)]
    assert [(ran.code, ran.calls) for ran in runs] == [(1, 1), (0, 1), (0, 0)]


def test_a_red_that_the_apps_own_code_made_of_old_replies_costs_no_call(project, serve):
    suite(project, server := serve(lambda _: chat("right")), tapped(ASKED, gate=True))
    for body, code in (("['content']", 0), ("['role']", 1), ("['content']", 0)):
        function(project, f"return ask(said){body}")
        assert project.run("--changed-only").code == code
    assert len(server.requests) == 1


SIDE_BY_SIDE = """
from concurrent.futures import ThreadPoolExecutor, as_completed
def one(word, pause):
    time.sleep(pause)
    return ask([{"role": "user", "content": word}])["content"]
with ThreadPoolExecutor() as pool:
    both = [pool.submit(one, "slow", 0), pool.submit(one, "quick", 0.1)]
    return one(" ".join(done.result() for done in as_completed(both)), 0)
"""


@pytest.mark.slow
def test_parallel_calls_are_answered_in_the_order_in_which_they_were(project, serve):
    server = serve(lambda request: time.sleep(1.0 * ('"slow"' in request.text)) or echo(request))
    function(project, SIDE_BY_SIDE)
    suite(project, server, tapped({"a": {"prompt": "Hi", "expect": {"text": "quick slow"}}}))
    assert project.run("--calls", "update").statuses == {"a": "pass"}
    assert (project.run("--calls", "frozen").statuses, len(server.requests)) == ({"a": "pass"}, 3)


def chat_request(results):
    calls = [{"id": n, "function": {"name": n, "arguments": "{}"}} for n in "ab"]
    answers = [{"role": "tool", "tool_call_id": n, "content": text} for n, text in results]
    return "/chat/completions", {"messages": [{"role": "assistant", "tool_calls": calls}, *answers]}


def responses_request(results):
    answers = [
        {"type": "function_call_output", "call_id": n, "output": text} for n, text in results
    ]
    return "/responses", {"previous_response_id": "r", "input": answers}


def messages_request(results):
    calls = [{"type": "tool_use", "id": n, "name": n, "input": {}} for n in "ab"]
    answers = [{"type": "tool_result", "tool_use_id": n, "content": text} for n, text in results]
    turns = [{"role": "assistant", "content": calls}, {"role": "user", "content": answers}]
    return "/messages", {"messages": turns}


def gemini_request(results):
    parts = [{"functionResponse": {"name": n, "response": {"is": text}}} for n, text in results]
    return "/models/m:generateContent", {"contents": [{"role": "user", "parts": parts}]}


@pytest.mark.parametrize(
    "made", [chat_request, responses_request, messages_request, gemini_request]
)
def test_the_order_of_tool_results_is_no_change_but_their_owners_are(made):
    orders = ([("a", "1"), ("b", "2")], [("b", "2"), ("a", "1")], [("a", "2"), ("b", "1")])
    first, reordered, swapped = (call_key("POST", *made(each), {}) for each in orders)
    assert first == reordered != swapped


def test_the_stages_of_one_run_write_one_file(project, serve):
    write_agent(project)
    team = Team(project, serve, cases=2, judge="j")
    team.config = {"providers": {"j": serve(by_word).provider(model="j")}}
    team.cases["c0"]["expect"] = {"satisfies": "It says sorry."}
    team.write()
    team.run("--calls", "update", "--judgments", "update", "--update-baseline", pipes=True)
    assert [len(entries(project, kind)) for kind in ("case", "calls", "judgments")] == [2, 2, 1]
    assert len(record_files(project)) == 1
