import itertools
import json
import signal
import subprocess

import pytest

from harness.judges import as_reply
from harness.project import jsonl, layer
from harness.recorded import entries, record_files
from harness.repos import commit, git
from harness.servers import chat
from harness.system import wait_until

ASKS = {"system": "Be kind.\nBe brief.", "prompt": "hi", "expect": {"text": "reply"}}
RUBRIC = [{"id": "kind", "question": "Is it kind?"}]


@pytest.fixture
def providers(serve):
    numbers = itertools.count()
    return {"s": serve(lambda _: chat(f"reply {next(numbers)}")).provider()}


def ids(project):
    return [entry["case"] for entry in json.loads(project.call("heyllm-snap list --json").out)]


def test_only_live_passes_are_frozen_and_a_filter_leaves_the_others(project, providers):
    odd = {**ASKS, "toolResponses": {"t": {"$shared": "x", "big": 2**70}}}
    odd["tools"] = [{"name": "t" * 2000, "parameters": {"properties": {"z": {}, "a": {}}}}]
    cases = {"a": ASKS, "../A\ud800": odd, "red": {**ASKS, "expect": {"text": "no"}}}
    project.suite(
        layer("llm", cases, provider="s"),
        layer("exec", {"e": {"command": "true"}}),
        providers=providers,
    )
    project.run()
    assert "2 cached cases left alone" in project.run("--update-baseline", "--changed-only").out
    assert "2 baselines written" in project.run("--update-baseline").out
    assert ids(project) == ["llm/../A\ud800", "llm/a"]
    first, second = json.loads(project.call("heyllm-snap list --json").out)
    assert first["inputs"]["toolResponses"] == odd["toolResponses"]
    assert list(first["inputs"]["tools"][0]["parameters"]["properties"]) == ["z", "a"]
    assert (second["checks"], second["model"]) == ({"expect": {"text": "reply"}}, "m-1")
    assert second["providers"]["subject"]["model"] == "m"
    assert second["output"][0]["text"].startswith("reply")

    before = entries(project, "case")
    project.suite(
        layer("llm", {n: c | {"prompt": "new"} for n, c in cases.items()}, provider="s"),
        providers=providers,
    )
    project.run("--update-baseline", "--id", "a")
    assert [name for name, now in entries(project, "case").items() if now != before[name]] == [
        "llm/a"
    ]


def test_nothing_is_frozen_from_an_incomplete_stream(project, providers):
    project.suite(layer("llm", {"a": ASKS, "b": ASKS}, provider="s"), providers=providers)
    start, a, b, end = project.call("heyllm-lint | heyllm-exec").records
    for records in ([start, a, b], [start, a, end], [a, b]):
        ran = project.call("heyllm-snap record --update-baseline | heyllm-report", jsonl(records))
        assert (ran.code, record_files(project)) == (2, {})
    whole = jsonl([start, a, b, end])
    assert project.call("heyllm-snap record", whole).out == whole


def test_branches_merge_and_recording_again_changes_no_byte(project, providers):
    project.write("prompt.md", "A long line.\n" * 200)
    cases = {name: {**ASKS, "system": "file:prompt.md"} for name in "ab"}
    project.suite(layer("llm", cases, provider="s"), providers=providers)
    commit(project)
    for name in "ab":
        git(project, f"checkout -b {name} main")
        project.run("--update-baseline", "--id", name)
        commit(project)
    git(project, "merge --no-edit a")
    assert "0 baselines written, 2 unchanged" in project.run("--update-baseline").out
    assert git(project, "status --porcelain") == ""

    project.write("prompt.md", "A long line.\n" * 199 + "Be rude.\n")
    project.run("--update-baseline")
    diff = project.call("heyllm-snap diff HEAD .")
    assert diff.code == 0
    assert "  inputs.system, in llm/a, llm/b\n    [-A long line-]{+Be rude+}.\n" in diff.out
    assert "    | Be rude." in project.call("heyllm-snap show llm/a").out
    assert "2 stale files" in project.call("heyllm-snap prune --stale --yes").out
    assert project.call("heyllm-snap verify").code == 0


