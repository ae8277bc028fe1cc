"""A green suite is frozen; then each case goes wrong in its own way, under one triage."""

import itertools
import json
import sqlite3
from collections import Counter

import pytest

from harness.judges import as_reply, judged_text, last_message
from harness.project import layer
from harness.recorded import record_files
from harness.servers import Response, Server, chat

OUTAGE = Response("busy", 429)
RUBRIC = [{"id": "kind", "question": "Is it kind?"}]
FIND = {"tools": [{"name": "find"}], "toolResponses": {"find": "right"}}
REDUCER = "def reduce(state, call): return %r"


def row(verdict, edit=None, *, was=None, old=("right",), new=("wrong",), score=None, kind="llm"):
    """`old` and `new` are what the model now says, in a cycle, without and with the edit."""
    return {
        "verdict": verdict,
        "edit": edit or {},
        "was": was or {},
        "old": old,
        "new": new,
        "score": score,
        "kind": kind,
    }


EDIT = {"system": "Be kind.\nEDITED"}
ROWS = {
    "half the time": row("flaky", old=("wrong", "right")),
    "flaky before and after an edit": row(
        "flaky", EDIT, old=("right", "wrong"), new=("wrong", "right")
    ),
    "drift": row("model-drift", old=("wrong",)),
    "drift beside a harmless edit": row("model-drift", EDIT, old=("wrong",)),
    "drift beside an ignored date": row(
        "model-drift",
        {"system": "Be kind. 2"},
        was={"system": "Be kind. 1", "fingerprintIgnore": r"\d"},
        old=("wrong",),
    ),
    "prompt": row("your-change", EDIT),
    "expect": row("your-change", {"expect": {"text": "other"}}),
    "fixture": row("your-change", {"toolResponses": {"find": "wrong"}}, was=FIND),
    "reducer": row(
        "your-change", was=FIND | {"dispatch": {"module": "r.py", "expect": {"state": 1}}}
    ),
    "what the reducer imports": row(
        "your-change", was=FIND | {"dispatch": {"module": "i.py", "expect": {"state": 1}}}
    ),
    "model": row("config-changed", {"provider": "renamed"}, old=("wrong",)),
    "endpoint": row("config-changed", {"provider": "moved"}, old=("wrong",)),
    "outage": row("inconclusive", old=("wrong", OUTAGE, OUTAGE, OUTAGE)),
    "new and broken": row("no-snapshot", old=("wrong",)),
    "new and flaky": row("flaky", old=("wrong", "right")),
    "judge hardens": row("judge-drift", score=lambda _: 2, kind="judge"),
    "judge steadily lower": row("judge-drift", score=lambda _: 8, kind="judge"),
    "subject steadily lower": row(
        "model-drift",
        old=("wrong",),
        score=lambda r: 10 if judged_text(r) == "right" else 8,
        kind="judge",
    ),
    "rubric": row(
        "your-change",
        {"rubric": [{"id": "kind", "question": "Is it EDITED?"}]},
        score=lambda request: 2 if "EDITED" in request.text else 10,
        kind="judge",
    ),
    "judged prompt": row(
        "your-change", EDIT, score=lambda r: 10 if judged_text(r) == "right" else 2, kind="judge"
    ),
    "another judge": row(
        "config-changed", {"judge": "other judge"}, score=lambda _: 2, kind="judge"
    ),
    "app, judge hardens": row("judge-drift", score=lambda _: 2, kind="conversation"),
    "app answers worse": row(
        "inconclusive",
        old=("wrong",),
        score=lambda r: 10 if "right" in judged_text(r) else 2,
        kind="conversation",
    ),
}


class World:
    def __init__(self):
        self.broken, self.cycles, self.calls = False, {}, Counter()

    def says(self, name, request):
        arm = "new" if "EDITED" in request.text else "old"
        self.calls[name, arm] += self.broken
        cycle = self.cycles.setdefault((name, arm), itertools.cycle(ROWS[name][arm]))
        return next(cycle) if self.broken else "right"

    def answer(self, request):
        if request.path == "/app":
            return self.says(request.json["message"], request)
        if "[RUBRIC]" in request.text:
            name = next(name for name in ROWS if f"ser: {name}\n" in last_message(request))
            return as_reply(ROWS[name]["score"](request) if self.broken else 10, request)
        last = request.json["messages"][-1]
        if "tools" in request.json:
            return chat(last["content"]) if last["role"] == "tool" else chat(calls=[("find", {})])
        said = self.says(last["content"], request)
        return said if isinstance(said, Response) else chat(said) | {"model": f"v{1 + self.broken}"}


