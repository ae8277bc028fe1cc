"""The gate on judged cases: a noisy judge, and scores that fall."""

import pytest

from harness.gated import World, rulings
from harness.judges import as_reply, judged_text
from harness.project import layer

pytestmark = pytest.mark.slow


def test_a_noisy_judge_is_named_as_such(project, serve):
    scores = []
    judge = serve(lambda request: as_reply(scores.pop() if scores else True, request))
    world = World(project, serve, cases=6, judge="j", concurrency=1)
    world.config = {"providers": {"j": judge.provider(model="j")}}
    for case in world.cases.values():
        case["expect"] = {"satisfies": "It is right."}
    world.write()
    assert world.record().code == 0
    scores.append(False)
    ran = world.run(command="triage")
    assert (ran.headline, "the judge is noisy" in ran.out) == ("NO REGRESSION", True)


@pytest.fixture
def scored(project, serve):
    """Its judge gives the score that the reply names."""
    judge = serve(lambda request: as_reply(int(judged_text(request)), request))
    made = World(project, serve)
    rubric = {"rubric": [{"id": "good", "question": "Is it good?"}], "threshold": 5}
    asked = {n: {"system": "file:prompt.md", "prompt": f"question {n}."} for n in range(6)}
    cases = {f"q{n}": {"input": each, **rubric} for n, each in asked.items()}
    providers = {"p": made.server.provider(), "j": judge.provider(model="j")}
    project.suite(layer("judge", cases, subject="p", judge="j", gate=None), providers=providers)
    made.script(range(6), "10")
    return made


@pytest.mark.parametrize("command", ["record", "run --update-baseline"])
def test_a_score_that_stays_down_blocks_and_one_dip_does_not(scored, project, command):
    assert project.call(f"heyllm {command}").code == 0
    scored.script([0], "8", then="10")
    scored.script([1], "8")
    assert rulings(scored.run()) == {"q0": "chance", "q1": "fell"}
    assert [scored.record().code, scored.record("--accept").code, scored.run().code] == [1, 0, 0]


def test_scores_that_often_dip_are_a_fall_unless_they_did_when_recorded(scored):
    scored.record()
    scored.script(range(3), "7", "10", "10")
    scored.script(range(3, 6), "10", "7", "10")
    assert [scored.run().code, scored.record("--accept").code] == [1, 0]
    assert [scored.run().code for _ in range(3)] == [0, 0, 0]


def test_small_falls_of_a_score_add_up(scored, project):
    scored.record()
    codes = []
    for score in ("9", "8"):
        project.write("prompt.md", f"Be kind. ({score})\n")
        scored.script(range(6), score)
        codes.append(scored.record().code)
    assert codes == [0, 1]
