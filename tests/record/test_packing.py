"""Values as lines, and lines as files."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from heyllm_core.store import packs
from heyllm_core.store.files import Unreadable
from heyllm_core.store.packing import Packer, unpack
from heyllm_core.text import jsontext

SENTENCES = st.sampled_from([f"Sentence {n} of a long prompt, {'é' * 30}.\n" for n in range(6)])
TEXTS = st.lists(SENTENCES | st.sampled_from(['{"@":0}', "\ud800", ". "]), max_size=9).map("".join)
KEYS = st.sampled_from(["@", "@@", "@text", "a", "z"])
LEAVES = TEXTS | st.sampled_from([None, True, 1, 1.0, 2**70, [1, 2], [0, 0, 1]])
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=8
)


def packed(values):
    packer = Packer()
    for value in values:
        packer.add(value)
    return packer.finish(), packer.lines


@given(st.lists(VALUES, min_size=1, max_size=4))
def test_every_value_comes_back_as_it_was_with_its_keys_in_order(values):
    values = [*values, values, values[1:], values[::-1]]
    numbers, lines = packed(values)
    back = [unpack(number, lines.__getitem__) for number in numbers]
    assert jsontext.dumps(back) == jsontext.dumps(values)


def test_a_prompt_stands_once_though_each_case_fills_in_its_own_question():
    rules = [f"Rule {n} is to look the order up. " for n in range(50)]
    prompts = ["".join([*rules[:20], f"They ask about {n}. ", *rules[20:]]) for n in range(30)]
    _, lines = packed([{"system": prompt} for prompt in prompts])
    assert [b"".join(lines).count(f"Rule {n} ".encode()) for n in (0, 49)] == [1, 1]


def grown(calls, request):
    messages = [{"role": "user", "content": f"Page {n} {'x' * 80}"} for n in range(calls)]
    return [request(messages[: n + 1]) for n in range(calls)]


@pytest.mark.parametrize(
    "request_of",
    [
        lambda history: history,
        lambda history: [{"now": len(history)}, *history],
        lambda history: [each for said in history for each in (said, "Go on.")],
        lambda history: [*history[:-1], history[-1] | {"cache_control": "ephemeral"}],
        lambda history: "\n".join(each["content"] for each in history),
        json.dumps,
    ],
    ids=["plain", "new first message", "repeated reply", "moving mark", "one text", "as JSON"],
)
def test_a_growing_history_is_linear_in_size(request_of):
    few, many = (sum(map(len, packed([grown(n, request_of)])[1])) for n in (10, 100))
    assert many < 12 * few


def test_a_history_of_thousands_of_calls_can_be_read():
    calls = [list(map(str, range(10**60, 10**60 + n))) for n in range(1, 1100)]
    (_, number), lines = packed([calls, [*calls[-1], "end"]])
    assert unpack(number, lines.__getitem__) == [*calls[-1], "end"]


def test_reading_one_case_reads_no_other_but_the_first():
    shared = [f"{n} {'x' * 60}" for n in range(5)]
    numbers, lines = packed([[*shared, f"own {n}"] for n in range(500)])
    read = []
    unpack(numbers[-1], lambda number: read.append(number) or lines[number])
    assert len(read) == 2


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(packs, "_PART_BYTES", 300)
    entries = {("calls", f"l/{n}"): [f"{n} {'x' * 200}"] for n in range(6)}
    return packs.write(tmp_path, [packs.Write("", [], entries, {})])


def values_in(path):
    pack = packs.Pack(path)
    return [pack.value_at(line)[0][0] for line in pack.writes[0]["lines"]["calls"].values()]


@pytest.mark.parametrize(
    "saved",
    [
        lambda data: data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\xef\xbb\xbf" + data,
        bytes.strip,
        lambda data: data + b"\n\n",
    ],
)
def test_a_large_write_has_parts_and_each_may_be_saved_as_windows_does(path, saved):
    parts = list(path.parent.iterdir())
    assert len(parts) == 3
    for part in parts:
        part.write_bytes(saved(part.read_bytes()))
    assert values_in(path) == list("012345")


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda path: path.unlink(), "is missing; commit it too"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "cut short"),
        (lambda path: path.write_text("version https://git-lfs.example"), "git lfs pull"),
    ],
)
def test_a_damaged_part_is_named(path, damage, words):
    damage(path.with_suffix(".3.jsonl"))
    with pytest.raises(Unreadable, match=words):
        values_in(path)
