"""What every wire format must do. A new format adds one request to REQUESTS."""

import json
from pathlib import Path

import pytest

from heyllm_core import wire
from heyllm_core.exchange.exchange import Exchange
from heyllm_core.exchange.recordings import answer_of, masked_recording, recording_of
from heyllm_core.exchange.steering import OldReplies
from heyllm_core.exchange.steps import steps_of
from heyllm_core.model.calls import named_parts
from heyllm_core.model.chat import Arrival, Chunk, Message, Request, ToolCall, ToolResults
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.status import Finish
from heyllm_core.model.usage import Usage
from heyllm_core.runtime.env_vars import EnvVars
from heyllm_core.runtime.http import Answer
from heyllm_core.store import personal
from heyllm_core.text import secrets
from heyllm_core.text.words import merge
from heyllm_core.wire import editing, framing, views
from heyllm_core.wire.contract import ServedReply, WireFormat

SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}}
FIND = {"name": "find", "description": "Finds."}
REQUESTS = {
    "chat": {
        "model": "m",
        "messages": [
            {"role": "system", "content": "One.\nTwo."},
            {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
            {
                "role": "assistant",
                "tool_calls": [{"id": "c", "function": {"name": "find", "arguments": "{}"}}],
            },
            {"role": "tool", "tool_call_id": "c", "content": '{"a":1}'},
        ],
        "tools": [{"type": "function", "function": FIND | {"parameters": SCHEMA}}],
    },
    "responses": {
        "model": "m",
        "instructions": "One.\nTwo.",
        "input": [
            {"role": "user", "content": "Hi"},
            {"type": "function_call", "call_id": "c", "name": "find", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "c", "output": '{"a":1}'},
        ],
        "tools": [{"type": "function", **FIND, "parameters": SCHEMA}],
    },
    "anthropic": {
        "model": "m",
        "system": [{"type": "text", "text": "One."}, {"type": "text", "text": "Two."}],
        "messages": [
            {"role": "user", "content": "Hi"},
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "c", "name": "find", "input": {}}],
            },
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "c", "content": '{"a":1}'}],
            },
        ],
        "tools": [FIND | {"input_schema": SCHEMA}],
    },
    "gemini": {
        "systemInstruction": {"parts": [{"text": "One.\nTwo."}]},
        "contents": [
            {"role": "user", "parts": [{"text": "Hi"}]},
            {"role": "model", "parts": [{"functionCall": {"name": "find", "args": {}}}]},
            {
                "role": "user",
                "parts": [{"functionResponse": {"name": "find", "response": {"a": 1}}}],
            },
        ],
        "tools": [{"functionDeclarations": [FIND | {"parameters": SCHEMA}]}],
    },
}
REQUESTS["bedrock"] = {
    "system": [{"text": "One."}, {"text": "Two."}, {"cachePoint": {"type": "default"}}],
    "messages": [
        {"role": "user", "content": [{"guardContent": {"text": {"text": "Hi"}}}]},
        {
            "role": "assistant",
            "content": [{"toolUse": {"toolUseId": "c", "name": "find", "input": {}}}],
        },
        {
            "role": "user",
            "content": [{"toolResult": {"toolUseId": "c", "content": [{"json": {"a": 1}}]}}],
        },
    ],
    "toolConfig": {
        "tools": [{"toolSpec": FIND | {"inputSchema": {"json": SCHEMA}}}],
        "toolChoice": {"auto": {}},
    },
}
REQUESTS["ollama"] = REQUESTS["chat"] | {
    "messages": [
        {"role": "system", "content": "One.\nTwo."},
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "tool_calls": [{"function": {"name": "find", "arguments": {}}}]},
        {"role": "tool", "tool_name": "find", "content": '{"a":1}'},
    ]
}
REQUESTS["vertex"] = REQUESTS["gemini"]
REQUESTS["vertex-claude"] = REQUESTS["bedrock-claude"] = REQUESTS["anthropic"]
MODEL = "us.anthropic.m:0"  # Only its name tells which format Bedrock's `invoke` takes.
SETTINGS = {"model": MODEL, "baseUrl": "http://127.0.0.1:1"}
CALL = ToolCall("c", "find", {"order": "A1"})


@pytest.fixture(params=wire.FORMATS)
def kind(request):
    return request.param


@pytest.fixture
def spoken(kind):
    return wire.of_provider(kind)


@pytest.fixture
def path(spoken):
    return spoken.build(SETTINGS, Request([Message("user", "Hi")])).path


