"""The record on branches: how it is reviewed, how it merges, and `--against`."""

import json

import pytest

from harness.gated import World, rulings
from harness.recorded import entries, record_files, record_text
from harness.repos import commit, git
from harness.servers import chat
from harness.team import Team

pytestmark = pytest.mark.slow
ACCEPT = {"flags": ["--accept"]}


@pytest.fixture
def team(project, serve):
    return Team(project, serve, cases=4).start()


def test_an_edit_adds_one_file_and_is_reviewed_once(team, project):
    assert record_text(project).count("Rule 7:") == 1
    ran = team.branch("one", "prompt.md", "kind", "warm")
    assert ran.calls == 4 * 15 * 2, "the frozen calls are those of a baseline"
    assert [line[0] for line in team.changed()] == ["A"]
    lines = project.call("heyllm-snap diff main .").out.splitlines()
    assert lines[:4] == [
        "Edits: 1",
        "  the app's system, in 4 cases",
        "    Be [-kind-]{+warm+}.",
        "",
    ]
    assert len(lines) <= 6
    (file, _) = record_files(project)
    assert git(project, f"check-attr linguist-generated {file}").endswith(": set\n")


def test_two_branches_merge_and_the_merge_keeps_what_either_accepted(team, project):
    team.branch("one", "prompt.md", "Be kind.", "Forget 1.", **ACCEPT)
    team.branch("two", "prompt.md", "brief", "short")
    git(project, "merge --no-edit one")
    team.clone()
    assert rulings(ran := team.run()) == {"c1": "known"}
    assert (ran.code, team.run("--calls", "frozen").code) == (0, 2)
    team.edit("prompt.md", "Be short.", "Forget 2.")
    assert rulings(team.run()) == {"c1": "known", "c2": "fell"}
    team.edit("prompt.md", "Forget 2.", "Be short.")
    assert (team.record().code, team.run("--calls", "frozen").code) == (0, 0)


def test_after_a_merge_only_what_the_merge_changed_is_asked(team, project):
    team.branch("one", "prompt.md", "kind", "warm")
    team.branch("two", "heyllm.yaml", "Where is order 3", "Find order 3")
    git(project, "merge --no-edit one")
    team.clone()
    assert team.record().calls == 15 * 2
    assert team.run("--calls", "frozen").headline == "PASS"


def test_a_conflict_that_is_resolved_for_one_side_takes_that_sides_record(team, project):
    team.branch("one", "prompt.md", "Be kind.", "Forget 1.", **ACCEPT)
    team.branch("two", "prompt.md", "kind", "warm")
    git(project, "merge --no-edit -X ours one")
    assert team.run("--calls", "frozen").headline == "PASS"
    assert team.record().calls == 0
    assert not any("red" in entry for entry in entries(project, "case").values())


def test_a_pruning_on_main_takes_nothing_from_an_open_branch(team, project):
    team.branch("open", "heyllm.yaml", "Where is order 3", "Find order 3")
    team.branch("landed", "heyllm.yaml", "Where is order 0", "Find order 0")
    git(project, "checkout main", "merge landed")
    assert "1 stale file" in project.call("heyllm-snap prune --stale --yes").out
    commit(project)
    git(project, "merge --no-edit open")
    assert (team.run("--calls", "frozen").headline, team.record().calls) == ("PASS", 0)
    assert project.call("heyllm-snap verify").code == 0


def test_the_review_gives_edits_then_worse_then_better_then_replies(team, project):
    team.branch("one", "prompt.md", "Be kind.", "Forget 1.", **ACCEPT)
    team.server.answer = lambda request: (
        team.answer(request)
        | (chat("It was shipped `@all` <b>\x1b[2J") if '\\"0\\", ' in request.text else {})
    )
    team.edit("prompt.md", "Forget 1.", "Forget 2.")
    team.record("--accept")
    out = project.call("heyllm-snap diff HEAD .").out
    parts = [
        "Forget [-1-]{+2+}.",
        "Worse: 1\n  llm/c2: it passed 15 of 15, and now 0 of 21; it fails text",
        "Better: 1\n  llm/c1: it passed 0 of 21, and now 15 of 15",
        "only changed; --replies shows how",
    ]
    assert sorted(parts, key=out.index) == parts
    markdown = project.call("heyllm-snap diff HEAD . --replies --markdown").out
    assert "### Worse: 1\n\n- `llm/c2: it passed" in markdown
    (line,) = (line for line in markdown.splitlines() if "@all" in line)
    assert (line[:7], line[-3:], "{+It was" in line, "\x1b" in line) == (
        "  - `` ",
        " ``",
        True,
        False,
    )
    found = json.loads(project.call("heyllm-snap diff HEAD . --json").out)
    assert ([each["case"] for each in found["worse"]], len(found["edits"])) == (["llm/c2"], 1)