def write_suite(project, server, edited):
    cases = {"llm": {}, "judge": {}, "conversation": {}}
    for name, entry in ROWS.items():
        case = (
            {"system": "Be kind.", "prompt": name}
            | entry["was"]
            | (entry["edit"] if edited else {})
        )
        if entry["kind"] == "llm":
            case = {"expect": {"text": "right"}, **case}
        elif entry["kind"] == "judge":
            case = {
                "input": {key: case.pop(key) for key in ("system", "prompt")},
                "rubric": RUBRIC,
                **case,
            }
        else:
            case = {
                "request": {"url": server.url + "/app"},
                "turns": [{"user": name}],
                "rubric": RUBRIC,
            }
        if edited or not name.startswith("new"):
            cases[entry["kind"]][name] = case
    same = server.provider()
    others = {"renamed": same | {"model": "m2"}, "moved": same | {"baseUrl": server.url + "/v2"}}
    project.suite(
        layer("llm", cases["llm"], provider="p"),
        layer("judge", cases["judge"], subject="p", judge="p"),
        layer("conversation", cases["conversation"], judge="p"),
        layer("exec", {"no model": {"command": f"exit {int(edited)}"}}, gate=False),
        providers={"p": same, "other judge": others["renamed"], **others},
    )
    project.write("r.py", REDUCER % (1 + edited))
    project.write("i.py", "from helper import reduce")
    project.write("helper.py", REDUCER % (1 + edited))


def state(project):
    files = record_files(project)
    with sqlite3.connect(project.path / ".heyllm/local/store.sqlite") as db:
        return files, list(db.iterdump())


@pytest.fixture(scope="module")
def triaged(shared_project):
    world = World()
    with Server(world.answer) as server:
        write_suite(shared_project, server, edited=False)
        assert shared_project.run("--update-baseline").headline == "PASS"
        write_suite(shared_project, server, edited=True)
        world.broken = True
        plain = shared_project.run()
        before, world.calls = state(shared_project), Counter()
        ran = shared_project.call(["heyllm-triage"], plain.stream)
        assert state(shared_project) == before, "probes must write no state"
    report = shared_project.call(["heyllm-report"], ran.out)
    assert (ran.code, ran.statuses, report.code) == (0, plain.statuses, plain.code)
    return ran.results, report.out, world.calls


@pytest.mark.parametrize("name", ROWS)
def test_verdict(triaged, name):
    triage = triaged[0][name]["triage"]
    assert triage["verdict"] == ROWS[name]["verdict"], json.dumps(triage)
    # So much fell around the flaky ones that they may have fallen too.
    is_weak = triage["verdict"] in ("inconclusive", "no-snapshot", "flaky")
    assert triage["confidence"] == ("low" if is_weak else "high")


def test_a_red_without_a_model_gets_no_triage(triaged):
    assert "triage" not in triaged[0]["no model"]


def test_free_evidence_costs_no_call_and_equal_inputs_no_second_arm(triaged):
    results, _, calls = triaged
    for name in (
        "expect",
        "reducer",
        "what the reducer imports",
        "model",
        "endpoint",
        "another judge",
    ):
        assert results[name]["triage"]["usage"]["calls"] == 0
    assert calls["judge hardens", "old"] == calls["app answers worse", "old"] == 0
    assert "baseline" not in results["drift beside an ignored date"]["triage"]["evidence"]
    assert min(calls["prompt", "old"], calls["prompt", "new"]) >= 3


def test_the_console_has_evidence_and_what_to_do_next(triaged):
    blocks = {block.split("  [")[0][2:]: block for block in triaged[1].split("\n\n")}
    blocks |= {block.partition(", on ")[0]: block for block in triaged[1].split("\n\n")}
    for case, phrases in {
        "llm/prompt": [
            "YOUR-CHANGE (high confidence)",
            "+EDITED",
            "the old version: ",
            "next: fix or revert",
        ],
        "llm/reducer": ["-def reduce(state, call): return 1", "+def reduce(state, call): return 2"],
        "The evidence for MODEL-DRIFT": [
            "MODEL-DRIFT",
            "moved from v1 to v2",
            "likewise llm/drift",
        ],
        "llm/half the time": ["FLAKY", "95% interval", "may be more than chance"],
        "llm/new and broken": ["NO-SNAPSHOT", "`heyllm record`"],
        "llm/outage": ["INCONCLUSIVE", "HTTP 429"],
    }.items():
        assert not [phrase for phrase in phrases if phrase not in blocks[case]], blocks[case]