@pytest.fixture
def thousand(project, providers):
    """A stream of 1,000 passes that share a 50 KB prompt."""
    project.suite(
        layer("llm", {"a": {**ASKS, "system": "file:prompt.md"}}, provider="s"), providers=providers
    )
    project.write("prompt.md", "A rule.\n" * 6400)
    start, result, end = project.call("heyllm-lint | heyllm-exec").records
    results = [
        result | {"id": f"llm/{n}", "case": result["case"] | {"id": f"llm/{n}"}}
        for n in range(1000)
    ]
    project.write("stream", jsonl([start, *results, end | {"results": 1000}]))


@pytest.mark.slow
def test_a_kill_leaves_a_readable_store_and_two_runs_at_once_lose_nothing(project, thousand):
    command = ["heyllm-snap", "record", "--update-baseline", "stream"]
    with project.start(command, stdout=subprocess.DEVNULL) as killed:
        wait_until(lambda: any(project.path.glob(".heyllm/record")))
        killed.send_signal(signal.SIGKILL)
    assert project.call("heyllm-snap verify").code == 0

    runs = [project.start(command, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [(run.communicate()[1], run.returncode) for run in runs] == [(b"", 0)] * 2
    assert "1,000 entries checked, 0 problems" in project.call("heyllm-snap verify").out
    assert sum(b"A rule." in data for data in record_files(project).values()) == 1


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text.replace("\n", "\n<<<<<<< HEAD\n", 1), ":2: a merge-conflict marker"),
        (lambda text: text.replace('"version":2', '"version":3'), "upgrade heyllm"),
        (lambda text: text.replace('"inputs"', '"in"'), "has been edited"),
    ],
    ids=["conflict", "newer", "shape"],
)
def test_an_unreadable_baseline_is_exit_2_and_left_as_it_is(project, providers, damage, words):
    project.suite(layer("llm", {"a": ASKS}, provider="s"), providers=providers)
    project.run("--update-baseline")
    (file,) = record_files(project)
    file.write_text(damaged := damage(file.read_text()))
    for command in ("heyllm run --update-baseline", "heyllm-snap verify"):
        ran = project.sh(command)
        assert (ran.code, words in ran.err, file.read_text()) == (2, True, damaged)


@pytest.fixture
def scored(project, serve):
    scores = []
    judge = serve(lambda request: as_reply(scores[-1], request)).provider()

    def run(score, *flags, then=(), **keys):
        scores.append(score)
        case = {"output": "x", "rubric": RUBRIC, "reliability": {"ledger": False}}
        project.suite(
            layer("judge", {"a": case}, judge="j", gate=True, **keys), *then, providers={"j": judge}
        )
        return project.run(*flags)

    return run


def test_max_drop(scored):
    scored(10, "--update-baseline")
    assert scored(9).code == 0
    dropped = scored(8.5, then=[layer("exec", {"later": {"command": "true"}})])
    assert dropped.statuses == {"a": "fail", "later": "halted"}
    assert "fell from 10 to 8.5" in dropped.out
    assert scored(8, maxDrop=2).code == scored(7, baseline=False).code == 0
    assert scored(6, "--update-baseline").code == 1
    assert scored(8, "--update-baseline").code == scored(7).code == 0


def test_the_npm_tools_baseline_is_a_fallback_and_never_changed(project, scored):
    inputs = {"system": "Old prompt", "mode": "prompt", "prompt": "hi", "params": {}}
    npm = {
        "version": 1,
        "scores": {"judge/a": {"score": 10, "scale": {"min": 1, "max": 10}, "at": "2026-01-01"}},
        "snapshots": {
            "llm/gone": {"at": "2026-01-01", "provider": "s", "model": "m", "inputs": inputs}
        },
    }
    file = project.write(".heyllm/baseline.json", json.dumps(npm))
    assert "fell from 10 to 8" in scored(8).out
    assert "Old prompt" in project.call("heyllm-snap show llm/gone").out
    assert scored(8, "--update-baseline").code == scored(8).code == 0
    project.call("heyllm-snap prune --stale --yes")
    assert file.read_text() == json.dumps(npm)
