import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from heyllm_core.stream import reader
from heyllm_core.stream.audit import Audit
from heyllm_core.text import jsontext

texts = st.text(
    st.characters(exclude_categories=()) | st.sampled_from("\n\r\u2028\x85\0"), max_size=6
)
# JSON cannot tell two lone surrogates in a row from the character that they spell.
texts = texts.map(lambda text: json.loads(json.dumps(text)))
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**80), 2**80)
    | st.floats(allow_nan=False, allow_infinity=False)
    | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)


def stream(count, run="r", suite="s"):
    results = [{"type": "result", "id": f"l/{run}{n}", "status": "pass"} for n in range(count)]
    start = {"type": "start", "protocol": 1, "run": run, "suite": suite}
    end = {"type": "end", "run": run, "cases": count, "results": count}
    return [jsontext.dumps(record) + b"\n" for record in [start, *results, end]]


def audit(data):
    checked = Audit()
    for line in reader.parse(io.BytesIO(data), "test"):
        checked.add(line)
    checked.finish()
    return checked


@given(st.lists(values, max_size=4), st.sampled_from([b"\n", b"\r\n"]))
def test_any_record_survives_the_stream(payloads, ending):
    records = [{"type": "custom", "payload": payload} for payload in payloads]
    data = b"".join(jsontext.dumps(record) + ending for record in records)
    assert repr([line.record for line in reader.parse(io.BytesIO(data), "test")]) == repr(records)


def test_infinity_is_not_turned_into_null():
    assert jsontext.dumps(jsontext.loads('{"a":-1e999}')) == b'{"a":-1e999}'
    with pytest.raises(ValueError, match="NaN"):
        jsontext.loads("[NaN]")


@given(st.lists(st.integers(0, 4), min_size=1, max_size=3))
def test_whole_streams_merge(sizes):
    assert audit(b"".join(b"".join(stream(n, f"r{i}-")) for i, n in enumerate(sizes))).complete


@given(st.integers(0, 5), st.data())
def test_a_stream_cut_at_any_byte_is_incomplete(size, data):
    whole = b"".join(stream(size)).rstrip()
    assert not audit(whole[: data.draw(st.integers(0, len(whole) - 1))]).complete


@given(st.integers(1, 5), st.data())
def test_dropping_or_repeating_any_lines_is_noticed(size, data):
    lines = stream(size)
    copies = data.draw(st.lists(st.integers(0, 2), min_size=len(lines), max_size=len(lines)))
    changed = b"".join(line * times for line, times in zip(lines, copies, strict=True))
    assert audit(changed).complete == (set(copies) == {1})


@given(
    st.binary(min_size=1).filter(lambda noise: noise.strip(b"\xef\xbb\xbf \t\n\r\v\f")),
    st.integers(0, 4),
)
def test_noise_anywhere_is_noticed(noise, position):
    lines = stream(2)
    lines.insert(position, noise + b"\n")
    assert not audit(b"".join(lines)).complete


@given(
    st.sampled_from(["start", "case", "result", "notice", "end"]),
    st.dictionaries(
        st.sampled_from("id name run status level message protocol case results".split()), values
    ),
)
def test_a_record_of_any_shape_is_never_a_whole_stream(kind, fields):
    assert not audit(jsontext.dumps({**fields, "type": kind})).complete


def test_the_head_of_one_run_and_the_tail_of_another_are_not_a_run():
    assert not audit(b"".join(stream(2, "a")[:2] + stream(2, "b")[2:])).complete


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16"])
def test_streams_saved_on_windows_read_the_same(codec):
    assert audit(b"".join(stream(2)).decode().replace("\n", "\r\n").encode(codec)).complete
