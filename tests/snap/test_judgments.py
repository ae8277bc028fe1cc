import json
import shutil

import pytest

from harness.judges import as_reply, by_word, item_ids
from harness.project import layer
from harness.recorded import entries as recorded
from harness.recorded import put
from harness.repos import commit

SORRY = {"id": "sorry", "question": "Does it apologise?", "ask": "binary"}
BRIEF = {"id": "brief", "question": "Is it brief?", "ask": "binary"}


@pytest.fixture
def judge(serve):
    return serve(by_word)


@pytest.fixture
def run(project, judge):
    def run(mode, outputs, rubric=(SORRY,), key="k-123456", model="m", **keys):
        cases = {name: {"output": text, "rubric": rubric, **keys} for name, text in outputs.items()}
        provider = judge.provider(apiKeyEnv="JUDGE_KEY", model=model)
        project.suite(
            layer("judge", cases, "tone", judge="j", gate=True), providers={"j": provider}
        )
        judge.requests.clear()
        return project.run("--judgments", mode, env={"JUDGE_KEY": key})

    return run


def snap(project, arguments):
    ran = project.call(f"heyllm-snap {arguments} --json")
    return ran.code, json.loads(ran.out or "null")


def test_frozen_only_replays_and_needs_no_key(project, judge, run):
    outputs = {"yes": "sorry", "no": "go away"}
    missed = run("frozen", outputs)
    assert (missed.code, judge.requests) == (2, [])
    assert "heyllm run --judgments update --id tone/yes" in missed.says("yes")
    run("update", outputs)
    commit(project)
    for mode in ("frozen", "update"):
        assert (run(mode, outputs, key="").statuses, judge.requests) == (
            {"yes": "pass", "no": "fail"},
            [],
        )
    assert project.sh("git status --porcelain").out == ""
    assert {
        item["runs"] for item in json.loads(project.call("heyllm doctor --json").out)["items"]
    } == {1}


def test_any_change_to_what_was_judged_is_a_miss(project, run):
    long = "sorry " * 100
    run("update", {"a": long})
    for outputs, keys in [
        ({"a": long + "!"}, {}),
        ({"a": long}, {"context": "new"}),
        ({"a": long}, {"rubric": [SORRY | {"rules": "new"}]}),
        ({"a": long}, {"model": "new"}),
        ({"a": long}, {"votes": 3}),
    ]:
        assert run("frozen", outputs, **keys).statuses == {"a": "unverified"}, keys
    assert run("frozen", {"a": long}, [SORRY | {"weight": 3}]).code == 0


def test_update_asks_only_what_is_missing_and_drops_what_is_stale(project, judge, run):
    run("update", {"a": "sorry", "b": "sorry"})
    run("update", {"a": "sorry"}, [SORRY, BRIEF])
    assert [item_ids(request) for request in judge.requests] == [["brief"]]
    judge.answer = lambda request: as_reply("mumble", request)
    run("update", {"a": "so sorry"})
    assert len(snap(project, "list")[1]) == 3
    judge.answer = by_word
    run("update", {"a": "so sorry"})
    entries = snap(project, "list")[1]
    assert [(e["case"], e["response_excerpt"]) for e in entries] == [
        ("tone/a", "so sorry"),
        ("tone/b", "sorry"),
    ]


def test_split_votes_are_not_frozen(project, judge, run):
    judge.answer = lambda request: as_reply(len(judge.requests) == 1, request)
    assert run("update", {"a": "x"}, votes=2).statuses == {"a": "inconclusive"}
    assert not recorded(project, "judgments")


def test_list_show_verify_and_prune(project, run):
    assert project.call("heyllm-snap list").code == 2
    run("update", {"yes": "sorry", "no": "no", "gone": "no"}, [SORRY, BRIEF])
    assert project.call("heyllm snap list").out.splitlines()[-1] == "6 verdicts (2 pass, 4 fail)"
    passes = snap(project, "list --verdict pass --model m")[1]
    assert snap(project, "list --model other") == (0, [])
    assert snap(project, f"show {passes[0]['fingerprint'][:8]}") == (0, passes[:1])
    assert snap(project, "show tone/yes") == (0, passes)
    assert [
        project.call(f"heyllm-snap show {selector}").code for selector in ("yes", "APOLOG", "zzz")
    ] == [0, 1, 1]

    run("frozen", {"yes": "sorry", "no": "no"})
    assert project.call("heyllm-snap prune --yes").code == 2
    assert "Would remove 2 verdicts" in project.call("heyllm-snap prune --stale").out
    assert (
        "Removed 2 verdicts"
        in project.call("heyllm-snap prune --verdict fail --criterion BRIEF --yes").out
    )
    project.call("heyllm-snap prune --stale --yes")
    assert [(e["case"], e["item"]) for e in snap(project, "list --verdict fail")[1]] == [
        ("tone/no", "sorry")
    ]

    (verdict,) = recorded(project, "judgments")["tone/no"]
    put(project, "judgments", "tone/no", [verdict | {"verdict": "pass"}])
    code, report = snap(project, "verify")
    assert (code, report["count"], "contradicts its votes" in report["problems"][0]) == (1, 3, True)


def test_neither_a_shared_criterion_nor_a_new_judge_hides_a_flip(project, run):
    run("update", {"a": "sorry", "b": "no", "same": "sorry"})
    commit(project)
    shutil.copytree(project.path / ".heyllm", project.path / "before")
    assert snap(project, "diff main .")[0] == 0
    run("update", {"a": "no", "b": "sorry", "same": "very sorry"}, model="new")
    commit(project)
    for sides in ("HEAD~1 HEAD", "before .heyllm"):
        code, found = snap(project, f"diff {sides}")
        assert (code, [(f["case"], f["from"], f["to"]) for f in found["flipped"]]) == (
            1,
            [("tone/a", "pass", "fail"), ("tone/b", "fail", "pass")],
        )
    for sides in ("nowhere HEAD", "HEAD~1 HEAD --store typo"):
        assert project.call(f"heyllm-snap diff {sides}").code == 2
    run("update", {"same": "no"}, [SORRY | {"id": "x"}, SORRY | {"id": "y"}], model="new")
    assert [flip["case"] for flip in snap(project, "diff HEAD .")[1]["flipped"]] == ["tone/same"]
