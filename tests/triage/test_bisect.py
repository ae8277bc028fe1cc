import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.project import layer
from harness.servers import chat
from heyllm_triage.bisect.lines import LineDiff

OLD = [f"- Rule {n} holds." for n in range(16)]
CASE = {"system": "file:prompt.md", "prompt": "hi", "expect": {"text": "right"}}


def edited(**words):
    return [f"- Rule {n} {words.get(f'n{n}', 'still')} holds." for n in range(16)]


@pytest.fixture
def bisect(project, serve):
    def run(is_red, lines, *flags, old=CASE, new=CASE, names="a"):
        server = serve(lambda request: chat("wrong" if is_red(request.text) else "right"))
        for case, prompt, command in ((old, OLD, "run"), (new, lines, "triage")):
            project.write("prompt.md", "\n".join(prompt))
            llm = layer("llm", dict.fromkeys(names, case), provider="p", gate=True)
            project.suite(llm, providers={"p": server.provider()})
            more = ["--update-baseline"] if command == "run" else ["--bisect", *flags]
            server.requests.clear()
            ran = project.run(*more, command=command)
        assert ran.code == 1
        ran.calls = len(server.requests)
        return ran, ran.results["a"]["triage"]["culprit"]

    return run


def test_one_bad_edit_among_sixteen(bisect):
    ran, culprit = bisect(lambda sent: "BAD" in sent, edited(n11="BAD"))
    assert (culprit["status"], culprit["of"], ran.calls <= 40) == ("confirmed", 16, True)
    ((edit),) = culprit["edits"]
    assert (edit["file"], edit["line"], edit["removed"]) == ("prompt.md", 12, [OLD[11]])
    assert "prompt.md:12 (system):\n        -- Rule 11 holds.\n        +- Rule 11 BAD" in ran.out
    assert "Rule 10" not in ran.out


def test_a_line_and_a_parameter_that_only_fail_together_serve_the_next_case(bisect):
    tools = [{"name": "kept"}, {"name": "changed"}, {"name": "gone"}]
    new = {
        "tools": [{"name": "new"}, tools[1] | {"description": "x"}, tools[0]],
        "params": {"temperature": 1.5, "maxTokens": 9},
    }
    ran, culprit = bisect(
        lambda sent: "BAD" in sent and "1.5" in sent,
        edited(n2="BAD"),
        old=CASE | {"tools": tools},
        new=CASE | new,
        names="ab",
    )
    found = [result["triage"]["culprit"] for result in ran.results.values()]
    for each in found:
        assert [edit["part"] for edit in each["edits"]] == ["system", "params.temperature"]
    assert (culprit["status"], culprit["of"]) == ("confirmed", 16 + 4 + 2)
    assert min(each["probes"] for each in found) < 0.6 * max(each["probes"] for each in found)


def test_a_further_cause_is_admitted(bisect):
    ran, culprit = bisect(lambda sent: "BAD" in sent, edited(n1="BAD", n9="BAD"))
    assert (culprit["status"], len(culprit["edits"])) == ("further-cause", 1)
    assert "there is a further cause" in ran.out


def test_when_the_budget_ends_it_says_how_far_it_came(bisect):
    ran, culprit = bisect(lambda sent: "BAD" in sent, edited(n2="BAD"), "--max-spend", "200")
    assert (culprit["status"], "--max-spend" in culprit["reason"]) == ("narrowed", True)
    assert 1 < len(culprit["edits"]) < 16
    assert "BAD" in json.dumps(culprit["edits"]) and "narrowed to:" in ran.out


def test_an_edited_check_is_found_without_a_call(bisect):
    new = CASE | {"expect": {"text": "other", "finish": "stop"}}
    ran, culprit = bisect(lambda _: False, OLD, new=new)
    assert ([edit["part"] for edit in culprit["edits"]], ran.calls) == (["expect.text"], 1)


TEXTS = st.lists(st.sampled_from(["", "a b", "a c", "d", "e f g"]), max_size=9).map("\n".join)


@given(TEXTS, TEXTS)
def test_no_edit_gives_the_old_text_and_all_give_the_new(old, new):
    diff = LineDiff(old, new)
    assert diff.text_with(()) == old
    assert diff.text_with({step for edit in diff.edits() for step in edit}) == new


def test_a_moved_line_is_one_edit_and_a_reworded_one_keeps_its_partner():
    assert len(LineDiff("a\nb\nc\nd", "b\nc\nd\na").edits()) == 1
    steps = LineDiff("never give a refund", "Hello\nalways give a refund").steps
    assert (steps[1].old, steps[1].new) == ("never give a refund", "always give a refund")


def test_an_added_message_or_tool_is_an_edit_with_its_own_line(bisect, project):
    said = [{"user": "Is evil near?"}]
    new = {"messages": [{"user": "x"}, {"assistant": "BAD"}, *said], "tools": [{"name": "evil"}]}
    old = {"messages": said, "expect": CASE["expect"]}
    _, culprit = bisect(lambda sent: "BAD" in sent and "tools" in sent, OLD, old=old, new=old | new)
    message, tool = culprit["edits"]
    assert (message["part"], tool["part"], culprit["of"]) == ("messages[1]", "tools.evil", 3)
    written = (project.path / tool["file"]).read_text().split("\n")
    assert written[tool["line"] - 1].strip() == '"name": "evil"'
