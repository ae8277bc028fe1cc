import pytest
from hypothesis import given
from hypothesis import strategies as st

from heyllm_core.errors import Unverified
from heyllm_core.matchers import patterns, schemas
from heyllm_core.matchers.match import OPERATORS, match
from heyllm_core.matchers.paths import MISSING, lookup
from heyllm_core.matchers.validate import spec_problems

HOLDS = [
    ({"a": {"b": 1}}, {"a": {"b": 1.0, "c": 2}, "d": 3}),
    ([1, {"a": 1}], [1, {"a": 1, "b": 2}]),
    (None, None),
    ({"$pattern": "^b", "$flags": "im"}, "a\nB"),
    ({"$pattern": "^2"}, 204),
    ({"$notPattern": "x"}, "abc"),
    ({"$eq": {"$ref": 1}}, {"$ref": 1}),
    ({"$ne": 1}, True),
    ({"$in": [1, "a"]}, "a"),
    ({"$gt": 1, "$gte": 2, "$lt": 3, "$lte": 2}, 2),
    ({"$gt": 2**70}, 2**70 + 1),
    ({"$exists": False}, None),
    ({"$exists": False}, MISSING),
    ({"$exists": True}, False),
    ({"$contains": ["a", "c"]}, "abc"),
    ({"$contains": "7"}, [1, 7]),
    ({"$contains": 7}, ["order 7"]),
    ({"$contains": {"id": {"$gt": 1}}}, [{"id": 1}, {"id": 2, "x": 0}]),
    ({"$notContains": 7}, [17]),
    ({"$notContains": "x"}, []),
    ({"$length": 2, "$minLength": 1, "$maxLength": 2}, "é😀"),
    ({"$type": None}, None),
    ({"$type": "array"}, []),
    ({"$any": [1, {"$gt": 5}]}, 6),
    ({"$all": [{"$gt": 1}, {"$lt": 3}]}, 2),
    ({"$some": {"a": 1}}, [{"a": 0}, {"a": 1}]),
    ({"$every": {"$type": "number"}}, [1, 2.5]),
    ({"$schema": {"$defs": {"n": {"type": "integer"}}, "items": {"$ref": "#/$defs/n"}}}, [1]),
]
FAILS = [
    (1, True, "boolean true"),
    (True, 1, "number 1"),
    (0, False, "boolean"),
    ("1", 1, "number"),
    ("ab", "abc", '"abc"'),
    ([1], [1, 2], "length 1"),
    ({"a": None}, {}, "missing"),
    ({"a": 1}, [1], "array"),
    ({"$eq": {"a": 1}}, {"a": 1, "b": 2}, "exactly"),
    ({"$eq": [1]}, [True], "exactly"),
    ({"$in": [1, 0]}, True, "boolean"),
    ({"$ne": 1}, MISSING, "missing"),
    ({"$notContains": "x"}, MISSING, "missing"),
    ({"$notContains": "x"}, {"a": 1}, "object"),
    ({"$notContains": "x"}, None, "null"),
    ({"$notContains": {"a": 1}}, "text", "string"),
    ({"$notContains": ["x", "b"]}, "abc", '"b"'),
    ({"$notContains": "admin"}, [{"role": "admin"}], "array of scalars"),
    ({"$notPattern": "café"}, "cafe\u0301", "not matching"),
    ({"$contains": 1}, [True], "containing 1"),
    ({"$notPattern": "x"}, MISSING, "missing"),
    ({"$notPattern": "x"}, ["x"], "array"),
    ({"$lt": 5}, None, "null"),
    ({"$lt": 5}, "1", "string"),
    ({"$lt": 5}, True, "boolean"),
    ({"$maxLength": 5}, MISSING, "missing"),
    ({"$maxLength": 5}, 1, "number"),
    ({"$type": "number"}, True, "boolean"),
    ({"$type": "object"}, MISSING, "missing"),
    ({"$exists": True}, None, "null"),
    ({"$every": {"$gt": 0}}, [], "at least one"),
    ({"$every": {"$gt": 0}}, [1, 0], "above 0"),
    ({"$some": 1}, [True], "some element"),
    ({"$any": [1, 2]}, 3, "any of"),
    ({"$schema": {"required": ["a"]}}, {}, "'a' is a required"),
    ({"$schema": {"format": "email"}}, "nobody", "email"),
    ({"$schema": {"required": ["a"]}}, MISSING, "missing"),
]


@pytest.mark.parametrize(("spec", "value"), HOLDS)
def test_holds(spec, value):
    assert list(spec_problems(spec, ())) == []
    assert match(spec, value, "x") == []


@pytest.mark.parametrize(("spec", "value", "words"), FAILS)
def test_fails_and_says_why(spec, value, words):
    assert words in match(spec, value, "x")[0].message


def test_bare_strings_mean_contains_only_in_prose():
    assert not match({"$any": ["b", "z"]}, "abc", "text", prose=True)
    assert match({"$any": ["b", "z"]}, "abc", "json")


def test_a_failure_shows_the_forbidden_text_however_deep_it_is():
    (failure,) = match({"$notContains": "leak"}, "a" * 5000 + "leak" + "b" * 5000, "text")
    assert "aleakb" in failure.actual
    assert len(failure.actual) < 200


