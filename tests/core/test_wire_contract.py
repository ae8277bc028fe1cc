"""What every wire format must do. A new format adds one request to REQUESTS."""

import json

import pytest

from heyllm_core import wire
from heyllm_core.exchange.exchange import Exchange
from heyllm_core.exchange.recordings import answer_of, recording_of
from heyllm_core.model.calls import named_parts
from heyllm_core.model.chat import Arrival, Chunk, Message, Request, ToolCall, ToolResults
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.status import Finish
from heyllm_core.model.usage import Usage
from heyllm_core.runtime.http import Answer
from heyllm_core.text.words import merge
from heyllm_core.wire import editing, streams, views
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
SETTINGS = {"model": "m", "baseUrl": "http://127.0.0.1:1"}
CALL = ToolCall("c", "find", {"order": "A1"})


@pytest.fixture(params=wire.BY_PROVIDER_KIND)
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
    text = "".join(streams.event_text(*event) for event in events) if streamed else json.dumps(body)
    exchange = Exchange("POST", payload.path, payload.body, settings, kind)
    exchange.receive(Answer(200, {}, text, 0, Arrival([Chunk(0, text.encode())])))
    return exchange


def test_it_has_all_that_the_contract_names(spoken, kind, path):
    wanted = {*WireFormat.__annotations__, *(n for n in vars(WireFormat) if n[0] != "_"), "Reader"}
    assert wanted - set(vars(spoken)) == set()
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
    assert (view["model"], parts["system"], parts["user message"]) == ("m", "Be kind.", "Hi")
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
