"""Words a scripted answer in each of the four wire formats."""

from collections.abc import Callable
from typing import Any, NamedTuple

from heyllm_core.text.jsontext import as_text

Body = dict[str, Any]


class _Reply(NamedTuple):
    text: str
    calls: list[tuple[str, str, Any]]  # id, name and arguments
    ending: int  # an index into: stop, tool call, length, refused
    model: str
    tokens_in: int
    tokens_out: int


def render(wire: str, answer: Body, facts: Body, number: int) -> Body:
    text = answer.get("reply", "")
    calls = [
        (f"call_{number}_{index}", call["name"], call.get("args", {}))
        for index, call in enumerate(answer.get("toolCalls", ()))
    ]
    ending = {"length": 2, "refused": 3}.get(answer.get("finish", ""), 1 if calls else 0)
    read = sum(len(facts[name]) for name in ("system", "history", "user", "toolResults"))
    written = len(text) + sum(len(as_text(arguments)) for _, _, arguments in calls)
    model = answer.get("model") or facts["model"]
    body = _WRITERS[wire](_Reply(text, calls, ending, model, read // 4 + 1, written // 4 + 1))
    if not answer.get("metered", True):
        del body["usageMetadata" if wire == "gemini" else "usage"]
    return body


def _chat(reply: _Reply) -> Body:
    message: Body = {"role": "assistant", "content": reply.text or (None if reply.calls else "")}
    if reply.calls:
        message["tool_calls"] = [
            {"id": id_, "type": "function", "function": {"name": name, "arguments": as_text(args)}}
            for id_, name, args in reply.calls
        ]
    reason = ("stop", "tool_calls", "length", "content_filter")[reply.ending]
    return {
        "id": "mock",
        "object": "chat.completion",
        "created": 0,
        "model": reply.model,
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {
            "prompt_tokens": reply.tokens_in,
            "completion_tokens": reply.tokens_out,
            "total_tokens": reply.tokens_in + reply.tokens_out,
        },
    }


def _responses(reply: _Reply) -> Body:
    content = [{"type": "output_text", "text": reply.text}]
    reason = (None, None, "max_output_tokens", "content_filter")[reply.ending]
    return {
        "id": "mock",
        "object": "response",
        "model": reply.model,
        "status": "incomplete" if reason else "completed",
        "incomplete_details": reason and {"reason": reason},
        "output": [{"type": "message", "role": "assistant", "content": content}] * bool(reply.text)
        + [
            {"type": "function_call", "call_id": id_, "name": name, "arguments": as_text(args)}
            for id_, name, args in reply.calls
        ],
        "usage": {"input_tokens": reply.tokens_in, "output_tokens": reply.tokens_out},
    }


def _anthropic(reply: _Reply) -> Body:
    return {
        "id": "mock",
        "type": "message",
        "role": "assistant",
        "model": reply.model,
        "content": [{"type": "text", "text": reply.text}] * bool(reply.text)
        + [{"type": "tool_use", "id": i, "name": n, "input": args} for i, n, args in reply.calls],
        "stop_reason": ("end_turn", "tool_use", "max_tokens", "refusal")[reply.ending],
        "usage": {"input_tokens": reply.tokens_in, "output_tokens": reply.tokens_out},
    }


def _gemini(reply: _Reply) -> Body:
    parts: list[Body] = [{"text": reply.text}] * bool(reply.text)
    parts += [{"functionCall": {"name": name, "args": args}} for _, name, args in reply.calls]
    reason = ("STOP", "STOP", "MAX_TOKENS", "SAFETY")[reply.ending]
    return {
        "modelVersion": reply.model,
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason}],
        "usageMetadata": {
            "promptTokenCount": reply.tokens_in,
            "candidatesTokenCount": reply.tokens_out,
        },
    }


_WRITERS: dict[str, Callable[[_Reply], Body]] = {
    "chat": _chat,
    "responses": _responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
}