def test_fresh_ids_are_one_line_of_the_review(project, serve):
    team = Team(project, serve, cases=4)
    team.edit("agent.py", '"status"', '"ticket": f"T-{__import__(\'time\').time_ns()}", "status"')
    team.start().branch("one", "prompt.md", "kind", "warm")
    out = project.call("heyllm-snap diff main .").out
    assert out.startswith("Edits: 2\n  the app's system")
    assert "tool result: find, in 4 cases, with other figures in each" in out


def test_a_comment_in_code_that_is_not_tapped_is_checked_and_changes_nothing(project, serve):
    world = World(project, serve, cases=2, provider="own")
    project.write("own.py", "def answer(request):\n    return 'right'\n")
    world.config = {"providers": {"own": {"kind": "python", "function": "own:answer"}}}
    world.write()
    commit(project)
    world.record()
    commit(project)
    world.clone()
    assert "asked" not in world.record().out
    before = world.committed()
    project.write("own.py", "def answer(request):\n    return 'right'  # always\n")
    assert ("2 cases asked" in world.record().out, world.committed()) == (True, before)
    assert "asked" not in world.record().out
    project.write("own.py", "def answer(request):\n    return 'wrong'\n")
    assert world.record().code == 1


@pytest.mark.parametrize(
    ("commits", "expected"),
    [
        ("apart", ("inconclusive", "low")),
        ("together", ("your-change", "low")),
        ("shallow", ("your-change", "low")),
    ],
)
def test_a_commit_stands_for_the_code_only_if_it_surely_is_what_was_recorded(
    project, serve, commits, expected
):
    team = Team(project, serve, cases=1)
    commit(project)
    team.record()
    if commits == "together":
        team.edit("agent.py", "import json, os", "import json, os  # It might as well be a bug.")
    commit(project)
    if commits == "shallow":
        project.write(".git/shallow", git(project, "rev-parse HEAD"))
    team.clone()
    project.env["ROW"] = '{"status": "lost"}'
    triage = team.run(command="triage").results["c0"]["triage"]
    assert (triage["verdict"], triage["confidence"]) == expected


def test_a_branch_cannot_hide_what_it_accepted(team, project):
    team.branch("one", "prompt.md", "Be kind.", "Forget 1.", **ACCEPT)
    git(project, "checkout -b later main")
    project.write("README", "Main has moved on.")
    commit(project)
    git(project, "checkout one")
    team.clone()
    assert team.run().code == 0
    ran = team.run(
        "--against", "later", "--report", "markdown", "--report-file", "out.md", command="triage"
    )
    assert (ran.code, rulings(ran), ran.results["c1"]["triage"]["verdict"]) == (
        1,
        {"c1": "fell"},
        "your-change",
    )
    for report in (ran.out, (project.path / "out.md").read_text()):
        assert "llm/c1: it passed 15 of 15, and now 0 of 21" in report
    assert team.run("--against", "main", "--calls", "frozen").code == 1


@pytest.mark.parametrize("how", ["accepted", "recorded afresh"])
def test_frozen_passes_do_not_hide_a_partial_fall(project, serve, how):
    world = World(project, serve, cases=4)
    world.record("--calls", "update")
    commit(project)
    git(project, "checkout -b one")
    project.write("prompt.md", "Be rude.\n")
    world.script([0] if how == "accepted" else range(4), "wrong", "wrong", "right")
    if how != "accepted":
        git(project, "rm -r .heyllm/record")
    assert world.record("--accept", "--calls", "update").code == 0
    assert world.run("--calls", "frozen").headline == "PASS"
    ran = world.run(
        "--calls", "frozen", "--against", "main", "--report", "junit", "--report-file", "out.xml"
    )
    assert (ran.code, "This branch has accepted a fall of llm" in ran.out) == (1, True)
    assert "<failure" in (project.path / "out.xml").read_text()


