import json
import shutil

import pytest

from harness.project import jsonl, layer
from harness.system import need

pytestmark = pytest.mark.slow

OK = {"command": "true"}


@pytest.fixture(scope="module")
def streams(shared_project):
    shared_project.write("marker", "")
    shared_project.suite(
        layer("exec", {"a": {"command": "test -e marker", "tags": ["smoke"]}, "b": OK}, "one"),
        layer("exec", {"c": OK}, "two"),
    )
    cases = shared_project.sh(["heyllm-lint"]).records
    return cases, shared_project.sh(["heyllm-exec"], jsonl(cases)).records


@pytest.mark.parametrize(("exits", "code"), [(0, 0), (1, 1), (97, 2), ("{{x}}", 2)])
def test_the_pipe_the_launcher_and_its_printed_line_agree(project, exits, code):
    project.suite(layer("exec", {"it's a b": {"command": f"exit {exits}"}, "other": OK}))
    line = project.sh(["heyllm", "run", "--id", "it's a b", "--strict", "--print-pipeline"]).out
    runs = [
        project.sh("""heyllm-lint --id "it's a b" | heyllm-exec | heyllm-report --strict"""),
        project.sh(["heyllm", "run", "--id", "it's a b", "--strict"]),
        project.sh(line),
    ]
    assert [(ran.code, ran.out) for ran in runs] == [(code, runs[0].out)] * 3


@pytest.mark.parametrize("lines", range(5))
def test_a_stream_cut_after_any_line_is_never_green(shared_project, streams, lines):
    cases, results = streams
    assert len(cases) == len(results) == 5
    for command, records in (("heyllm-exec | heyllm-report", cases), ("heyllm-report", results)):
        ran = shared_project.sh(command, jsonl(records[:lines]))
        assert (ran.code, ran.headline) == (2, "NOT VERIFIED")


def test_exec_never_closes_a_broken_stream(shared_project, streams):
    ran = shared_project.sh(["heyllm-exec"], jsonl(streams[0][:-1]))
    assert (ran.code, ran.of_type("end"), len(ran.results)) == (2, [], 3)
    assert ran.records[-1]["level"] == "error"


@pytest.mark.parametrize("keep", [[1], [0, 1, 4], [1, 4]])
def test_dropping_cases_is_selection(shared_project, streams, keep):
    ran = shared_project.sh("heyllm-exec | heyllm-report", jsonl(streams[0][n] for n in keep))
    assert ran.code == 0
    assert "1 of 3 cases" in ran.out


def test_selection_with_jq(shared_project, streams):
    need("jq")
    select = """jq -c 'select(.tags // [] | index("smoke"))'"""
    ran = shared_project.sh(f"heyllm-lint | {select} | heyllm-exec | heyllm-report")
    assert ran.out.splitlines()[-2:] == ["Selected: 1 of 3 cases", "PASS: 1 passed"]


@pytest.mark.parametrize(
    ("keep", "command", "words"),
    [
        ([0, 1, 3, 4], "heyllm-report", "1 of 3 results went missing"),
        ([0, 1, 3, 4], "heyllm-exec | heyllm-report", "1 of 3 results went missing"),
        ([0, 1, 1, 3, 4], "heyllm-report", "more than one result for one/a"),
        ([0, 1, 2, 3, 4] * 2, "heyllm-report", "more than one result"),
        ([1, 2, 3], "heyllm-exec | heyllm-report", "without a `start`"),
        (
            range(5),
            "(cat; echo hello) | heyllm-report --partial",
            "stdin:6: this line is not a record",
        ),
        (range(5), "sed s/pass/passed/ | heyllm-report", "no valid 'status'"),
        (range(5), "sed s/pass/pending/ | heyllm-report", "heyllm-judge"),
        (range(5), 'sed \'s/"protocol": 1/"protocol": 2/\' | heyllm-report', "upgrade heyllm"),
        (range(5), "(cat; heyllm-lint --nope) | heyllm-report", "--nope"),
        (range(5), "heyllm-report - gone.jsonl", "cannot read gone.jsonl"),
        ([], "heyllm-lint | heyllm-report", "the pipe needs heyllm-exec"),
    ],
)
def test_a_damaged_stream_is_not_verified(shared_project, streams, keep, command, words):
    ran = shared_project.sh(command, jsonl(streams[1][n] for n in keep))
    assert (ran.code, ran.headline) == (2, "NOT VERIFIED")
    assert words in ran.out


def test_partial_shows_what_is_left_and_labels_it(shared_project, streams):
    ran = shared_project.sh("heyllm-report --partial", jsonl(streams[1][1:3]))
    assert (ran.code, ran.out.splitlines()[-1]) == (0, "PASS (PARTIAL): 2 passed")


def test_complete_streams_merge(shared_project, streams):
    for name in ("one", "two"):
        shared_project.sh(f"heyllm-lint --only {name} > {name}.cases")
    ran = shared_project.sh("heyllm-exec one.cases two.cases | heyllm-report")
    assert (ran.code, ran.out.splitlines()[-1]) == (0, "PASS: 3 passed")
    assert "Selected" not in ran.out


def test_unknown_types_and_fields_pass_through(shared_project, streams):
    records = [record | {"mine": 1} for record in streams[0]]
    records.insert(1, {"type": "custom", "n": 2**70})
    ran = shared_project.sh(["heyllm-exec"], jsonl(records))
    assert ran.records[1] == {"type": "custom", "n": 2**70}
    assert (
        ran.records[0]["mine"] == ran.records[-1]["mine"] == ran.results["a"]["case"]["mine"] == 1
    )
    assert shared_project.sh(["heyllm-report"], ran.out).code == 0


def test_a_case_runs_alone_in_a_checkout_at_another_path(shared_project, streams, tmp_path):
    moved = shutil.copytree(shared_project.path, tmp_path / "moved")
    case = json.dumps(streams[0][1] | {"root": "/gone"})
    assert shared_project.sh(["heyllm-exec", "--root", moved], case, cwd=tmp_path).statuses == {
        "a": "pass"
    }
