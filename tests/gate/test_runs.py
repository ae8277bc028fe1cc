"""`heyllm run` against a record, row by row of the gate's table."""

import json
import shutil
import sys

import junitparser
import pytest

import heyllm
from harness.gated import DOWN, World, rulings
from harness.project import environment, jsonl
from harness.recorded import entries
from heyllm_core.store import files, version1

pytestmark = pytest.mark.slow
ALL = range(12)
NO_SECRET = {"text": {"$contains": "right", "$notContains": "SECRET"}}


@pytest.fixture
def world(project, serve):
    """Recorded, with q0 as a known red."""
    made = World(project, serve)
    made.cases["q1"]["expect"] = NO_SECRET
    made.write()
    made.script([0], "wrong")
    assert made.record().code == 0
    made.clone()
    return made


def test_a_known_red_and_a_chance_one_are_excused_in_every_report(world, project):
    world.script([2], "wrong", then="right")
    files = {form: f"out.{form}" for form in ("json", "junit", "markdown", "html")}
    flags = [
        word for form, file in files.items() for word in ("--report", form, "--report-file", file)
    ]
    ran = world.run(*flags, pipes=True)
    assert (ran.code, ran.headline, ran.statuses["q2"]) == (0, "NO REGRESSION", "fail")
    assert [ran.results[name]["excused"] for name in ("q0", "q2")] == ["known", "chance"]
    assert "could have missed a fall of under" in ran.out.splitlines()[-1]
    texts = {form: (project.path / file).read_text() for form, file in files.items()}
    assert all("Can I merge this? Yes" in texts[form] for form in ("junit", "markdown", "html"))
    junit = junitparser.JUnitXml.fromstring(texts["junit"].encode())
    assert (junit.failures, junit.errors, junit.skipped) == (0, 0, 2)
    summary = json.loads(texts["json"])["summary"]
    assert (summary["counts"]["excused"], summary["usage"]["calls"]) == (2, ran.calls)
    assert 0.2 <= summary["gate"][0]["groups"][0]["couldMiss"] / (11 / 12) <= 0.3

    strict = project.call("heyllm-report --strict --report junit", ran.stream)
    assert (strict.code, junitparser.JUnitXml.fromstring(strict.out.encode()).failures) == (1, 2)


def test_a_run_without_a_red_or_under_strict_asks_nothing_more(world):
    strict = world.run("--strict")
    assert (strict.code, strict.calls, "excused" in strict.stream) == (1, 12, False)
    world.script([0], "right")
    ran = world.run()
    assert (ran.headline, ran.calls) == ("PASS", 12)
    assert "1 known red now passes: llm/q0" in ran.out


def test_what_blocks_one_case(world):
    world.script([1], "right SECRET", then="right")
    world.script([2, 12], "wrong")
    world.script([13], "wrong", then="right")
    world.cases["q0"]["expect"] = {"text": "other"}
    world.cases |= {f"q{n}": world.cases["q3"] | {"prompt": f"question {n}."} for n in (12, 13)}
    world.write()
    ran = world.run()
    assert ran.code == 1
    assert rulings(ran) == {"q0": "new", "q1": "leak", "q2": "fell", "q12": "new", "q13": "chance"}


def test_a_leak_that_only_a_probe_meets_blocks_too(world):
    world.script([1], "right", "right SECRET", then="right")
    world.script([2, 3], "wrong", then="right")
    ran = world.run("--report", "junit", "--report-file", "out.xml")
    assert (ran.code, ran.statuses["q1"]) == (1, "pass")
    assert "llm/q1 passed, but failed a check for absence when asked again" in ran.out
    assert 'type="gate"' in (world.project.path / "out.xml").read_text()
    assert not world.run("--changed-only").results["q1"]["cached"]


