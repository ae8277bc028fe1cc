import json
import signal
import threading

import pytest

from harness.judges import by_word, in_turn, judged_text, last_message
from harness.project import layer
from harness.servers import chat, echo
from harness.system import wait_until

pytestmark = pytest.mark.slow

BINARY = [{"id": "sorry", "question": "Does it apologise?", "ask": "binary"}]
SORRY = {"satisfies": "apologises"}


def graded(output):
    return {"output": output, "rubric": BINARY}


@pytest.fixture
def judge(serve):
    return serve(by_word)


def test_without_the_judge_the_report_names_it(project, judge):
    project.suite(
        layer("judge", {"a": graded("sorry")}, judge="j"), providers={"j": judge.provider()}
    )
    ran = project.call("heyllm-lint | heyllm-exec | heyllm-report")
    assert (ran.code, judge.requests) == (2, [])
    assert "heyllm-judge" in ran.out


@pytest.mark.parametrize(
    ("outputs", "flags", "statuses", "pairs"),
    [
        (["sorry", "sorry"], [], ["pass", "pass", "pass", "pass"], 3),
        (["no", "sorry"], [], ["fail", "halted", "halted", "halted"], 3),
        (["sorry", "no"], [], ["pass", "pass", "fail", "halted"], 3),
        (["no", "no"], ["--keep-going"], ["fail", "pass", "fail", "pass"], 1),
    ],
)
def test_gates_work_across_the_pipe(project, judge, outputs, flags, statuses, pairs):
    layers = [
        each
        for n, output in enumerate(outputs)
        for each in (
            layer("judge", {f"j{n}": graded(output)}, f"judge{n}", judge="j", gate=True),
            layer("exec", {f"e{n}": {"command": "true"}}, f"exec{n}"),
        )
    ]
    project.suite(*layers, providers={"j": judge.provider()})
    ran = project.run(*flags)
    assert [ran.statuses[name] for name in ("j0", "e0", "j1", "e1")] == statuses
    assert ran.code == (1 if "fail" in statuses else 0)
    line = project.call(["heyllm", "run", "--print-pipeline", *flags]).out
    assert line.count("heyllm-judge") == pairs
    if statuses == ["pass"] * 4:
        assert project.sh(line).out == ran.out
        short = project.call("heyllm-lint | heyllm-exec | heyllm-judge | heyllm-report")
        assert (short.code, "3 times" in short.out) == (2, True)


def test_satisfies_in_every_kind(project, serve, judge):
    replies = {
        "2 of 3": ["sorry", "no", "sorry"],
        "1 of 3": ["sorry", "no", "no"],
        "cheap": ["x", "x", "ok"],
    }
    subject = serve(
        lambda r: chat(replies[last_message(r)].pop()) if last_message(r) in replies else echo(r)
    )
    app = serve(lambda request: {"reply": request.json["message"], "token": "tok-123456"})
    rate = {"repeat": 3, "passRate": 0.6}
    endpoint = {"request": {"url": app.url}, "replyPath": "reply"}
    turns = [{"user": "sorry", "expect": SORRY}, {"user": "no", "expect": SORRY}]
    llm = {
        **{name: {"prompt": name, "expect": SORRY, **rate} for name in ("2 of 3", "1 of 3")},
        "cheap": {"prompt": "cheap", "expect": {"text": "ok", **SORRY}, **rate},
        "list": {"prompt": "sorry", "expect": {"satisfies": ["apologises", "is brief"]}},
        "llm turns": {"conversation": turns},
        "unjudged": {"prompt": "hi", "expect": {"text": "hi"}},
    }
    http = {
        "http": {
            "request": {"url": app.url, "json": {"message": "x" * 20_000 + "sorry"}},
            "expect": SORRY,
        }
    }
    whole = {"whole": {**endpoint, "turns": [{"user": "sorry"}, {"user": "bye"}], "rubric": BINARY}}
    whole["broken turn"] = {
        **endpoint,
        "turns": [{"user": "unjudged", "expect": {"status": 201}}],
        "rubric": BINARY,
    }
    project.suite(
        layer("llm", llm, provider="s", judge="j"),
        layer("http", http, judge="j", gate=False),
        layer("scenario", {"scenario": {**endpoint, "turns": turns}}, judge="j"),
        layer("conversation", whole, judge="j"),
        providers={"s": subject.provider(), "j": judge.provider()},
    )
    ran = project.run()
    assert ran.statuses == {
        **dict.fromkeys(["2 of 3", "list", "unjudged", "http", "whole"], "pass"),
        **dict.fromkeys(["1 of 3", "cheap", "llm turns", "scenario", "broken turn"], "fail"),
    }
    assert "1 of 3 attempts" in ran.says("1 of 3")
    for name in ("llm turns", "scenario"):
        assert ran.says(name).startswith(
            "turn 2, satisfies: the judge finds this untrue: apologises"
        )
    assert judge.seen("cheap") == judge.seen("unjudged") == []
    assert (
        judged_text(judge.seen("bye")[0])
        == "User: sorry\nAssistant: sorry\n\nUser: bye\nAssistant: bye"
    )


