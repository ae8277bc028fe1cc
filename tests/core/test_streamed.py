"""The readers of streams, on bytes that are split or cut anywhere."""

import itertools
import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.streams import OF_MODELS, PIECES, RECORDED, SAID, sse
from heyllm_core import wire
from heyllm_core.model.chat import Arrival, Chunk
from heyllm_core.wire import streams
from heyllm_core.wire.streams import BadStream, Cut, ErrorEvent

TOLD = "Let me look.\n\nIt arrives on Friday."
CUSTOM = {"text": "t", "when": {"$event": "token"}, "done": {"$event": "end"}}
LINES = {"text": "message.content", "done": {"done": True}}
LANGGRAPH = ("messages-tuple", "messages", "values", "updates", "all", "subgraph")


def recorded(name):
    return name.partition("-")[0].rstrip("67"), (RECORDED / f"{name}.sse").read_bytes()


def as_lines(*values):
    return "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values).encode()


WHOLE = {
    **{kind: (kind, stream, SAID) for kind, (stream, _) in OF_MODELS.items()},
    **{f"vercel{v}-text": (*recorded(f"vercel{v}-text"), SAID) for v in "67"},
    **{f"vercel{v}-tool": (*recorded(f"vercel{v}-tool"), TOLD) for v in "67"},
    **{f"langgraph-{mode}": (*recorded(f"langgraph-{mode}"), TOLD) for mode in LANGGRAPH},
    **{path.stem: (path.stem[6:], path.read_bytes(), None) for path in RECORDED.glob("llama-*")},
    "custom": (CUSTOM, sse(*(("token", {"t": p}) for p in PIECES), {"t": "!"}, ("end", "")), SAID),
    "lines": (
        LINES,
        as_lines(*({"message": {"content": p}} for p in PIECES), {"done": True}),
        SAID,
    ),
    "text events": ("text", b"\xef\xbb\xbf: hello\n\n" + sse(*PIECES, "[DONE]"), SAID),
    "text chunks": ("text", SAID.encode(), SAID),
}


def read(how, data, *cuts, **arrival):
    edges = itertools.pairwise([0, *sorted(cuts), len(data)])
    chunks = [Chunk(0, data[start:end]) for start, end in edges]
    return streams.join(wire.reader_of(how, Arrival(chunks, **arrival))).reply({})


@pytest.mark.parametrize("name", WHOLE)
@settings(max_examples=20)
@given(st.data())
def test_the_result_does_not_depend_on_where_the_bytes_are_split(name, data):
    how, stream, text = WHOLE[name]
    cuts = data.draw(st.lists(st.integers(0, len(stream)), min_size=1, max_size=60))
    reply = read(how, stream, *cuts)
    assert reply == read(how, stream)
    assert (reply.text, reply.doubt) == (text or reply.text, "")
    assert reply.text


@pytest.mark.parametrize("name", WHOLE)
def test_every_character_survives_a_split(name):
    how, stream, _ = WHOLE[name]
    assert read(how, stream, *range(min(3000, len(stream)))) == read(how, stream)


@pytest.mark.parametrize("name", WHOLE)
@settings(max_examples=30)
@given(st.data())
def test_no_stream_that_lost_some_of_its_text_is_taken_for_whole(name, data):
    how, stream, _ = WHOLE[name]
    between_events = [n + 1 for n in range(len(stream) - 1) if stream[n] == ord("\n")] or [0]
    end = data.draw(st.integers(0, len(stream) - 1) | st.sampled_from(between_events))
    # Plain text has no ending of its own, so there only HTTP can show a cut.
    ways = [{"broken": "it broke off"}, {"is_framed": False}] + [{}] * (how != "text")
    try:
        reply = read(how, stream[:end], **data.draw(st.sampled_from(ways)))
    except BadStream:
        return
    assert reply.doubt or reply.text == read(how, stream).text


@pytest.mark.parametrize("kind", OF_MODELS)
def test_a_streamed_reply_equals_the_whole_one(kind):
    stream, body = OF_MODELS[kind]
    joined = streams.join(wire.reader_of(kind, Arrival([Chunk(0, stream)])))
    whole = wire.of_provider(kind).parse(body, {})
    assert replace(joined.reply({}), first_text_seconds=None) == whole
    assert (whole.reasoning, whole.calls[0].args) == ("Let me think.", {"number": 1042})
    assert joined.reader.usage().record() == wire.of_provider(kind).usage(body).record()


@pytest.mark.parametrize("name", [name for name in WHOLE if WHOLE[name][2] == TOLD])
def test_an_apps_tool_calls_come_once_with_their_results(name):
    (call,) = read(*WHOLE[name][:2]).calls
    assert (call.name, call.args) == ("find_order", {"number": 1042})
    assert "Friday" in json.dumps(call.result)


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("vercel7-error", ErrorEvent),
        ("vercel7-abort", Cut),
        ("vercel7-upstream-cut", Cut),
        ("langgraph-error", ErrorEvent),
    ],
)
def test_recorded_faults_are_errors_although_their_streams_end_properly(name, error):
    with pytest.raises(error) as raised:
        read(*recorded(name))
    assert raised.value.heard


