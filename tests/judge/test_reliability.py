import json
import sqlite3

import pytest

from harness.judges import as_reply, judged_text
from harness.project import layer
from harness.servers import chat

RUBRIC = [{"id": "empathy", "question": "How warm is it?"}]


@pytest.fixture
def bench(project, serve):
    """Runs one case with the given votes from the judge, and reply from the subject."""
    script = {}
    judge = serve(lambda request: as_reply(script["votes"].pop(0), request))
    subject = serve(lambda _: chat(script["reply"]))

    def run(*votes, reply="Sorry.", model="m", **keys):
        script.update(votes=list(votes), reply=reply)
        case = {"input": {"prompt": "Late!"}, "rubric": RUBRIC, "votes": len(votes), **keys}
        project.suite(
            layer("judge", {"a": case}, "tone", subject="s", judge="j", gate=True),
            providers={"s": subject.provider(), "j": judge.provider(model=model)},
        )
        return project.run()

    return run


def doctor(project, *flags):
    ran = project.call(["heyllm", "doctor", "--json", *flags])
    return ran.code, json.loads(ran.out)["items"]


def test_a_judge_that_moves_between_runs_is_inconclusive_and_doctor_names_the_item(project, bench):
    runs = [bench(*votes) for votes in ((9, 8), (2, 3), (10, 9))]
    assert [ran.statuses["a"] for ran in runs] == ["pass", "fail", "inconclusive"]
    assert runs[2].code == 1
    for words in ("the judge moved", "8.5, 2.5, 9.5", "`rules`, not more votes"):
        assert words in runs[2].out

    ran = project.call("heyllm doctor")
    assert (ran.code, ran.out.splitlines()[0]) == (
        1,
        "UNSTABLE  tone/a#empathy  2.5 to 9.5 over 3 runs",
    )
    assert doctor(project, "--max-spread", "7")[0] == 0
    assert project.call("heyllm doctor --reset tone/b").code == 2
    assert doctor(project, "--reset", "tone/a") == (0, [])
    assert (project.path / ".heyllm/local/.gitignore").read_text() == "*\n"


def test_swings_across_different_outputs_leave_the_verdict_standing(project, bench):
    ran = [bench(score, reply=f"Reply {score}") for score in (9, 2, 10)][-1]
    assert ran.statuses == {"a": "pass"}
    assert "different outputs" in ran.out
    code, (item,) = doctor(project)
    assert (code, item["cause"]) == (0, "output-varies")


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"input": {"prompt": "Fixed prompt"}}, "pass"),
        ({"rubric": [RUBRIC[0] | {"rules": ["Warm means it apologises."]}]}, "pass"),
        ({"model": "another"}, "pass"),
        ({"reliability": {"ledger": False}}, "pass"),
        ({"threshold": 5}, "inconclusive"),
        ({"input": {"prompt": "Late! 2026"}, "fingerprintIgnore": [r" \d+"]}, "inconclusive"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else value,
)
def test_the_ledger_starts_afresh_only_when_what_is_judged_changes(bench, change, status):
    eager = {"reliability": {"minRuns": 2}}
    bench(2, **eager)
    assert bench(9, **eager | change).statuses == {"a": status}


@pytest.mark.slow
def test_the_ledger_keeps_ten_runs_even_from_judges_that_run_at_once(project, serve):
    judge = serve(lambda request: as_reply(len(judged_text(request)), request))
    project.suite(
        layer("judge", {"a": {"output": "x" * 8, "rubric": RUBRIC}}, judge="j"),
        providers={"j": judge.provider()},
    )
    project.sh("heyllm-lint | heyllm-exec > pending")
    ran = project.sh("for n in 1 2 3 4; do heyllm-judge pending pending pending & done; wait")
    assert [result["status"] for result in ran.of_type("result")] == ["pass"] * 12
    assert ran.of_type("notice") == []
    assert [(item["runs"], item["status"]) for item in doctor(project)[1]] == [(10, "stable")]


def test_a_damaged_store_is_a_warning_and_a_newer_one_is_refused(project, bench):
    store = project.write(".heyllm/local/store.sqlite", "not a database" * 100)
    ran = bench(9)
    assert (ran.code, "not compared with earlier runs" in ran.out) == (0, True)
    assert project.call("heyllm doctor").code == 2
    store.unlink()
    sqlite3.connect(store).execute("PRAGMA user_version = 99").connection.close()
    ran = bench(9)
    assert (ran.code, "upgrade heyllm" in ran.out) == (2, True)
