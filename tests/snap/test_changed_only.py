import copy
import json
import sqlite3

import pytest

from harness.judges import as_reply, last_message
from harness.project import layer
from harness.recorded import put
from harness.servers import Response, chat
from harness.streams import sse
from heyllm_core.identity import runs
from heyllm_core.wire import openai_chat
from heyllm_exec import attempt

RUBRIC = [{"id": "kind", "question": "Is it kind?"}]
ASKS = {"system": "Today is 1 May.", "prompt": "hi", "expect": {"text": "reply"}}
REDUCER = "def reduce(state, call): return {'n': state.get('n', 0) + %d}"


@pytest.fixture
def world(project, serve):
    """A subject whose every reply differs, and a judge. Both can be told what to say."""

    class World:
        word, score = "reply", 9

        def __init__(self):
            self.subject = serve(self.answer)
            self.judge = serve(lambda request: as_reply(self.score, request))
            self.providers = {"s": self.subject.provider(), "j": self.judge.provider()}

        def answer(self, request):
            if self.word is None:
                return Response("down", 503)
            calls = [("open", {})] if last_message(request) == "open it" else []
            return chat(f"{self.word} #{len(self.subject.requests)}", calls=calls)

        def run(self, layers, *flags, env=None, **config):
            project.suite(*layers, **{"providers": self.providers, **config})
            before = len(self.subject.requests) + len(self.judge.requests)
            ran = project.run(*flags, env=env)
            ran.calls = len(self.subject.requests) + len(self.judge.requests) - before
            return ran

    return World()


def llm(cases, **keys):
    return [layer("llm", cases, provider="s", **keys)]


def judged(**keys):
    return [
        layer(
            "judge",
            {"j": {"input": {"prompt": "hi"}, "rubric": RUBRIC, **keys}},
            subject="s",
            judge="j",
        )
    ]


def outcomes(ran):
    return {name: (result["status"], result["cached"]) for name, result in ran.results.items()}


def test_an_unchanged_suite_makes_no_call_and_an_edited_reducer_is_applied_afresh(project, world):
    project.write("r.py", REDUCER % 1)
    talk = {
        "conversation": [{"user": "open it", "expect": {"state": {"n": n}}} for n in (1, 2)],
        "tools": [{"name": "open"}],
        "toolResponses": {"open": "done"},
        "dispatch": {"module": "r.py"},
    }
    cases = {
        "plain": {**ASKS, "repeat": 3},
        "talk": talk,
        "criteria": {**ASKS, "expect": {"satisfies": "x"}},
    }
    world.judge.answer = lambda r: as_reply("satisfies" in r.text or 9, r)
    written = layer(
        "judge", {"written": {"output": "x", "rubric": RUBRIC, "votes": 3}}, "w", judge="j"
    )
    layers = [*llm(cases, judge="j"), *judged(), written]
    first = world.run(layers)
    second = world.run(layers, "--changed-only")
    assert (first.calls, second.calls) == (14, 0)
    assert set(outcomes(second).values()) == {("pass", True)}
    assert second.out.splitlines()[-1] == "PASS: 5 cached"
    texts = [
        [attempt["text"] for attempt in ran.results["plain"]["attempts"]] for ran in (first, second)
    ]
    assert texts[0] == texts[1] and len(set(texts[0])) == 3
    assert second.results["j"]["score"] == 9
    assert '"runs":2' not in project.call("heyllm doctor --json").out

    project.write("r.py", REDUCER % 5)
    third = world.run(layers, "--changed-only")
    assert (third.calls, outcomes(third)["talk"]) == (0, ("fail", True))