def test_recorded_endings():
    assert read(*recorded("vercel7-length")).finish == "length"
    assert "no `finish` event" in read(*recorded("vercel7-writer")).doubt
    assert read(*recorded("vercel7-text")).reasoning == "Let me think."


@pytest.mark.parametrize(
    ("how", "stream", "message"),
    [
        ({"text": "nope"}, sse({"t": "a"}), "no event has text at 'nope'"),
        ({"text": "t"}, sse({"t": [{"text": "a"}]}), "which is no text"),
        ({"text": "t"}, sse({"t": "a"}, {"error": "boom"}), "ended in an error: boom"),
        ({"text": "t", "error": {"ok": False}}, sse({"ok": False}), "ended in an error"),
        ({"text": "t"}, sse({"t": "a"}, '{"t": "b'), "an event is not JSON"),
        ("text", sse({"t": "sec"}, {"t": "ret"}), "events are JSON"),
        ("text", sse('"sec"', '"ret"'), "events are JSON"),
        ("text", as_lines({"t": "sec"}, {"t": "ret"}), "events are JSON"),
        ("text", "🐟".encode()[:2], "its last character"),
        ("openai", b'{"choices": []}', "is no stream of events"),
        ("openai", WHOLE["vercel7-text"][1], "not in the format"),
        ("langgraph", sse(("metadata", {})), "no message of the assistant"),
        (
            "openai-responses",
            WHOLE["openai-responses"][1].replace(b'"RD-FI"', b'"x"'),
            "lacks text",
        ),
    ],
)
def test_bad_streams(how, stream, message):
    with pytest.raises(BadStream, match=message):
        read(how, stream)


def test_the_first_text_is_that_of_the_answer_and_not_of_reasoning():
    pieces = ["<think>Hm", "</think>", " ", "Yes"]
    chunks = [Chunk(second, sse({"t": piece})) for second, piece in enumerate(pieces)]
    assert (
        streams.join(wire.reader_of({"text": "t"}, Arrival(chunks))).reply({}).first_text_seconds
        == 3
    )


def test_calls_that_share_an_index_are_told_apart_by_id():
    calls = [
        {"index": 0, "id": name, "function": {"name": name, "arguments": "{}"}} for name in "ab"
    ]
    deltas = [{"choices": [{"delta": {"tool_calls": [call]}}]} for call in calls]
    stream = sse(*deltas, {"choices": [{"finish_reason": "stop"}]}, "[DONE]")
    assert [call.name for call in read("openai", stream).calls] == ["a", "b"]


def piece(name=None, arguments="", **more):
    return {"index": 0, **more, "function": {"name": name, "arguments": arguments}}


FIND, TIME = ("find", {"n": 7}), ("time", {})


@pytest.mark.parametrize(
    ("pieces", "calls"),
    [
        ([piece("find", id="a"), piece(None, '{"n"', id="b"), piece(None, ": 7}", id="c")], [FIND]),
        ([piece("find", '{"n"', id="a"), piece("find", ": 7}", id="b")], [FIND]),
        ([piece("fi", id="a"), piece("nd", '{"n": 7}')], [FIND]),
        ([piece("find", '{"n": 7}', id="a"), piece("find", id="a")], [FIND]),
        ([piece("find", '{"n": 7}', id=""), piece("time", "{}", id="")], [FIND, TIME]),
        ([piece("find", '{"n": 7}', id="a"), piece("find", '{"n": 7}', id="a")], [FIND, FIND]),
        ([piece("find", '{"n": 7}'), piece("find"), piece(None, '{"n": 7}')], [FIND, FIND]),
        ([piece("time", id="a"), piece("find", '{"n": 7}', id="b")], [TIME, FIND]),
        ([piece("find"), piece("time", index=1), piece(None, '{"n": 7}')], [FIND, TIME]),
        ([piece("time", "null")], [TIME]),
    ],
)
def test_the_pieces_of_tool_calls_are_joined_however_a_server_marks_them(pieces, calls):
    choices = [*({"delta": {"tool_calls": [each]}} for each in pieces), {"finish_reason": "stop"}]
    reply = read("openai", sse(*({"choices": [choice]} for choice in choices), "[DONE]"))
    assert [(call.name, call.args) for call in reply.calls] == calls
    assert not any(call.malformed for call in reply.calls)


def test_the_pieces_of_a_langgraph_server_in_javascript_are_joined():
    def event(text, **about):
        message = {"type": "ai", "id": "1", "content": text, "tool_call_chunks": []}
        return (
            f"event: messages\ndata: {json.dumps([message | {'response_metadata': about}, {}])}\n\n"
        )

    body = event("CANA") + event("RY-7") + event("7") + event("", finish_reason="stop")
    assert read("langgraph", body.encode()).text == "CANARY-77"
