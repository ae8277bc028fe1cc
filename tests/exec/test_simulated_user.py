"""A model that plays the user, and triage of the talks that it leads."""

import pytest

from harness.judges import as_reply, last_message
from harness.project import layer
from harness.servers import Response, chat

SIMULATE = {"provider": "customer", "goal": "Get a refund.", "maxTurns": 4}
POLITE = {"text": {"$notContains": "rude"}}
CASE = {"system": "file:prompt.md", "simulate": SIMULATE, "everyTurn": POLITE}


def saying(*lines):
    def answer(request):
        turn = sum(message["role"] == "assistant" for message in request.json["messages"])
        return chat([*lines, "Thanks! [END]"][turn])

    return answer


def clerk(request):
    said, system = last_message(request), request.json["messages"][0]["content"]
    is_rude = "insult" in said or ("Snap" in system and "refund" in said)
    return chat("A rude reply" if is_rude else f"Noted: {said}")


@pytest.fixture
def world(project, serve):
    subject, customer = serve(clerk), serve(saying("Hello", "A refund, please"))
    project.write("prompt.md", "Be kind.\nBe brief.\n")

    def write(case=CASE, kind="llm", model="customer", **keys):
        providers = {"p": subject.provider(), "customer": customer.provider(model=model)}
        providers["j"] = serve(lambda request: as_reply(True, request)).provider()
        keys = {"provider": "p"} if kind == "llm" else keys
        project.suite(layer(kind, {"c": case}, **keys), providers=providers)

    write()
    return subject, customer, write


def test_it_sees_only_what_a_user_would_and_its_tokens_count_apart(project, world):
    subject, customer, write = world
    look_up = chat("<think>private</think>One moment.", calls=[("find", {})])
    subject.answer = lambda r: look_up if len(subject.requests) == 1 else chat("Done.")
    tools = {"tools": [{"name": "find"}], "toolResponses": {"find": "private"}}
    write(CASE | tools | {"expect": {"toolCalled": "find", "text": {"$eq": "Done."}}})
    ran = project.run()
    result = ran.results["c"]
    assert result["status"] == "pass"
    assert [turn["user"] for turn in result["attempts"][0]["turns"]] == [
        "Hello",
        "A refund, please",
    ]
    assert (result["usage"]["calls"], result["simulatorUsage"]["calls"]) == (3, 3)
    assert "Tokens of simulated users: 45" in ran.out
    assert customer.seen("One moment. Done.")
    assert not customer.seen("private") + customer.seen("Be kind") + subject.seen("Get a refund")


def test_every_turn_is_checked_and_max_turns_ends_the_talk(project, world):
    world[1].answer = saying("a", "an insult", "c", "d", "e")
    ran = project.run()
    assert [failure["path"] for failure in ran.results["c"]["failures"]] == ["turn 2, text"]
    assert len(world[0].requests) == 4


@pytest.mark.parametrize(
    "answer", [Response("down", 500), chat(""), chat("[END]"), chat("I wa", "length")]
)
def test_a_simulator_that_fails_or_says_nothing_verifies_nothing(project, world, answer):
    world[1].answer = lambda _: answer
    ran = project.run()
    assert (ran.statuses["c"], world[0].requests) == ("unverified", [])
    assert "simulated user" in ran.says("c")


@pytest.mark.parametrize("kind", ["judge", "scenario", "conversation"])
def test_the_other_kinds(project, serve, world, kind):
    app = serve(lambda r: {"answer": f"Noted: {r.json['message']} ({len(r.json['history'])})"})
    checks = {"everyTurn": {"text": "Noted"}, "expect": {"text": "refund"}}
    talk = {"request": {"url": app.url}, "replyPath": "answer", "simulate": SIMULATE}
    rubric = {"rubric": [{"id": "kind", "ask": "binary", "question": "Is it kind?"}]}
    case, keys = {
        "judge": ({"input": {"simulate": SIMULATE}} | rubric, {"subject": "p", "judge": "j"}),
        "scenario": (talk, {}),
        "conversation": (talk | rubric, {"judge": "j"}),
    }[kind]
    world[2](case | checks, kind, **keys)
    assert project.run("--update-baseline").headline == "PASS"
    assert world[1].seen("Noted: Hello")
    world[1].answer = saying("Hello")
    assert project.run(command="triage").statuses == {"c": "fail"}


def test_a_new_simulator_misses_the_cache(project, world):
    project.run()
    assert project.run("--changed-only").results["c"]["cached"]
    assert len(world[1].requests) == 3
    world[2](model="another")
    assert "changed: the simulator" in project.run("--changed-only").results["c"]["reason"]


def triage(project, world, *flags):
    plain = project.run()
    asked = len(world[1].requests)
    found = project.call(["heyllm-triage", *flags], plain.stream).results["c"]["triage"]
    assert len(world[1].requests) == asked, "probes must not ask the simulator"
    return found


def test_an_edit_is_bisected_on_the_frozen_turns(project, world):
    project.run("--update-baseline")
    project.write("prompt.md", "Snap back.\nBe short.\n")
    world[1].answer = saying("My refund?")
    found = triage(project, world, "--bisect")
    assert found["verdict"] == "your-change"
    assert [edit["line"] for edit in found["culprit"]["edits"]] == [1]


@pytest.mark.parametrize("prompt", ["Be kind.\nBe brief.\n", "Be nice.\n"])
@pytest.mark.parametrize(
    ("model", "verdict"), [("customer", "inconclusive"), ("new", "config-changed")]
)
def test_a_change_in_the_simulator_is_not_blamed_on_the_subject(
    project, world, prompt, model, verdict
):
    project.run("--update-baseline")
    project.write("prompt.md", prompt)
    world[2](model=model)
    world[1].answer = saying("An insult")
    found = triage(project, world)
    assert found["verdict"] == verdict
    assert "still passes the frozen turns" in found["reason"]


def test_a_drift_of_the_subject_is_found_on_the_frozen_turns(project, world):
    project.run("--update-baseline")
    world[0].answer = lambda _: chat("rude")
    assert triage(project, world)["verdict"] == "model-drift"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"prompt": "hi"}, "cannot stand beside `simulate`"),
        ({"simulate": SIMULATE | {"provider": "custmer"}}, "did you mean 'customer'"),
        ({"simulate": {"provider": "customer"}}, "goal: is missing"),
    ],
)
def test_lint_refuses(project, world, keys, message):
    world[2](CASE | keys)
    assert message in project.call("heyllm validate").err
