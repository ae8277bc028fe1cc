import json

import pytest

from heyllm_core.suite import yaml12


def load(text):
    loaded = yaml12.load(text.encode() if isinstance(text, str) else text)
    assert not loaded.problems
    return loaded.documents[0]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *((word, word) for word in ("no", "on", "Yes", "12:30", "2026-01-01", "1_000", "0b1", "=")),
        ("1e3", 1000),
        ("010", 10),
        ("0o17", 15),
        ("0xff", 255),
        ("-.5", -0.5),
        ("~", None),
        ("TRUE", True),
        ("'true'", "true"),
        ("!!str 12", "12"),
        ("123456789012345678901234567890", 123456789012345678901234567890),
        (json.dumps("😀\ud800"), "😀\ud800"),
    ],
)
def test_scalars_follow_the_core_schema(text, value):
    loaded = load(f"key: {text}")["key"]
    assert (loaded, type(loaded)) == (value, type(value))


@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_any_encoding_that_a_bom_announces(codec):
    assert load("\ufeffa: |\r\n  é\r\n  b\r\n".encode(codec)) == {"a": "é\nb\n"}


def test_merges_yield_to_own_keys_and_to_earlier_merges():
    document = load("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {<<: [*a, *b], x: 3}")
    assert document["c"] == {"x": 3, "y": 1, "z": 2}
    assert yaml12.locate(document, ("c", "z")) == (2, 14)


def test_keys_are_always_text():
    assert load("{1: a, true: b, 007: c}") == {"1": "a", "true": "b", "007": "c"}


@pytest.mark.parametrize(
    ("data", "words", "line"),
    [
        (b"a: 1\nb: caf\xe9", "save the file as UTF-8", 2),
        (b"a: 1\nb: \x1b", "U+001B", 2),
        (b"a: 1\nb: c: d", "quote a value", 2),
        (b'a: "\\d"', "single quotes", 1),
        (b"a: *.txt", "invalid YAML", 1),
        (b"a: &a [*a]", "no anchor", 1),
        (b"[" * 100_000, "nest", 1),
        (b"[" * 200, "levels deep", 1),
        (
            b"".join(
                b"%d: &%d [*%d]\n" % (n + 1, n + 1, n) if n else b"1: &1 []\n" for n in range(200)
            ),
            "levels deep",
            100,
        ),
        (
            b"0: &0 [x]\n"
            + b"".join(b"%d: &%d [%s]\n" % (n + 1, n + 1, b"*%d," % n * 9) for n in range(12)),
            "aliases expand",
            8,
        ),
    ],
    ids=range(10),
)
def test_unreadable_input_names_the_line_and_the_cause(data, words, line):
    with pytest.raises(yaml12.YamlError) as raised:
        yaml12.load(data)
    assert words in raised.value.message
    assert raised.value.at[0] == line


def test_lesser_problems_all_come_at_once():
    problems = yaml12.load(b"a: 1\na: 2\nb: .nan\nc: {{x}}\nd: !x y\n").problems
    assert [problem.at[0] for problem in problems] == [2, 3, 4, 5]
