"""Old parts are put back into a request of any wire format."""

import json

import pytest

from heyllm_core.model.calls import named_parts
from heyllm_core.text.words import merge
from heyllm_core.wire import rewriting, sent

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
PATHS = {
    "chat": "/chat/completions",
    "responses": "/responses",
    "anthropic": "/messages",
    "gemini": "/models/m:generateContent",
}


@pytest.mark.parametrize("name", REQUESTS)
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
def test_a_part_is_rewritten_and_the_others_stay(name, parts):
    def read(body):
        return named_parts(sent.read(name, PATHS[name], body))

    before = read(REQUESTS[name])
    assert read(rewriting.rewritten(name, PATHS[name], REQUESTS[name], parts)) == before | parts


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
