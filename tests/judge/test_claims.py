"""Splitting an answer into claims, and reading a judge that writes carelessly."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from heyllm_judge.ballots import ballots_of, sentences_of
from heyllm_judge.votes import read_vote


@pytest.mark.parametrize(
    ("answer", "claims"),
    [
        ("The sale ends on Dec. 31.", ["The sale ends on Dec. 31."]),
        ("The total is:\n42.", ["The total is: 42."]),
        ("42. That is the total.", ["42. That is the total."]),
        ("1. Pack it.\n2. Send it.\n- Wait.", ["Pack it.", "Send it.", "Wait."]),
        ("Yes. 30 days are allowed.", ["Yes.", "30 days are allowed."]),
        ("Ask Dr. Lee. She knows.", ["Ask Dr. Lee.", "She knows."]),
        ("शुल्क 5 है। दुकानें 2 हैं।", ["शुल्क 5 है।", "दुकानें 2 हैं।"]),
        ("好的。真的吗\uff1f\uff01是。", ["好的。", "真的吗\uff1f\uff01", "是。"]),
        ("كم\u061f نعم\u06d4 شكرا", ["كم\u061f", "نعم\u06d4", "شكرا"]),
        ("ሰላም። ደህና።", ["ሰላም።", "ደህና።"]),
    ],
)
def test_sentences(answer, claims):
    assert sentences_of(answer) == claims


@given(
    st.lists(st.sampled_from(["Word", "no", "7", "31", ". ", "! ", "\n", ") ", "। ", ": ", "-"]))
)
def test_splitting_loses_no_word_and_no_number(parts):
    answer = "".join(parts)
    assert set(re.findall(r"\w+", answer)) == set(
        re.findall(r"\w+", " ".join(sentences_of(answer)))
    )


@pytest.mark.parametrize(
    "reply",
    [
        r'{"reasoning": "It gives \(x = 2\), \underline{so} \"yes\".", "scores": {"right": true}}',
        r'{"reasoning": "See C:\Users and \d+ and \\(.", "scores": {"right": true}}',
        '◁think▷{"scores": {"right": false}}◁/think▷{"scores": {"right": true}}',
    ],
)
def test_the_whole_scores_are_read(reply):
    rubric = [{"id": "right", "question": "Is it right?", "ask": "binary"}]
    (ballot,) = ballots_of({"exchange": [], "response": "2", "graded": True}, {"rubric": rubric})
    assert read_vote(reply, ballot).answers == {"right": True}
