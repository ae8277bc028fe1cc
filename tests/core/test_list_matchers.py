"""The matchers for lists, `$not` and `$number`, against plain references."""

import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from heyllm_core.errors import Unverified
from heyllm_core.matchers import functions
from heyllm_core.matchers.match import match
from heyllm_core.matchers.paths import MISSING
from heyllm_core.matchers.polarity import forbids
from heyllm_core.matchers.subject import Named, ToolOutput
from heyllm_core.matchers.validate import is_impossible, spec_problems

DIGITS = st.integers(0, 4)
VALUES = st.lists(DIGITS, max_size=6)
SETS = st.frozensets(DIGITS, min_size=1, max_size=3)
JSON = st.recursive(
    st.sampled_from([0, 1, 1.0, True, "1", None]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=3,
)


def holds(spec, value, **options):
    return not match(spec, value, "x", **options)


def among(allowed):
    return {"$in": sorted(allowed)}


def can_assign(choices, sets):
    return any(all(v in s for v, s in zip(chosen, sets, strict=True)) for chosen in choices)


@given(VALUES, st.lists(SETS, min_size=1, max_size=4))
def test_in_order_holds_if_some_subsequence_fits(values, sets):
    expected = can_assign(itertools.combinations(values, len(sets)), sets)
    spec = {"$inOrder": [*map(among, sets)]}
    assert (holds(spec, values), holds({"$not": spec}, values)) == (expected, not expected)


@given(VALUES, st.lists(SETS, min_size=1, max_size=5))
def test_any_order_finds_an_assignment_whenever_one_exists(values, sets):
    expected = can_assign(itertools.permutations(values, len(sets)), sets)
    spec = {"$anyOrder": [*map(among, sets)]}
    assert (holds(spec, values), holds({"$not": spec}, values)) == (expected, not expected)


def test_any_order_copes_with_200_calls_that_a_search_never_would():
    values = random.Random(1).sample(range(200), 200)
    nested = [{"$lte": bound} for bound in reversed(range(200))]
    assert holds({"$anyOrder": nested}, values)
    assert not holds({"$anyOrder": [{"$lte": 198}, *nested[1:]]}, values)


@given(VALUES, SETS)
def test_none_holds_if_no_element_fits(values, allowed):
    assert holds({"$none": among(allowed)}, values) == allowed.isdisjoint(values)


@given(st.lists(JSON, max_size=4))
def test_unique_goes_by_the_equality_of_eq(values):
    has_twins = any(holds({"$eq": a}, b) for a, b in itertools.combinations(values, 2))
    assert holds({"$unique": True}, values) != has_twins


BOUNDS = st.dictionaries(st.sampled_from(["$gt", "$gte", "$lt", "$lte", "$eq"]), DIGITS, min_size=1)
LOGIC = st.recursive(
    BOUNDS,
    lambda inner: st.one_of(
        st.fixed_dictionaries({"$not": inner}),
        *(
            st.fixed_dictionaries({k: st.lists(inner, min_size=1, max_size=2)})
            for k in ("$any", "$all")
        ),
    ),
    max_leaves=4,
)


@given(LOGIC, DIGITS)
def test_not_is_the_opposite_wherever_the_spec_applies(spec, value):
    assert holds({"$not": spec}, value) != holds(spec, value)


@given(LOGIC, st.sampled_from(["3", None, [], MISSING]))
def test_no_nesting_turns_a_spec_that_cannot_apply_into_a_pass(spec, value):
    assert "$eq" in str(spec) or not holds(spec, value)


@given(LOGIC)
def test_what_is_called_impossible_is_met_by_no_number(spec):
    assert not (is_impossible(spec) and any(holds(spec, n / 2) for n in range(-2, 11)))


@given(
    st.decimals(-(10**7), 10**7, places=2),
    st.sampled_from(["{:,.2f}", "{:.2f}"]),
    st.sampled_from(["", "Of 3 items at 4.5, ", "**", "=\n"]),
    st.sampled_from(["", ".", ", I think", "**", "%)"]),
)
def test_number_reads_the_last_one_however_it_is_written(number, form, before, after):
    text = before + form.format(number) + after
    assert holds({"$number": float(number)}, text)
    assert not holds({"$number": {"$ne": float(number)}}, text)


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("so $1,250.00.", 1250),
        ("-$5", -5),
        ("it is \u22123", -3),
        ("pages 10-12", 12),
        ("12 500 euros", 12500),
        ("about .5", 0.5),
        ("6.02e23 atoms", 6.02e23),
        (r"\boxed{1{,}000}", 1000),
        ("9007199254740993", 9007199254740993),
        (7, 7),
        ("Balance: \u201350", -50),
        ("-¥50", -50),
        ("The area is 25 m2", 25),
    ],
)
def test_the_last_number(text, number):
    assert holds({"$number": number}, text)


@pytest.mark.parametrize(
    "text",
    [
        "none",
        "1,5",
        "1.250,00",
        "0,125",
        "3.1.4",
        "1 250,50",
        "1/2",
        "$5k",
        "2 million",
        "so - $5",
        None,
    ],
)
def test_a_number_that_cannot_be_read_fails_either_way(text):
    assert not holds({"$number": {"$gt": 0}}, text)
    assert not holds({"$not": {"$number": 7}}, text)


