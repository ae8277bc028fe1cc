"""`heyllm record`: what it asks, what it shows, and when it writes."""

import json
import os
import pty
import subprocess

import pytest

from harness.gated import DOWN, World, rulings
from harness.judges import by_word
from harness.project import layer
from harness.recorded import entries

pytestmark = pytest.mark.slow
ALL = range(12)


@pytest.fixture
def world(project, serve):
    made = World(project, serve)
    first = made.record()
    assert (first.code, first.calls) == (0, 12 * 13)
    made.clone()
    return made


def counts(world, name, field):
    held = entries(world.project, "case")[f"llm/{name}"]["baseline"]
    return held[field]["passes"], held[field]["attempts"]


def test_it_asks_only_about_what_changed(world):
    before, cases = world.committed(), entries(world.project, "case")
    assert (world.record().calls, world.committed()) == (0, before)
    world.cases["q3"]["prompt"] += " Please."
    world.write()
    assert world.record("--id", "q4").calls == 0
    assert world.record().calls == 13
    assert [name for name, now in entries(world.project, "case").items() if now != cases[name]] == [
        "llm/q3"
    ]


def test_what_got_worse_comes_first_and_needs_accepting(world, project):
    project.write("prompt.md", "Be rude.\n")
    world.script([5], "wrong")
    before, refused = world.committed(), world.record("--calls", "update")
    assert (refused.code, world.committed()) == (1, before)
    assert refused.out.startswith("Worse than the record:\n  llm/q5: it fell from its usual rate")
    accepted = world.record("--accept")
    assert (accepted.code, accepted.calls) == (0, 0), "it goes on from what was refused"
    assert rulings(world.run()) == {"q5": "known"}

    world.script([5], "right")
    assert world.run().headline == "PASS"
    assert world.record().calls == 13
    world.script([5], "wrong")
    assert world.run().code == 1


@pytest.mark.parametrize(
    ("answers", "code", "reds"),
    [
        (b"y\ny\n", 0, ["llm/q5", "llm/q7"]),
        (b"a\n", 0, ["llm/q5", "llm/q7"]),
        (b"what?\nn\ny\n", 1, ["llm/q7"]),
        (b"y\nq\n", 1, ["llm/q5"]),
        (b"\n\n", 1, []),
    ],
)
def test_at_a_terminal_it_steps_through_what_got_worse(world, project, answers, code, reds):
    project.write("prompt.md", "Be rude.\n")
    world.script([5, 7], "wrong")
    before, (ours, its) = world.committed(), pty.openpty()
    os.write(ours, answers)
    with project.start("heyllm record", {"CI": ""}, stdin=subprocess.DEVNULL, stdout=its) as child:
        assert child.wait(60) == code
    shown = os.read(ours, 1 << 16).decode()
    for words in ("(1 of 2) llm/q5", "Be [-kind-]{+rude+}.", "was: right", "now: wrong"):
        assert words in shown
    assert [name for name, entry in entries(project, "case").items() if "red" in entry] == reds
    assert (world.committed() == before) == (not reds)
    os.close(ours)
    os.close(its)


def test_small_falls_are_shown_and_add_up(world, project):
    codes = []
    for step in (1, 2, 3, 4):
        project.write("prompt.md", f"Be kind. ({step})\n")
        world.script(range(3 * step), "right", "wrong", then="right")
        ran = world.record()
        codes.append(ran.code)
        assert f"lower: llm/q{3 * step - 1}, from 13 of 13 to 12 of 13" in ran.out
        if step == 1:
            assert (counts(world, "q0", "usual"), counts(world, "q0", "accepted")) == (
                (12, 13),
                (13, 13),
            )
    assert (codes[0], codes[-1]) == (0, 1)