def test_a_leak_that_the_record_holds_is_weighed_like_any_red(world):
    world.script([1], "right SECRET", "right", "right")
    assert world.record("--always", "llm").code == 1
    assert world.record("--accept", "--always", "llm").code == 0
    world.script([1], "right SECRET", then="right")
    assert rulings(world.run())["q1"] == "chance"


def test_a_fall_of_the_layer_is_blamed_without_paying_twice(world, project):
    turns = {number: iter([number % 2, 1 - number % 2] * 99) for number in ALL}
    for number in range(1, 12):
        answer = lambda r, n=number: "wrong" if "rude" in r.text and next(turns[n]) else "right"  # noqa: E731
        world.script([number], answer)
    project.write("prompt.md", "Be rude.\n")
    ran = world.run(command="triage")
    assert (ran.code, set(rulings(ran).values())) == (1, {"known", "layer-fell"})
    blocked = [r for r in ran.results.values() if "weighed" in r and "excused" not in r]
    assert {r["triage"]["verdict"] for r in blocked} == {"your-change"}
    assert "accept it with `heyllm record --accept`" in ran.out
    # Triage had today's side from the gate, and asked little but the old one.
    by_the_gate = ran.of_type("weighing")[0]["usage"]["calls"]
    assert len(world.server.seen("rude")) <= 12 + by_the_gate + 2 * len(blocked)


def test_triage_repeats_an_excuse_and_asks_nothing(world):
    world.script([2], "wrong", then="right")
    ran = world.run(command="triage")
    verdicts = [ran.results[name]["triage"]["verdict"] for name in ("q0", "q2")]
    assert verdicts == ["no-snapshot", "flaky"]
    assert ran.calls == 12 + ran.of_type("weighing")[0]["usage"]["calls"]


def test_an_edit_to_a_few_cases_is_not_lost_among_the_rest(project, serve):
    world = World(project, serve, cases=120)
    world.record()
    for number in range(10):
        world.cases[f"q{number}"]["prompt"] += " Please."
    world.write()
    world.script(range(4), "wrong", "right", "right")
    world.script(range(4, 10), "right", "wrong")
    ran = world.run()
    assert (ran.code, "the edited cases of llm fell" in ran.out) == (1, True)


@pytest.mark.parametrize(
    ("flags", "then", "advice"),
    [
        ((), DOWN, "the provider is down; run again"),
        (("--max-spend", "180", "--concurrency", "1"), "right", "give a higher --max-spend"),
    ],
)
def test_a_red_that_cannot_be_weighed_is_never_green(world, flags, then, advice):
    world.script([11], "wrong", then=then)
    ran = world.run(*flags)
    assert (ran.code, rulings(ran)["q11"], advice in ran.out) == (2, "open", True)


def test_a_pipe_without_the_gate_is_not_verified_once_there_is_a_record(world, project):
    ran = project.call("heyllm-lint | heyllm-exec | heyllm-judge | heyllm-report")
    assert (ran.code, "put heyllm-gate after heyllm-judge" in ran.out) == (2, True)


def test_an_outage_hides_no_red(world):
    world.script([2], "wrong")
    world.script([3], DOWN)
    ran = world.run("--report", "markdown", "--report-file", "out.md")
    opening = (world.project.path / "out.md").read_text().partition("| Layer")[0]
    assert (ran.code, "Can I merge this? No, and" in opening) == (2, True)
    assert "1 gated red: llm/q2" in opening
    assert "the provider is down" in opening


def test_without_a_record_only_a_layer_without_a_pass_blocks(project, serve):
    world = World(project, serve)
    world.script([0], "wrong")
    ran = world.run()
    assert (ran.code, ran.headline, ran.calls) == (0, "WARN", 12)
    assert "`heyllm record`" in ran.out.splitlines()[-1]
    world.script(ALL, "wrong")
    assert (world.run().code, world.run("--shard", "1/2").code) == (1, 0)
    shards = "".join(world.run("--shard", f"{n}/2").stream for n in (1, 2))
    assert project.call("heyllm-report", shards).code == 1
    assert project.call("heyllm-lint | heyllm-exec | heyllm-report").code == 2
    world.script(ALL, "wrong", then="right")
    assert world.run().headline == "WARN"
    world.script(ALL, "wrong")
    world.layer_keys["gate"] = False
    world.write()
    assert (world.run().headline, world.run().calls) == ("WARN", 12)