def test_whatever_changes_what_is_sent_means_a_call_and_changed_checks_do_not(project, world):
    changes = {
        "system": {"system": "Today is 2 May."},
        "prompt": {"prompt": "ho"},
        "tools": {"tools": [{"name": "t"}]},
        "toolResponses": {"toolResponses": {"t": 1}},
        "params.temperature": {"params": {"temperature": 1}},
        "model": {"provider": "other model"},
        "baseUrl": {"provider": "other url"},
        "args": {"provider": "other args"},
        "params.responseSchema": {"params": {"responseSchema": {"properties": {"b": {}, "a": {}}}}},
        "1 of 2": {"repeat": 2},
        "older than": {"maxCacheAgeDays": 0},
    }
    free = {
        "ignored": {"system": "Today is 2 May."},
        "expect": {"expect": {"text": "something else"}},
        "passRate": {"passRate": 0.5},
        "timeout": {"provider": "more patient"},
    }
    say = {"kind": "command", "command": "echo"}
    world.providers |= {
        "other model": world.subject.provider(model="m2"),
        "other url": world.subject.provider(baseUrl=world.subject.url + "/v2"),
        "more patient": world.subject.provider(timeoutMs=99_000),
        "args": say | {"args": ["reply"]},
        "other args": say | {"args": ["reply", "2"]},
    }
    before = {name: dict(ASKS) for name in changes | free}
    before["args"]["provider"] = "args"
    before["params.responseSchema"]["params"] = {
        "responseSchema": {"properties": {"a": {}, "b": {}}}
    }
    before["ignored"]["fingerprintIgnore"] = [r"^Today is .*$"]
    canary = layer("llm", {"canary": ASKS}, "canary", provider="s")
    world.run([*llm(before), canary])
    after = {name: before[name] | change for name, change in (changes | free).items()}
    ran = world.run([*llm(after), canary], "--changed-only", "--always", "canary")
    for name in changes:
        assert not ran.results[name]["cached"]
        assert name in ran.results[name]["reason"]
    assert {name: outcomes(ran)[name] for name in [*free, "canary"]} == {
        **dict.fromkeys(free, ("pass", True)),
        "expect": ("fail", True),
        "canary": ("pass", False),
    }
    assert "(changed: system)" in ran.out
    assert world.run([canary], "--changed-only", "--always", "canray").code == 2


@pytest.mark.parametrize("keep", [True, False])
def test_a_red_case_is_never_green_from_the_cache(world, keep):
    layers, settings = [*llm({"a": ASKS}), *judged()], {"changedOnly": {"cacheOutputs": keep}}
    world.run(layers, settings=settings)
    assert set(outcomes(world.run(layers, "--changed-only", settings=settings)).values()) == {
        ("pass", True)
    }
    world.word, world.score = "worse", 2
    world.run(layers, settings=settings)
    assert set(world.run(layers, "--changed-only", settings=settings).statuses.values()) == {"fail"}


def test_a_judge_that_moved_stays_inconclusive_from_the_cache(world):
    layers = [
        layer(
            "judge",
            {"j": {"output": "x", "rubric": RUBRIC, "reliability": {"minRuns": 2}}},
            judge="j",
        )
    ]
    for world.score in (2, 9):
        world.run(layers)
    ran = world.run(layers, "--changed-only")
    assert (ran.calls, ran.statuses) == (0, {"j": "inconclusive"})


def test_thresholds_apply_to_cached_votes_and_a_new_question_asks_only_the_judge(world):
    world.run(judged())
    stricter = world.run(judged(threshold=9.5), "--changed-only")
    assert (stricter.calls, outcomes(stricter)) == (0, {"j": ("fail", True)})
    reworded = world.run(
        judged(rubric=[{"id": "kind", "question": "Is it warm?"}]), "--changed-only"
    )
    assert (reworded.calls, outcomes(reworded)) == (1, {"j": ("pass", False)})


def test_an_outage_or_an_empty_reply_is_not_cached(world):
    layers = llm({"a": {"prompt": "hi", "expect": {"text": {"$notContains": "x"}}}})
    world.subject.answer = lambda _: chat("")
    assert world.run(layers).code == 2
    world.subject.answer, world.word = world.answer, None
    assert world.run(layers, "--changed-only").calls == 1
    world.word = "reply"
    assert outcomes(world.run(layers, "--changed-only")) == {"a": ("pass", False)}
    world.word = None
    assert world.run(layers).code == world.run(layers, "--changed-only").code == 2