@pytest.mark.parametrize(
    ("path", "found"),
    [("a.0.b", 1), ("a[0].b", 1), ("$.a[0].b", 1), ("a.1", MISSING), ("x.y", 2), ("a.b", MISSING)],
)
def test_paths(path, found):
    assert lookup({"a": [{"b": 1}], "x.y": 2}, path) is found


@pytest.mark.parametrize(
    ("source", "flags", "text", "found"),
    [
        ("a$", "", "a\n", False),
        ("a$", "m", "a\r\nb", True),
        ("a.b", "", "a\rb", False),
        ("a.b", "s", "a\nb", True),
        ("a[^]b", "", "a\nb", True),
        ("a[]", "", "a]", False),
        (r"\d", "", "\u0663", False),
        (r"[\W]", "", "é", True),
        (r"[^\D]", "", "7", True),
        (r"\bfoo\b", "", "가foo가", True),
        (r"(?<x>a)\k<x>", "", "aa", True),
        (r"(?<=a+)b", "", "aab", True),
        (r"\u{1F600}|x", "u", "😀", True),
        (r"\ud83d\ude00", "", "😀", True),
        (r"\p{Script=Hangul}", "u", "가", True),
        ("name{e}", "", "nome", False),
        ("a{,2}", "", "a{,2}", True),
        ("[[:digit:]]", "", "7", False),
        (r"a\/b", "g", "a/b", True),
        ("É", "i", "é", True),
        ("b", "y", "ab", False),
    ],
)
def test_patterns_mean_what_they_do_in_javascript(source, flags, text, found):
    assert bool(patterns.compile_pattern(source, flags).search(text)) is found


def test_a_runaway_pattern_is_unverified(monkeypatch):
    monkeypatch.setattr(patterns, "TIME_LIMIT", 0.05)
    with pytest.raises(Unverified, match="simplify"):
        match({"$notPattern": "^(a|aa)+$"}, "a" * 200 + "!", "text")


scalars = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5)
)
keys = st.text("abc", min_size=1, max_size=2)
values = st.recursive(
    scalars, lambda v: st.lists(v, max_size=3) | st.dictionaries(keys, v, max_size=3), max_leaves=8
)
any_specs = st.recursive(
    values,
    lambda s: (
        st.lists(s, max_size=2)
        | st.dictionaries(st.sampled_from([*OPERATORS, "$flags", "a"]), s, max_size=2)
    ),
    max_leaves=4,
)


@given(values)
def test_a_value_matches_itself(value):
    assert not match(value, value, "x")
    assert not match({"$eq": value}, value, "x")


@given(st.dictionaries(keys, values), values)
def test_extra_keys_never_break_a_subset(value, extra):
    assert not match(value, {**value, "extra": extra}, "x")


@given(values, values)
def test_eq_and_ne_always_disagree(operand, value):
    assert bool(match({"$eq": operand}, value, "x")) != bool(match({"$ne": operand}, value, "x"))


@given(scalars, values)
def test_nothing_both_contains_and_lacks_an_item(item, value):
    assert match({"$contains": item}, value, "x") or match({"$notContains": item}, value, "x")


@given(any_specs, values)
def test_any_spec_is_either_refused_or_safe_to_apply(spec, value):
    if not list(spec_problems(spec, ())):
        assert all(failure.path.startswith("x") for failure in match(spec, value, "x"))


@given(st.sampled_from(sorted(set(OPERATORS) - {"$exists", "$any", "$all"})), values)
def test_only_exists_can_pass_on_a_missing_path(name, operand):
    assert list(spec_problems({name: operand}, ())) or match({name: operand}, MISSING, "x")


@given(st.text(r"ab\[]^$(){}|*+?.,-12dkuPp<>=!", max_size=10))
def test_any_pattern_compiles_or_is_called_bad(source):
    try:
        assert patterns.compile_pattern(source).shown == f"/{source}/"
    except patterns.BadPattern as error:
        assert str(error)


def test_a_pattern_in_a_schema_has_the_time_limit_too(monkeypatch):
    monkeypatch.setattr("heyllm_core.matchers.patterns.TIME_LIMIT", 0.01)
    schema = {"properties": {"a": {"pattern": "^(a|aa)+$"}}}
    assert [f.path for f in match({"$schema": schema}, {"a": "b"}, "json")] == ["json.a"]
    with pytest.raises(Unverified, match="ran past"):
        match({"$schema": schema}, {"a": "a" * 99 + "b"}, "json")
    with pytest.raises(Unverified, match="ran past"):
        match({"$schema": {"patternProperties": {"^(a|aa)+$": False}}}, {"a" * 99 + "b": 1}, "json")


def test_the_patterns_of_a_schemas_keys_are_javascripts():
    by_key = {r"^\d$": {"type": "integer"}, r"^\p{Lu}$": True}
    schema = {"properties": {"a": {}}, "patternProperties": by_key, "additionalProperties": False}
    assert schemas.problem(schema) is None
    assert "'regex'" in schemas.problem({"pattern": "("})
    assert not match({"$schema": schema}, {"a": 1, "3": 1, "É": 1}, "json")
    assert [f.path for f in match({"$schema": schema}, {"3": "x"}, "json")] == ["json.3"]
    assert match({"$schema": schema}, {"\u0663": 1}, "json")