def call(name, result=None, **args):
    return Named(name=name, args=args, result=result)


OVER_100 = {"args": {"amount": {"$gt": 100}}}
CALLS = [call("search", q="a"), call("refund", amount=50), call("search", "other", q="a")]


@pytest.mark.parametrize(
    ("spec", "value", "expected"),
    [
        (["search", "refund", "search"], CALLS, True),
        ({"$inOrder": ["refund", "search"]}, CALLS, True),
        ({"$inOrder": ["refund", "refund"]}, CALLS, False),
        ({"$contains": "refund", "$notContains": "ref"}, CALLS, True),
        ({"$none": ["delete", "refund"]}, CALLS, False),
        ({"$none": {"$in": ["refund"]}}, CALLS, False),
        ({"$none": {"$pattern": "^ref"}}, CALLS, False),
        ({"$every": {"$ne": "refund"}}, CALLS, False),
        ({"$unique": True}, CALLS, False),
        ({"$none": {"name": "refund", **OVER_100}}, CALLS, True),
        ({"$none": OVER_100}, CALLS, True),
        ({"$none": {"name": "refund", **OVER_100}}, [call("refund", amount="500")], False),
        ({"$none": {"name": "refund", **OVER_100}}, [*CALLS, call("refund", sum=500)], False),
        ({"$not": {"$some": {"name": "refund", **OVER_100}}}, [call("refund", amount="5")], False),
        ({"$not": {"$inOrder": [OVER_100]}}, [call("refund", amount="500")], False),
        ({"$none": {"prcie": {"$gt": 1}}}, [{"price": 5}], False),
        ({"$none": {"force": True}}, [{"path": "a"}], True),
        ({"$none": {"name": "refund", "args": {"amout": 50}}}, CALLS, False),
        ({"$notContains": {"name": "refund", "args": {"amout": {"$gt": 9}}}}, CALLS, False),
        ({"$none": {"args": {"amount": "50"}}}, CALLS, False),
        ({"$none": "refund"}, [{"name": "refund"}], False),
        ({"$not": {"anwser": "Hi"}}, {"answer": "Hi"}, False),
        ({"$not": None}, {"a": 1}, True),
        ({"$none": {"result": "Error"}}, [call("pay", ToolOutput("Error: declined"))], False),
        ({"$some": {"result": "paid"}}, [call("pay", ToolOutput("unpaid"))], False),
        ({"$none": 1}, "text", False),
        ({"$unique": True}, MISSING, False),
        ({"$not": 5}, MISSING, False),
        ({"$not": {"$exists": True}}, MISSING, True),
        ({"$not": {"$contains": "a"}}, [{"b": "a"}], False),
        ({"$not": {"$some": 1}}, [], True),
        ({"$not": {"a": 1}}, "text", False),
        ({"$not": {"$pattern": r"парол\w"}}, "пароль", False),
    ],
)
def test_calls_and_what_cannot_be_told(spec, value, expected):
    assert holds(spec, value) == expected


def test_an_error_inside_not_is_no_pass():
    def broken(*_):
        raise Unverified("it raised")

    before = functions.caller.set(broken)
    with pytest.raises(Unverified, match="it raised"):
        holds({"$not": {"$any": [2, {"$check": "a.py:f"}]}}, 1)
    functions.caller.reset(before)


@pytest.mark.parametrize(
    "spec",
    [
        {"$inOrder": []},
        {"$anyOrder": "search"},
        {"$inOrder": [{}]},
        {"$none": {}},
        {"$none": []},
        {"$unique": False},
        {"$number": "1,250"},
        {"$check": "checks.py"},
        {"$check": "checks.rb:valid"},
        {"$not": {}},
        {"$not": {"$gt": 5, "$lt": 3}},
        {"$not": {"a": {"$minLength": 5, "$maxLength": 4}}},
        {"$not": {"$all": [{"$contains": "a"}, {"$notContains": "a"}]}},
        {"$not": {"$notPattern": ".*"}},
        {"$not": {"$not": {"$minLength": 0}}},
        {"$not": {"$in": []}},
        {"$none": {"$eq": 1, "$ne": 1}},
        {"$any": [1, {"$not": 1}]},
    ],
)
def test_what_cannot_fail_is_refused(spec):
    assert list(spec_problems(spec, ("x",)))


@pytest.mark.parametrize("spec", [{"$not": {"$eq": 5}}, {"$not": {"$type": "number"}}, {"$not": 5}])
def test_text_cannot_be_forbidden_what_it_never_is(spec):
    assert list(spec_problems(spec, ("text",), prose=True))


def test_absence_is_known_at_any_depth():
    for spec in ({"$none": 1}, {"$unique": True}, {"$not": 1}, {"$check": "a.py:f"}):
        assert forbids({"$any": [1, {"a": {"$inOrder": [spec]}}]})
    assert not forbids({"$anyOrder": [1]})