def test_a_drift_is_recorded_once_a_run_has_shown_it_or_under_always(world):
    world.script(range(6), "wrong", "right")
    world.script(range(6, 12), "right", "wrong")
    assert world.record("--accept").calls == 0
    assert world.record("--always", "llm").code == 1
    assert "`heyllm record --accept --always llm`" in world.run().out
    assert [world.record().code, world.record("--accept").code, world.run().code] == [1, 0, 0]


def test_update_baseline_does_not_thin_the_record_out(world, project):
    project.write("prompt.md", "Be very kind.\n")
    world.run("--update-baseline")
    assert (counts(world, "q0", "usual"), counts(world, "q0", "accepted")) == ((1, 1), (13, 13))


def test_an_outage_writes_nothing_and_one_lost_call_does_no_harm(project, serve):
    world = World(project, serve)
    world.script([3], DOWN)
    ran = world.record()
    assert (ran.code, "llm/q3: " in ran.out, world.committed()) == (2, True, {})
    world.script([3], DOWN, then="right")
    assert (world.record().code, counts(world, "q3", "usual")) == (0, (13, 13))


def test_frozen_calls_and_judgments_follow_an_edit_where_the_layer_keeps_them(project, serve):
    world = World(project, serve, cases=3, judge="j")
    world.config = {"providers": {"j": serve(by_word).provider(model="j")}}
    for case in world.cases.values():
        case |= {"expect": {"satisfies": "It says sorry."}, "repeat": 2}
    world.write()
    world.script(range(3), "sorry")
    first = world.record("--calls", "update", "--judgments", "update")
    assert first.code == 0, first.out + first.err
    project.write("prompt.md", "Be very kind.\n")
    world.script([1], *["sorry"] * 16, "no", then="sorry")  # The first try at freezing fails.
    assert "3 frozen" in world.record().out
    world.clone()
    frozen = world.run("--calls", "frozen", "--judgments", "frozen")
    assert (frozen.headline, frozen.calls, world.record().calls) == ("PASS", 0, 0)


def test_a_request_that_has_not_opted_in_is_sent_once(project, serve):
    app, judge = serve(lambda _: "sorry"), serve(by_word)
    case = {"request": {"url": app.url}, "expect": {"satisfies": "It says sorry."}}
    project.suite(layer("http", {"a": case}, judge="j"), providers={"j": judge.provider()})
    assert (project.call("heyllm record").code, len(app.requests)) == (0, 1)
    assert list(entries(project, "case")) == ["http/a"]


def test_test_files_are_recorded_too(project, serve):
    world = World(project, serve, cases=3)
    file = {"kind": "llm", "provider": "p", "gate": "auto"}
    cases = [{"name": name, **case} for name, case in world.cases.items()]
    project.write("a_test.yaml", json.dumps(file | {"cases": cases}))
    world.script([0], "wrong")
    assert world.record("a_test.yaml").code == 0
    ran = world.run(command="test")
    assert (ran.headline, "`heyllm record a_test.yaml`" in ran.out) == ("NO REGRESSION", True)


def test_an_accepted_break_that_was_undone_excuses_no_later_one(world, project):
    for prompt, answer, flags in (("Be rude.", "wrong", ["--accept"]), ("Be kind.\n", "right", [])):
        project.write("prompt.md", prompt)
        world.script([5], answer)
        assert world.record(*flags).code == 0
    project.write("prompt.md", "Be curt.")
    world.script([5], "wrong")
    assert rulings(world.run()) == {"q5": "fell"}


def test_accepting_a_drift_renews_what_is_frozen(world):
    world.record("--calls", "update")
    world.script([5], "wrong")
    assert world.record("--accept", "--always", "llm").code == 0
    assert rulings(world.run("--calls", "frozen")) == {"q5": "known"}


def test_what_was_frozen_stays_if_it_cannot_be_renewed(world):
    world.record("--calls", "update")
    before = entries(world.project, "calls")["llm/q5"]
    world.script([5], *["right"] * 13, then=DOWN)
    assert world.record("--always", "llm").code == 2
    assert entries(world.project, "calls")["llm/q5"] == before