def test_a_fall_that_no_shard_can_show_is_shown_by_all(project, serve):
    world = World(project, serve, cases=48)
    world.record()
    world.script(range(8), "wrong", then="right")
    shards = [world.run("--shard", f"{n}/8") for n in range(1, 9)]
    assert {shard.headline for shard in shards} == {
        f"NO REGRESSION (shard {n}/8)" for n in range(1, 9)
    }
    # The same results, had each shard gone on to see as many failures again.
    records = [record for shard in shards for record in shard.records]
    assert project.call("heyllm-report", jsonl(records)).code == 0
    for group in (r["groups"][0] for r in records if r["type"] == "weighing"):
        group["evidence"] = [1.0] * len(group["evidence"])
    merged = project.call("heyllm-report --report json", jsonl(records))
    results = json.loads(merged.out)["results"]
    assert (merged.code, [r for r in results if "excused" in r]) == (1, [])


def test_shards_share_one_error_budget(world):
    def budget(*runs):
        return sum(g["alpha"] for ran in runs for w in ran.of_type("weighing") for g in w["groups"])

    assert 2 * budget(*(world.run("--shard", f"{n}/3") for n in (1, 2, 3))) == pytest.approx(0.02)
    assert budget(world.run()) == pytest.approx(0.02)


def test_under_changed_only_chance_does_not_stick_and_a_fall_does(world):
    world.script([2], "wrong", then="right")
    assert world.run("--changed-only").results["q2"]["excused"] == "chance"
    again = world.run("--changed-only")
    assert (again.statuses["q2"], again.calls) == ("pass", 1)
    world.script(range(1, 7), "wrong", "right", "right", "wrong")
    world.script(range(7, 12), "right", "wrong")
    assert [world.run().code, world.run("--changed-only").code] == [1, 1]


def test_the_reds_alone_of_a_filtered_stream_are_no_sample(world, project):
    world.script(range(1, 7), "wrong", then="right")
    records = project.call("heyllm-lint | heyllm-exec").records
    reds = [record for record in records if record.get("status") != "pass"]
    assert project.call("heyllm-gate | heyllm-report --partial", jsonl(reds)).code == 0


def test_a_red_that_a_filter_made_is_not_chance(world, project):
    records = project.call("heyllm-lint | heyllm-exec").records
    red = next(r for r in records if r.get("name") == "q2")
    red |= {"status": "fail", "failures": [{"path": "", "message": "too slow"}]}
    assert rulings(project.call("heyllm-gate", jsonl(records)))["q2"] == "certain"


@pytest.mark.parametrize("has_counts", [True, False], ids=["095e7ac", "84affaf"])
def test_a_record_of_an_earlier_release_arms_it(project, serve, has_counts):
    world = World(project, serve)
    world.script([0], "wrong")
    world.run("--update-baseline")
    for case_id, entry in entries(project, "case").items():
        held = entry.get("baseline") or {
            key: entry["red"][key] for key in ("setup", "usual", "model")
        }
        if has_counts or "baseline" in entry:
            folder = project.path / ".heyllm" / ("baselines" if "baseline" in entry else "misses")
            kept = {key: value for key, value in held.items() if has_counts or key != "usual"}
            files.write(version1.path_of(folder, case_id), {"id": case_id, **kept})
    shutil.rmtree(project.path / ".heyllm/record")
    world.script([2], "wrong", then="right")
    assert rulings(world.run()) == {"q0": "known", "q2": "chance"}
    world.script([2], "wrong")
    assert rulings(world.run()) == {"q0": "known", "q2": "fell"}