def answered(kind, served, *, streamed=False, lengths=(), end=None):
    """An exchange in which the format has answered its own request."""
    spoken, settings = wire.of_provider(kind), SETTINGS | {"stream": streamed}
    payload, body = (
        spoken.build(settings, Request([Message("user", "Hi")])),
        spoken.write_reply(served),
    )
    events = list(spoken.write_stream(body, payload.body, lengths))
    events = events if end is None else [*events[:1], *end]
    how = spoken.STREAM_TYPE if streamed else "application/json"
    sent = b"".join(framing.as_sent(framing.event_text(*event, how), how) for event in events)
    sent = sent if streamed else json.dumps(body).encode()
    arrival = Arrival([Chunk(0, sent[at : at + 7]) for at in range(0, len(sent), 7)], how)
    exchange = Exchange("POST", payload.path, payload.body, settings, kind)
    exchange.receive(Answer(200, {}, sent.decode(errors="replace"), 0, arrival))
    return exchange


def test_it_has_all_that_the_contract_names(spoken, kind, path):
    wanted = {*WireFormat.__annotations__, *(n for n in vars(WireFormat) if n[0] != "_"), "Reader"}
    assert [name for name in wanted if not hasattr(spoken, name)] == []
    assert wire.kind_at(path) == kind
    assert spoken.url(SETTINGS, path).startswith(SETTINGS["baseUrl"])
    assert "sesame" in "".join(spoken.key_headers("", "sesame").values())


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("finish", list(Finish))
def test_it_reads_the_reply_that_it_wrote_and_the_recording_of_it(kind, streamed, finish):
    first = answered(
        kind, ServedReply("Grüße", [CALL], finish, "m-1", Usage(7, 3)), streamed=streamed
    )
    again = Exchange("POST", first.path, first.request, first.provider, kind)
    again.receive(answer_of(recording_of(first)))
    for exchange in (first, again):
        reply = exchange.reply
        assert (reply.text, reply.finish, reply.model, reply.unread) == ("Grüße", finish, "m-1", ())
        assert [(call.name, call.args) for call in reply.calls] == [(CALL.name, CALL.args)]
        assert exchange.usage.figures == {"inputTokens": 7, "outputTokens": 3}
    assert again.reply_body == first.reply_body


def test_a_stream_is_stored_as_text_and_played_as_it_was_sent(kind):
    first = answered(kind, ServedReply("Hi", [CALL], Finish.STOP, "m", None), streamed=True)
    recording = recording_of(first)
    assert '"Hi"' in "".join(recording["events"])
    sent, played = (
        b"".join(chunk.data for chunk in answer.arrival.chunks)
        for answer in (first.answer, answer_of(recording))
    )
    assert played == sent


@pytest.mark.parametrize("cut", [1, 5, 20])
def test_a_stream_without_its_last_bytes_is_no_reply(kind, cut):
    whole = answered(kind, ServedReply("Hi", (), Finish.STOP, "m", None), streamed=True)
    # A line of JSON is whole without its line break.
    sent = b"".join(chunk.data for chunk in whole.answer.arrival.chunks)[: -cut - 1]
    arrival = whole.answer.arrival._replace(chunks=[Chunk(0, sent)])
    with pytest.raises(ProviderError, match="truncated"):
        whole.receive(Answer(200, {}, sent.decode(errors="replace"), 0, arrival))


def test_a_secret_in_the_pieces_of_a_stream_is_not_stored(kind):
    secret = "x7Kq2mVz9Lp4Rt8Wn3"
    secrets.add("OF_THE_CONTRACT", secret)
    for text, args in ((f"It is {secret}.", {}), ("", {"key": secret})):
        served = ServedReply(text, [ToolCall("c", "find", args)], Finish.STOP, "m", None)
        masked = masked_recording(recording_of(answered(kind, served, streamed=True)))
        # A format that sends arguments whole can have them masked.
        assert masked is None or (args and "[secret:OF_THE_CONTRACT]" in "".join(masked["events"]))
        assert secret[:4] not in json.dumps(masked)


def test_personal_data_in_the_pieces_of_a_stream_is_masked_and_still_plays(kind):
    call = ToolCall("c", "mail", {"to": "ann.lee@mail.example"})
    served = ServedReply("Write to ann.lee@mail.example now.", [call], Finish.STOP, "m", None)
    exchange = answered(kind, served, streamed=True)
    recording = recording_of(exchange)
    stored = personal.replaced(recording, personal.stand_ins_for(personal.found_in(recording)))
    assert "lee" not in json.dumps(stored)
    exchange.receive(answer_of(stored))
    assert exchange.reply.text == "Write to masked1@redacted.invalid now."
    assert exchange.reply.calls[0].args == {"to": "masked1@redacted.invalid"}


