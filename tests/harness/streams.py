"""Streams for tests: written by hand from each format's description, or recorded."""

import json

from harness.project import REPOSITORY
from harness.servers import Response

RECORDED = REPOSITORY / "tests/core/streams"
SAID = "Grüße! The code is SWORD-FISH 🐟."
PIECES = ["Grüße! The co", "de is SWO", "RD-FI", "SH 🐟."]
ARGUMENTS = ['{"num', 'ber": 10', "42}"]


def sse(*events):
    """An event is its data, or its name and its data."""
    text = ""
    for event in events:
        name, data = event if isinstance(event, tuple) else ("", event)
        data = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
        text += (f"event: {name}\n" if name else "") + f"data: {data}\n\n"
    return text.encode()


def as_response(body, content_type="text/event-stream"):
    """With its length, so that HTTP itself says that it is whole."""
    return Response(body, headers={"content-type": content_type, "content-length": len(body)})


def _chat():
    def chunk(reason=None, **delta):
        return {"model": "m-1", "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    call = {"index": 0, "id": "c1", "type": "function", "function": {"name": "find"}}
    message = {
        "role": "assistant",
        "content": SAID,
        "reasoning_content": "Let me think.",
        "reasoning_details": [
            {"type": "reasoning.text", "index": 0, "text": "ab", "signature": "s"}
        ],
        "tool_calls": [
            {
                "id": "c1",
                "type": "function",
                "function": {"name": "find", "arguments": "".join(ARGUMENTS)},
            }
        ],
    }
    usage = {"prompt_tokens": 10, "completion_tokens": 5}
    detail = {"type": "reasoning.text", "index": 0}
    stream = sse(
        {"choices": [], "prompt_filter_results": []},
        chunk(
            role="assistant",
            reasoning_content="Let me ",
            reasoning_details=[detail | {"text": "a"}],
        ),
        chunk(
            reasoning_content="think.", reasoning_details=[detail | {"text": "b", "signature": "s"}]
        ),
        *(chunk(content=piece) for piece in PIECES),
        chunk(tool_calls=[call]),
        *(chunk(tool_calls=[{"index": 0, "function": {"arguments": a}}]) for a in ARGUMENTS),
        chunk("tool_calls"),
        {"choices": [], "usage": usage},
        "[DONE]",
    )
    choice = {"message": message, "finish_reason": "tool_calls"}
    return stream, {"model": "m-1", "choices": [choice], "usage": usage}


def _responses():
    summary = [{"type": "summary_text", "text": "Let me think."}]
    output = [
        {"type": "reasoning", "summary": summary, "encrypted_content": "whole"},
        {"type": "message", "content": [{"type": "output_text", "text": SAID}]},
        {"type": "function_call", "call_id": "c1", "name": "find", "arguments": "".join(ARGUMENTS)},
    ]
    usage = {"input_tokens": 10, "output_tokens": 5}
    whole = {"model": "m-1", "status": "completed", "output": output, "usage": usage}
    events = [
        {"type": "response.created", "response": {"status": "in_progress"}},
        {"type": "response.output_item.added", "item": output[0] | {"encrypted_content": "wh"}},
        *({"type": "response.output_text.delta", "delta": piece} for piece in PIECES),
        *({"type": "response.output_item.done", "item": item} for item in output),
        {"type": "response.completed", "response": whole},
    ]
    return sse(*((event["type"], event) for event in events)), whole


def _anthropic():
    def block(index, opening, *deltas):
        yield {"type": "content_block_start", "index": index, "content_block": opening}
        for kind, key, value in deltas:
            yield {
                "type": "content_block_delta",
                "index": index,
                "delta": {"type": kind, key: value},
            }
        yield {"type": "content_block_stop", "index": index}

    call = {"type": "tool_use", "id": "c1", "name": "find"}
    message = {"model": "m-1", "content": [], "usage": {"input_tokens": 10, "output_tokens": 1}}
    events = [
        {"type": "message_start", "message": message},
        {"type": "ping"},
        *block(
            0,
            {"type": "thinking", "thinking": "", "signature": ""},
            ("thinking_delta", "thinking", "Let me "),
            ("thinking_delta", "thinking", "think."),
            ("signature_delta", "signature", "s"),
        ),
        *block(1, {"type": "text", "text": ""}, *(("text_delta", "text", p) for p in PIECES)),
        *block(
            2, call | {"input": {}}, *(("input_json_delta", "partial_json", a) for a in ARGUMENTS)
        ),
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use"},
            "usage": {"input_tokens": None, "output_tokens": 5},
        },
        {"type": "message_stop"},
    ]
    content = [
        {"type": "thinking", "thinking": "Let me think.", "signature": "s"},
        {"type": "text", "text": SAID},
        call | {"input": {"number": 1042}},
    ]
    usage = {"input_tokens": 10, "output_tokens": 5}
    whole = {"model": "m-1", "content": content, "stop_reason": "tool_use", "usage": usage}
    return sse(*((event["type"], event) for event in events)), whole


def _gemini():
    def chunk(*parts, **candidate):
        return {"modelVersion": "m-1", "candidates": [{"content": {"parts": parts}, **candidate}]}

    call = {"functionCall": {"name": "find", "args": {"number": 1042}}, "thoughtSignature": "t"}
    usage = {"usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 5}}
    stream = sse(
        *(chunk({"text": text, "thought": True}) for text in ("Let me ", "think.")),
        *(chunk({"text": piece}) | {"usageMetadata": {"promptTokenCount": 10}} for piece in PIECES),
        chunk({"text": "", "thoughtSignature": "s"}),
        chunk(call, finishReason="STOP") | usage,
    )
    parts = (
        {"text": "Let me think.", "thought": True},
        {"text": SAID, "thoughtSignature": "s"},
        call,
    )
    whole = json.loads(json.dumps(chunk(*parts, finishReason="STOP") | usage))
    return stream.replace(b"\n", b"\r\n"), whole


# Each provider's kind, with one reply as a stream and as a whole.
OF_MODELS = {
    "openai-compatible": _chat(),
    "openai-responses": _responses(),
    "anthropic": _anthropic(),
    "gemini": _gemini(),
}