@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_harmless_branch_passes_and_weaker_checks_and_lost_cases_are_listed(
    project, serve, is_recorded
):
    world = World(project, serve, cases=4)
    world.record()
    commit(project)
    git(project, "checkout -b one")
    project.write("prompt.md", "Be warm.\n")
    world.script([3], "wrong", then="right")
    world.cases["q0"]["expect"] = {"text": {"$minLength": 1}}
    world.cases["q1"]["skip"] = True
    del world.cases["q2"]
    world.write()
    assert not is_recorded or world.record().code == 0
    ran = world.run("--against", "main", "--report", "json", "--report-file", "out.json")
    report = json.loads((project.path / "out.json").read_text())
    assert (ran.code, {each["id"]: each["change"] for each in report["summary"]["accepted"]}) == (
        0,
        {
            "llm/q0": "its checks changed",
            "llm/q1": "it is skipped",
            "llm/q2": "the suite no longer has it",
        },
    )


def test_deleting_the_record_disarms_nothing_and_a_first_record_counts(project, serve):
    world = World(project, serve, cases=3)
    commit(project)
    git(project, "checkout -b one")
    world.script([0], "wrong")
    world.record()
    ran = world.run("--against", "main")
    assert (ran.code, "llm/q0: it is new, and never passed" in ran.out) == (0, True)
    commit(project)
    git(project, "checkout -b two", "rm -r .heyllm/record")
    world.script([1], "wrong")
    assert (world.run().headline, world.run("--against", "one").code) == ("WARN", 1)


def test_without_the_history_it_verifies_nothing_and_says_how_to_fetch_it(project, serve):
    world = World(project, serve, cases=1)
    commit(project)
    ran = project.sh("heyllm run --against origin/main")
    assert (ran.code, "fetch-depth: 0" in ran.err, world.server.requests) == (2, True, [])


@pytest.mark.parametrize("moved", ["case", "layer", "project"])
def test_a_new_name_hides_no_fall(project, serve, moved):
    world = World(project, serve, cases=4)
    world.record()
    commit(project)
    git(project, "checkout -b one")
    project.write("prompt.md", "Be rude.\n")
    world.script([0], "wrong")
    if moved == "case":
        world.cases["renamed"] = world.cases.pop("q0")
    world.layer_keys |= {"name": "renamed"} if moved == "layer" else {}
    world.write()
    flags = ["--config", "evals/heyllm.yaml"] if moved == "project" else []
    if flags:
        project.sh("mkdir evals && mv heyllm.yaml prompt.md .heyllm evals")
    assert (world.record("--accept", *flags).code, world.run(*flags).code) == (0, 0)
    ran = world.run("--against", "main", *flags)
    assert (ran.code, ": it passed 15 of 15, and now 0 of" in ran.out) == (1, True)


def test_mains_own_changes_are_not_the_branchs_even_after_a_pruning(team, project):
    team.branch("open", "prompt.md", "brief", "short")
    team.branch("landed", "prompt.md", "Be kind.", "Forget 1.", **ACCEPT)
    git(project, "checkout main", "merge landed")
    project.call("heyllm-snap prune --stale --yes")
    commit(project)
    git(project, "checkout open")
    review = project.call("heyllm-snap diff main .").out
    assert (review.startswith("Edits: 1\n"), "Better" in review) == (True, False)
    git(project, "rebase main")
    assert rulings(team.run()) == {"c1": "known"}


def test_a_record_that_a_revert_has_lost_gates_nothing_and_says_so(team, project):
    team.branch("one", "prompt.md", "kind", "warm")
    project.call("heyllm-snap prune --stale --yes")
    commit(project)
    git(project, "revert --no-edit HEAD~1")
    ran = project.sh("heyllm run --against one")
    assert (ran.code, "had a record and has lost it" in ran.err) == (2, True)