def test_judge_tokens_and_later_pairs_share_one_budget(project, serve, judge):
    subject = serve(echo)
    asks = {"prompt": "sorry", "expect": SORRY}
    project.suite(
        layer("llm", {"first": asks}, "one", provider="s", judge="j", gate=True),
        layer("llm", {"second": asks}, "two", provider="s", judge="j"),
        providers={"s": subject.provider(), "j": judge.provider()},
    )
    ran = project.run("--max-spend", "45")
    assert (ran.code, ran.statuses) == (2, {"first": "pass", "second": "unverified"})
    assert (len(subject.requests), len(judge.requests)) == (2, 1)
    alone = project.call("heyllm-lint --only one | heyllm-exec | heyllm-judge --max-spend 15")
    assert "--max-spend" in alone.says("first")


def test_the_judge_sees_a_secret_but_no_output_does(project, serve):
    judge = serve(
        lambda r: chat(json.dumps({"reasoning": judged_text(r), "scores": {"sorry": False}}))
    )
    case = graded("{{DB_PASSWORD}} [secret:OTHER]")
    project.suite(
        layer("judge", {"a": case}, judge="j", env=["DB_PASSWORD"]),
        providers={"j": judge.provider()},
    )
    ran = project.run(env={"DB_PASSWORD": "hunter2hunter2", "OTHER": "not-for-the-judge"})
    assert judged_text(judge.requests[0]) == "hunter2hunter2 [secret:OTHER]"
    assert ran.statuses == {"a": "fail"}
    assert "hunter2" not in ran.out + ran.err + ran.stream


def test_verdicts_stream_concurrently_and_survive_ctrl_c(project, serve):
    release, answer = threading.Event(), in_turn(True)

    def slow(request):
        if judged_text(request) == "slow":
            release.wait(60)
        return answer(request)

    cases = {name: graded(name) for name in ("slow", "quick")}
    project.suite(layer("judge", cases, judge="j"), providers={"j": serve(slow).provider()})
    saved = project.path / "saved.jsonl"
    with project.start(["heyllm", "run", "--report", "jsonl", "--report-file", saved]) as run:
        wait_until(lambda: saved.exists() and '"result"' in saved.read_text())
        run.send_signal(signal.SIGINT)
        out, err = run.communicate(timeout=50)
    release.set()
    assert (run.returncode, err) == (2, b"")
    assert b"NOT VERIFIED: 1 passed, 1 unverified" in out


def test_the_judge_does_not_close_a_broken_stream(project, judge):
    project.suite(
        layer("judge", {"a": graded("sorry")}, judge="j"), providers={"j": judge.provider()}
    )
    ran = project.sh("heyllm-lint | heyllm-exec | head -n 2 | heyllm-judge")
    assert (ran.code, ran.statuses, ran.of_type("end")) == (2, {"a": "pass"}, [])
