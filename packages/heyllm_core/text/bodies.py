"""Text that may be JSON, such as a server's answer."""

import json
import re
from typing import Any

from heyllm_core.text import jsontext

_ESCAPES = re.compile(r"\\\\|(?:\\u[0-9a-fA-F]{4})+")


def says_nothing(body: str) -> bool:
    """True of blank text, and of JSON such as {"reply": ""}."""
    if body[:1].isalnum() and not body.startswith("null"):
        return False
    return not any(str(leaf).strip() for leaf in leaves_of(body) if leaf is not None)


def leaves_of(body: str) -> list[Any]:
    """The strings, numbers, booleans and nulls in a JSON body. Other text is its own leaf."""
    try:
        unread, leaves = [jsontext.loads(body)], []
    except ValueError:
        return [body]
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
