"""Text that may be JSON, such as a server's answer."""

import json
import re
from typing import Any

from heyllm_core.text import jsontext

_ESCAPES = re.compile(r"\\\\|(?:\\u[0-9a-fA-F]{4})+")
_STREAM_TYPE = re.compile(
    r"(?i)\s*(text/event-stream|\S+/(x-)?(ndjson|jsonl|json-seq|stream\+json))"
)
_EVENTS = re.compile(r"\s*(?:(?:event|id|retry|):.*\n\s*)*data:.*\n(?:\r?\n|(?:data|id|event):)")
_VERCEL_FRAME = re.compile(r'[0-9a-z]:(?:".*"|\{.*\}|\[.*\])\r?(?:\n|\Z)')


def says_nothing(body: str) -> bool:
    """True of blank text, and of JSON such as {"reply": ""}."""
    if body[:1].isalnum() and not body.startswith("null"):
        return False
    return not any(str(leaf).strip() for leaf in leaves_of(body) if leaf is not None)


def leaves_of(body: str) -> list[Any]:
    """The strings, numbers, booleans and nulls in a JSON body. Other text is its own leaf."""
    unread, leaves = [jsontext.loads_or(body, body)], []
    while unread:
        value = unread.pop()
        if isinstance(value, dict | list):
            unread += value.values() if isinstance(value, dict) else value
        else:
            leaves.append(value)
    return leaves


def readable(body: str) -> str:
    r"""A JSON body with its \u escapes spelt out, since a forbidden word could hide in them."""
    if "\\u" not in body or not body.lstrip().startswith(("{", "[", '"')):
        return body
    return _ESCAPES.sub(lambda m: jsontext.dumps(json.loads(f'"{m[0]}"'))[1:-1].decode(), body)


def is_event_stream(body: str) -> bool:
    """Whether it is framed as server-sent events, whatever type a server gave it."""
    return bool(_EVENTS.match(body))


def is_in_frames(body: str, content_type: str) -> bool:
    """Whether a server's answer is a stream of any of the usual sorts."""
    if _STREAM_TYPE.match(content_type) or _VERCEL_FRAME.match(body) or is_event_stream(body):
        return True
    if not body.startswith("{"):
        return False
    try:
        _, end = json.JSONDecoder().raw_decode(body)
    except (ValueError, RecursionError):
        return False
    return body[end:].lstrip().startswith("{")  # One object follows another.
