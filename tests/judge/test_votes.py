import json

from hypothesis import given
from hypothesis import strategies as st

from heyllm_judge.ballots import ballots_of
from heyllm_judge.votes import Unreadable, read_vote

SPEC = {"rubric": [{"id": "a", "question": "q", "citeSpan": True}]}
(BALLOT,) = ballots_of({"exchange": [], "response": "text", "graded": True}, SPEC)
PIECES = [
    '{"scores":',
    '{"a":',
    '"spans":',
    "}",
    "{",
    "[",
    "]",
    ",",
    "7",
    "99",
    '"x"',
    "null",
    "<think>",
    "</think>",
]


@given(st.lists(st.sampled_from(PIECES), max_size=12))
def test_any_reply_is_unreadable_or_a_score_that_it_holds(pieces):
    try:
        assert read_vote("".join(pieces), BALLOT).answers == {"a": 7}
    except Unreadable as error:
        assert str(error)


@given(
    st.text(),
    st.text().filter(lambda text: "<" not in text and "{" not in text),
    st.integers(1, 10),
)
def test_no_reasoning_or_prose_changes_the_score(reasoning, prose, score):
    reply = prose + json.dumps({"reasoning": reasoning, "scores": {"a": score}}) + prose
    assert read_vote(reply, BALLOT).answers == {"a": score}