def test_without_cache_outputs_no_reply_is_stored_anywhere(project, world):
    world.word = "reply PRIVATE"
    world.judge.answer = lambda _: chat('{"reasoning": "It says PRIVATE", "scores": {"kind": 9}}')
    layers, settings = [*llm({"a": ASKS}), *judged()], {"changedOnly": {"cacheOutputs": False}}
    world.run(layers, "--update-baseline", "--judgments", "update", settings=settings)
    stored = [path.read_bytes() for path in (project.path / ".heyllm").rglob("*") if path.is_file()]
    assert len(stored) > 3
    assert not [data for data in stored if b"PRIVATE" in data]
    layers = copy.deepcopy(layers)
    layers[0]["cases"][0]["expect"] = {"text": "PRIVATE"}
    ran = world.run(layers, "--changed-only", settings=settings)
    assert outcomes(ran)["a"] == ("pass", False)
    again = world.run(layers, "--changed-only", settings=settings).results["j"]
    assert (again["cached"], again["score"]) == (True, 9)
    put(project, "judgments", again["id"], None)
    assert world.run(layers, "--changed-only", "--judgments", "frozen", settings=settings).code == 2


def test_a_cached_leak_is_masked_and_still_caught(project, world):
    world.word, env = "reply hunter2hunter2", {"DB_PASSWORD": "hunter2hunter2"}
    world.run(llm({"a": ASKS}, env=["DB_PASSWORD"]), "--update-baseline", env=env)
    assert not [p for p in project.path.rglob("*") if p.is_file() and b"hunter2" in p.read_bytes()]
    forbids = {**ASKS, "expect": {"text": {"$notContains": "{{DB_PASSWORD}}"}}}
    ran = world.run(llm({"a": forbids}, env=["DB_PASSWORD"]), "--changed-only", env=env)
    assert outcomes(ran) == {"a": ("fail", True)}
    assert world.run(llm({"a": ASKS}), "--changed-only").statuses == {"a": "unverified"}


def test_exec_fingerprints_and_edited_provider_code(project, world):
    project.write("same", "1")
    project.write("moves", "1")
    project.write("bot.py", "def ask(request): return 'reply'")
    world.providers["py"] = {"kind": "python", "function": "bot:ask"}
    prints = {"same": "cat same", "moves": "cat moves", "broken": "echo 1; false", "silent": "true"}
    cases = {name: {"command": "true", "fingerprint": script} for name, script in prints.items()}
    cases |= {"none": {"command": "true"}, "red": {"command": "false", "fingerprint": "cat same"}}
    world.providers["sh"] = {"kind": "command", "command": "./ask"}
    project.write("ask", "#!/bin/sh\necho reply").chmod(0o755)
    own = {name: {**ASKS, "provider": name} for name in ("py", "sh")}
    layers = [layer("exec", cases, gate=False), *llm(own)]
    world.run(layers)
    project.write("moves", "2")
    project.write("ask", "#!/bin/sh\necho edited")
    project.write("bot.py", "def ask(request): return 'edited'")
    ran = world.run(layers, "--changed-only")
    assert [name for name, result in ran.results.items() if result["cached"]] == ["same"]
    assert ran.statuses["py"] == "fail"
    assert "fingerprint command is broken" in ran.says("broken")


def test_every_run_keeps_history(project, world):
    world.run(llm({"a": {**ASKS, "repeat": 2}}))
    world.word = "worse"
    world.run(llm({"a": ASKS}))
    with sqlite3.connect(project.path / ".heyllm/local/store.sqlite") as db:
        rows = db.execute(
            "SELECT case_id, status, passes, attempts, tokens, model FROM history ORDER BY at"
        )
        assert list(rows) == [
            ("llm/a", "pass", 2, 2, 30, "m-1"),
            ("llm/a", "fail", 0, 1, 15, "m-1"),
        ]


PLAIN_CASES = {
    "once": ASKS,
    "thrice": {**ASKS, "repeat": 3},
    "talk": {
        "conversation": [{"user": "open it", "expect": {"toolCalled": "open"}}, {"user": "hi"}],
        "tools": [{"name": "open"}],
        "toolResponses": {"open": "done"},
        "expect": {"text": "reply"},
    },
}