@pytest.mark.parametrize("was_streamed", [False, True])
@pytest.mark.parametrize("is_streamed", [False, True])
def test_an_old_reply_is_played_in_the_form_that_is_now_asked_for(kind, was_streamed, is_streamed):
    served = ServedReply("Hello there", [CALL], Finish.STOP, "m", Usage(7, 3))
    steps = steps_of([answered(kind, served, streamed=was_streamed)])
    asked = answered(kind, ServedReply("Other", (), Finish.STOP, "m", None), streamed=is_streamed)
    played = OldReplies({"play": steps}, EnvVars(Path(), []), ()).play(asked)
    asked.receive(answer_of(played))
    assert ("events" in played, asked.reply.text) == (is_streamed, "Hello there")
    assert [call.args for call in asked.reply.calls] == [CALL.args]


def test_a_reply_without_figures_is_unmetered(kind):
    assert answered(kind, ServedReply("Hi", (), Finish.STOP, "m", None)).usage.unmetered == 1


@pytest.mark.parametrize("has_error", [False, True])
def test_a_stream_that_breaks_off_is_no_reply(kind, spoken, has_error):
    end = [spoken.write_error({"type": "server_error", "message": "down"})] * has_error
    with pytest.raises(ProviderError, match="down" if has_error else "truncated"):
        answered(
            kind, ServedReply("Hello there", (), Finish.STOP, "m", None), streamed=True, end=end
        )


@pytest.mark.parametrize(
    ("lengths", "pieces"),
    [
        ([2, 1, 6], ["Gr", "ü", "ße! 🐟."]),
        ([2, 1], ["Grüß", "e! 🐟", "."]),  # They no longer fit, as when a secret was masked.
    ],
)
def test_it_streams_a_text_in_the_given_pieces(kind, lengths, pieces):
    served = ServedReply("Grüße! 🐟.", (), Finish.STOP, "m", None)
    assert [
        text for _, text in answered(kind, served, streamed=True, lengths=lengths).pieces
    ] == pieces


def test_the_view_of_its_request_holds_what_was_asked(kind, spoken, path):
    reply = answered(kind, ServedReply("", [CALL], Finish.STOP, "m", None)).reply
    turns = [Message("user", "Hi"), reply, ToolResults([(reply.calls[0], {"a": 1})])]
    tools = [FIND | {"parameters": SCHEMA}]
    view = views.view_of(
        spoken, path, spoken.build(SETTINGS, Request(turns, "Be kind.", tools)).body
    )
    parts = named_parts(view)
    assert (view["model"], parts["system"], parts["user message"]) == (MODEL, "Be kind.", "Hi")
    assert json.loads(parts["tool result: find"]) == {"a": 1}
    assert view["tools"][0].items() >= tools[0].items()


def test_a_layout_holds_no_text_and_is_put_back_around_todays(spoken, path):
    old = REQUESTS[spoken.NAME]
    key = next(key for key in views.MESSAGE_KEYS if key in old)
    new = old | {key: [message | {"note": "new"} for message in old[key]]}
    layouts = {
        "then": editing.layout_of(spoken, path, old),
        "now": editing.layout_of(spoken, path, new),
    }
    assert "Hi" not in json.dumps(layouts)
    live, wanted = (
        editing.with_parts(spoken, path, each, {"user message": "Bye"}) for each in (new, old)
    )
    assert editing.with_layout(spoken, path, live, layouts) == wanted


@pytest.mark.parametrize(
    "parts",
    [
        {"system": "One.\nAnd a half.\nTwo."},
        {"system": "Two."},
        {"system": ""},
        {"user message": "Hello\nthere"},
        {"tool result: find": '{"a":2}'},
        {"params": {"temperature": 0}},
        {"tools": []},
        {"tools": [{"name": "find", "description": "Looks up.", "parameters": SCHEMA}]},
    ],
    ids=json.dumps,
)
def test_a_part_is_rewritten_and_the_others_stay(spoken, path, parts):
    def read(body):
        return named_parts(views.view_of(spoken, path, body))

    before = read(REQUESTS[spoken.NAME])
    assert read(editing.with_parts(spoken, path, REQUESTS[spoken.NAME], parts)) == before | parts


@pytest.mark.parametrize(
    ("live", "merged"),
    [
        ("Order 99 is here. Be rude to them.", ("Order 99 is here. Be kind to them.", True)),
        (
            "Hello. Order 12 is here. Be rude to them.",
            ("Hello. Order 12 is here. Be kind to them.", True),
        ),
        ("Something else altogether", ("Something else altogether", False)),
    ],
)
def test_an_edit_is_undone_in_a_text_that_differs_elsewhere(live, merged):
    now = "Order 12 is here. Be rude to them."
    assert merge(now, now.replace("rude", "kind"), live) == merged