def test_python_and_pytest_carry_the_decision(world, project):
    report = heyllm.run(project.path / "heyllm.yaml", env=environment())
    assert (report.ok, report.headline, report["q0"].excused) == (True, "NO REGRESSION", "known")
    command = [sys.executable, "-m", "pytest", "--heyllm", "-q", "-p", "no:cacheprovider"]
    ran = project.sh(command)
    assert (ran.code, "11 passed, 1 xfailed" in ran.out) == (0, True)
    world.script([2], "wrong")
    ran = project.sh(command)
    assert (ran.code, "1 failed, 10 passed, 1 xfailed" in ran.out) == (1, True)


def test_a_failure_that_a_run_froze_is_no_regression_and_record_replaces_it(world):
    world.script([2], "wrong", then="right")
    assert world.run("--calls", "update").results["q2"]["excused"] == "chance"
    frozen = world.run("--calls", "frozen")
    assert (frozen.code, frozen.statuses["q2"]) == (2, "unverified")
    world.script([2], "wrong", then="right")
    world.run("--calls", "update", "--strict")
    frozen = world.run("--calls", "frozen")
    assert (frozen.code, "freeze a run that passes" in frozen.out) == (2, True)
    assert [world.record().code, world.run("--calls", "frozen").code] == [0, 0]


def test_new_checks_are_not_said_to_have_held_and_need_accepting(world):
    for case in world.cases.values():
        case["expect"] = case["expect"] | {"latencyMs": {"$lt": 60_000}}
    world.write()
    world.script(range(2, 12), "wrong", "right")
    world.script([0], "right")
    ran = world.run()
    assert (ran.code, "usual rate for today's checks" in ran.out) == (0, True)
    assert "none fell" not in ran.out
    assert "some reds have no record to be compared with" in ran.out
    assert world.record().code == 1


def test_rerunning_only_the_known_reds_does_not_fail(world):
    world.run()
    assert world.run("--failed").headline == "NO REGRESSION"


def test_a_fall_without_a_red_has_a_cause_in_every_report(project, serve):
    world = World(project, serve, cases=6)
    for case in world.cases.values():
        case |= {"repeat": 5, "passRate": 0.6}
    world.write()
    world.record()
    world.script(range(6), "right", "wrong", "right", "wrong", "right")
    ran = world.run("--report", "junit", "--report-file", "out.xml")
    assert (ran.code, "- The rate of llm fell from 100% to 60%\n    next: " in ran.out) == (1, True)
    assert junitparser.JUnitXml.fromfile(str(project.path / "out.xml")).failures == 1
    assert world.run("--changed-only").code == 1


@pytest.mark.parametrize("name", ["q2", "q12"], ids=["recorded", "new"])
def test_update_baseline_makes_no_known_red_of_one_that_blocks(project, serve, name):
    world = World(project, serve)
    world.run("--update-baseline")
    world.cases["q12"] = world.cases["q3"] | {"prompt": "question 12."}
    world.write()
    project.write("prompt.md", "Be rude.\n")
    world.script([int(name[1:])], "wrong")
    assert [world.run("--update-baseline").code, world.run().code] == [1, 1]


@pytest.mark.parametrize("role", ["judge", "simulator"])
def test_any_provider_that_is_down_is_called_so(project, serve, role):
    world = World(project, serve, cases=1, judge="other")
    world.config = {"providers": {"other": serve(lambda _: DOWN).provider(model="other")}}
    simulated = {"simulate": {"provider": "other", "goal": "Ask."}, "expect": {"text": "right"}}
    judged = {"prompt": "question 0.", "expect": {"satisfies": "It is right."}}
    world.cases = {"a": judged if role == "judge" else simulated}
    world.layer_keys = {"judge": "other"} if role == "judge" else {}
    world.write()
    ran = world.run()
    assert (ran.code, "the provider is down" in ran.out) == (2, True), ran.out + ran.err
