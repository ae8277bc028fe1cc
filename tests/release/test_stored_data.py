"""What a release stored opens whole today. scripts/record_release.py wrote the folders here."""

import json
import shutil
from pathlib import Path

import pytest

from harness.project import parse_stream
from harness.releases import environment_of, restore_store
from harness.servers import mock

HERE = Path(__file__).parent
RELEASES = sorted(path.parent for path in HERE.glob("*/surface.json"))
MODEL_CASES = {"capital", "lookup", "history", "rows[fr]@bot", "rows[fr]@other", "live", "written"}


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def server():
    with mock(HERE / "project/mock.yaml") as running:
        yield running


@pytest.fixture
def calls(server):
    """Returns the number of model calls since the test began."""
    before = server.call("/_mock/stats")["calls"]
    return lambda: server.call("/_mock/stats")["calls"] - before


@pytest.fixture
def project(project, release, server):
    shutil.copytree(HERE / "project", project.path, dirs_exist_ok=True)
    shutil.copytree(release / "state", project.path / ".heyllm")
    for name in ("summary.json", "eval-log.jsonl"):
        shutil.copy(release / name, project.path)
    project.env = environment_of(release, server)
    return project


def committed_files(project):
    paths = [*project.path.glob(".heyllm/**/*.json*"), project.path / "summary.json"]
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths}


def cached(ran):
    return {name for name, result in ran.results.items() if result["cached"]}


def test_its_cases_run(project, release):
    ran = project.call("heyllm-exec --root . | heyllm-judge --root .", read(release, "cases.jsonl"))
    assert ran.statuses == statuses_in(release, "results.jsonl")


def test_its_pending_results_are_settled_by_its_frozen_verdicts(project, release, calls):
    ran = project.call("heyllm-judge --root . --judgments frozen", read(release, "pending.jsonl"))
    assert (ran.statuses, calls()) == (statuses_in(release, "results.jsonl"), 0)


@pytest.mark.parametrize(
    ("name", "headline"),
    [("results.jsonl", "PASS"), ("mutated.jsonl", "PASS"), ("triaged.jsonl", "WARN")],
)
def test_its_streams_pass_through_whole_and_give_every_report(project, release, name, headline):
    stream = read(release, name)
    passed = project.call("heyllm-judge --root . | heyllm-snap record --root .", stream)
    assert passed.out == stream
    formats = ("json", "junit", "html", "markdown")
    flags = " ".join(f"--report {form} --report-file out.{form}" for form in formats)
    assert project.call(f"heyllm-report {flags}", stream).headline == headline
    results = [record for record in parse_stream(stream) if record["type"] == "result"]
    for result in results:
        result["case"]["root"] = str(project.path)
    assert holds_all_of(json.loads((project.path / "out.json").read_text())["results"], results)


def test_its_cache_replays_with_no_call(project, release, calls):
    restore_store(project, release / "store.sql")
    ran = project.run("--changed-only")
    assert (ran.headline, cached(ran), calls()) == ("PASS", MODEL_CASES | {"slow"}, 0)
    lookup = ran.results["lookup"]["attempts"][0]
    assert (lookup["text"], lookup["state"]) == ("Sorry for the wait.", {"seen": "find_order"})


def test_its_cached_replies_meet_todays_checks(project, release, calls):
    restore_store(project, release / "store.sql")
    suite = project.path / "heyllm.yaml"
    suite.write_text(suite.read_text().replace("{ text: Paris }", "{ text: Rome }"))
    ran = project.run("--changed-only", "--id", "capital", "--strict")  # The gate would ask again.
    assert (ran.statuses, cached(ran), calls()) == ({"capital": "fail"}, {"capital"}, 0)


def test_its_passes_without_outputs_replay_with_no_call(project, release, calls):
    restore_store(project, release / "store-without-outputs.sql")
    ran = project.run("--changed-only", "--profile", "private", "--id", "capital,history,live")
    assert (ran.headline, cached(ran), calls()) == ("PASS", {"capital", "history", "live"}, 0)
    assert ran.results["live"]["score"] == 9


def test_its_history_and_ledger_are_read(project, release):
    restore_store(project, release / "store.sql")
    layers = json.loads(project.call("heyllm pipelines --json").out)["layers"]
    recent = {case["name"]: case["recent"] for layer in layers for case in layer["cases"]}
    assert recent["capital"] == recent["live"] == ["pass", "pass"]
    project.run("--id", "live")
    items = json.loads(project.call("heyllm doctor --json").out)["items"]
    assert {item["id"]: item["runs"] for item in items}["tone/live#kind"] == 3


def test_its_frozen_verdicts_replay_with_no_call(project, release, calls):
    restore_store(project, release / "store.sql")
    ran = project.run("--changed-only", "--judgments", "frozen")
    origins = {
        judgment["origin"]
        for result in ran.results.values()
        for attempt in result["attempts"]
        for judgment in attempt.get("judgments", ())
    }
    assert (ran.headline, origins, calls()) == ("PASS", {"frozen"}, 0)


def test_recording_again_rewrites_no_file(project, release):
    before = committed_files(project)
    ran = project.run("--update-baseline", "--judgments", "update")
    assert "0 baselines written, 9 unchanged" in ran.out
    assert (ran.headline, committed_files(project)) == ("PASS", before)
    assert project.call("heyllm-snap verify").code == 0


def test_its_summary_baseline_and_eval_log_are_used(project, release):
    before = committed_files(project)
    flags = "--baseline summary.json --max-regression 0 --eval-log eval-log.jsonl"
    ran = project.run(*flags.split())
    assert "pass_rate: 1.000 -> 1.000 (+0.000) over 15 shared cases" in ran.out
    assert (ran.headline, committed_files(project)) == ("PASS", before)
    log = (project.path / "eval-log.jsonl").read_text()
    assert (log.startswith(read(release, "eval-log.jsonl")), log.count("\n")) == (True, 2)


def test_its_baselines_explain_a_red(project, release):
    prompt = project.path / "prompt.md"
    prompt.write_text(prompt.read_text() + "Say Lyon.\n")
    suite = project.path / "heyllm.yaml"
    suite.write_text(suite.read_text().replace("toolCalled: find_order", "toolCalled: refund"))
    results = project.run("--bisect", "--id", "capital,lookup").results
    assert [results[name]["triage"]["verdict"] for name in ("capital", "lookup")] == [
        "your-change"
    ] * 2
    (edit,) = results["capital"]["triage"]["culprit"]["edits"]
    assert edit["added"] == ["Say Lyon."]


def holds_all_of(upgraded, stored):
    """Today's reader may add fields, but changes none."""
    if isinstance(stored, dict):
        return all(key in upgraded and holds_all_of(upgraded[key], stored[key]) for key in stored)
    if isinstance(stored, list):
        return len(upgraded) == len(stored) and all(map(holds_all_of, upgraded, stored))
    return upgraded == stored


def read(release, name):
    return (release / name).read_text()


def statuses_in(release, name):
    records = parse_stream(read(release, name))
    return {record["name"]: record["status"] for record in records if record["type"] == "result"}