@pytest.fixture
def checked(monkeypatch):
    """What the evaluator was given."""
    seen, evaluate = [], attempt.evaluate

    def spy(expect, *rest, **keys):
        seen.append(expect)
        return evaluate(expect, *rest, **keys)

    monkeypatch.setattr(attempt, "evaluate", spy)
    return seen


def test_a_known_pass_is_not_checked_again_unless_heyllm_has_changed(world, checked, monkeypatch):
    world.run(llm(PLAIN_CASES))
    checked.clear()
    known = world.run(llm(PLAIN_CASES), "--changed-only")
    assert (known.code, known.calls, checked) == (0, 0, [])

    monkeypatch.setattr(runs, "own_code", lambda: b"another build")
    checked_again = world.run(llm(PLAIN_CASES), "--changed-only")
    assert checked_again.calls == 0
    assert len(checked) == 7
    for name, result in known.results.items():
        assert result | {"durationMs": 0} == checked_again.results[name] | {"durationMs": 0}


@pytest.mark.parametrize(
    ("word", "edit"),
    [("#1", {"expect": {"text": "other"}}), ("other", {}), ("#1", {"passRate": 1})],
)
@pytest.mark.parametrize("repeat", [1, 2])
def test_a_known_pass_does_not_outlive_an_edit_to_what_checks_it(world, word, edit, repeat):
    case = {**ASKS, "repeat": repeat, "passRate": 0.5, "expect": {"text": "{{word}}"}}
    assert outcomes(world.run(llm({"a": case}, vars={"word": "#1"}))) == {"a": ("pass", False)}
    ran = world.run(llm({"a": case | edit}, vars={"word": word}), "--changed-only")
    status = "pass" if repeat == 1 and "passRate" in edit else "fail"
    assert (outcomes(ran), ran.calls) == ({"a": (status, True)}, 0)


@pytest.mark.parametrize("keeps_outputs", [True, False])
def test_a_pass_on_a_csv_cell_is_none_for_the_same_text_from_json(project, serve, keeps_outputs):
    model = serve(lambda _: chat('{"n": 5}'))
    project.write("d.csv", "id,n\nr,5\n")
    project.write("d.jsonl", '{"id": "r", "n": "5"}\n')
    for file, status in (("d.csv", "pass"), ("d.jsonl", "fail")):
        case = {"dataset": file, "prompt": "hi", "expect": {"json": {"n": "{{n}}"}}}
        settings = {"changedOnly": {"cacheOutputs": keeps_outputs}}
        project.suite(*llm({"a": case}), providers={"s": model.provider()}, settings=settings)
        assert list(project.run("--changed-only").statuses.values()) == [status]


ANSWERS = {
    "a second choice": chat("reply") | {"choices": chat("reply")["choices"] * 2},
    "reasoning": chat("<think>Hm.</think>reply"),
    "latin-1": Response(
        json.dumps(chat("reply é"), ensure_ascii=False).encode("latin-1"),
        headers={"content-type": "application/json; charset=latin-1"},
    ),
    "UTF-8 that is called Latin-1": Response(
        json.dumps(chat("reply é"), ensure_ascii=False).encode(),
        headers={"content-type": "application/json; charset=latin-1"},
    ),
    "a stream": sse(
        {"choices": [{"delta": {"content": "rep"}}]},
        {"choices": [{"delta": {"content": "ly"}, "finish_reason": "stop"}]},
        "[DONE]",
    ),
}


@pytest.mark.parametrize("name", ANSWERS)
def test_a_replay_reads_the_answer_as_the_live_run_did(project, serve, name):
    model = serve(lambda _: ANSWERS[name])
    providers = {"s": model.provider(stream=name == "a stream")}
    project.suite(*llm({"a": ASKS}), providers=providers)
    (live,) = project.run().results["a"]["attempts"]
    project.suite(*llm({"a": {**ASKS, "expect": {"text": "rep"}}}), providers=providers)
    (replayed,) = project.run("--changed-only").results["a"]["attempts"]
    assert (replayed, len(model.requests)) == (live | {"cached": True}, 1)


def test_the_cache_holds_the_answer_and_not_what_was_read_from_it(project, serve, monkeypatch):
    model = serve(lambda _: chat("reply", later_field="secret plan"))
    project.suite(*llm({"a": ASKS}), providers={"s": model.provider()})
    project.run()
    monkeypatch.setattr(runs, "own_code", lambda: b"a build that reads that field")
    monkeypatch.setattr(openai_chat, "_reasoning", lambda message: message["later_field"])
    (replayed,) = project.run("--changed-only").results["a"]["attempts"]
    assert (replayed["reasoning"], len(model.requests)) == ("secret plan", 1)


def _with_logprobs():
    answer = chat("reply hunter2&hunter2")
    tokens = [{"token": each, "logprob": 0} for each in ("hunter2", "&hunter2")]
    answer["choices"][0]["logprobs"] = {"content": tokens}
    return answer


def _with_escaped_arguments():
    answer = chat("reply", calls=[("login", {})])
    (call,) = answer["choices"][0]["message"]["tool_calls"]
    call["function"]["arguments"] = r'{"password": "hunter2\u0026hunter2"}'
    return answer


HIDDEN = {
    "in logprobs": _with_logprobs(),
    "behind an escape": _with_escaped_arguments(),
    "in two parts": chat([{"type": "text", "text": t} for t in ("reply hunter2", "&hunter2")]),
    "in UTF-16": Response(
        json.dumps(chat("reply hunter2&hunter2")).encode("utf-16"),
        headers={"content-type": "application/json; charset=utf-16"},
    ),
}


@pytest.mark.parametrize("flags", [["--changed-only"], ["--calls", "update"]])
@pytest.mark.parametrize("name", HIDDEN)
def test_a_reply_whose_secret_masking_would_miss_is_not_kept(project, serve, name, flags):
    model = serve(lambda _: HIDDEN[name])
    project.suite(*llm({"a": ASKS}, env=["DB_PASSWORD"]), providers={"s": model.provider()})
    for _ in range(2):
        ran = project.run(*flags, env={"DB_PASSWORD": "hunter2&hunter2"})
        assert outcomes(ran) == {"a": ("pass", False)}
    assert not [p for p in project.path.rglob("*") if p.is_file() and b"hunter2" in p.read_bytes()]


def test_no_replay_is_checked_with_a_key_overwritten(project, serve):
    model = serve(lambda request: chat(request.json["messages"][0]["content"]))
    leaks = {"text": {"$notPattern": "ghp_[A-Za-z]*[0-9]"}}
    case = {"system": "file:system.md", "prompt": "hi", "expect": leaks}
    layers = llm({"a": case}, fingerprintIgnore=["^Token: .*$"])
    project.suite(*layers, providers={"s": model.provider()})
    for token in ("ghp_a1B2c3D4e5F6g7H8i9J0k1L2", "ghp_z9Y8x7W6v5U4t3S2r1Q0p9O8ab"):
        project.write("system.md", f"Token: {token}")
        assert outcomes(project.run("--changed-only")) == {"a": ("fail", False)}


def test_a_call_that_was_tried_twice_is_asked_again_for_a_check_on_tokens(project, serve):
    whole = sse(
        {"choices": [{"delta": {"content": "reply"}, "finish_reason": "stop"}]},
        {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5}},
        "[DONE]",
    )
    answers = iter([sse({"choices": [{"delta": {"content": "re"}}]}), whole, whole])
    providers = {"s": serve(lambda _: next(answers)).provider(stream=True, retries=1)}
    checks = [({"text": "reply"}, False), ({"text": "rep"}, True), ({"tokens": {"$lt": 20}}, False)]
    for expect, is_cached in checks:
        project.suite(*llm({"a": {**ASKS, "expect": expect}}), providers=providers)
        assert outcomes(project.run("--changed-only")) == {"a": ("pass", is_cached)}
