"""The `text`, `json` and `jsonPath` checks, for every kind whose output is text."""

import json
import re
from collections.abc import Mapping
from typing import Any

from heyllm_core.errors import Unverified
from heyllm_core.matchers.match import match, match_paths
from heyllm_core.matchers.polarity import demands, wants_empty
from heyllm_core.stream.records import Failure
from heyllm_core.text import jsontext
from heyllm_core.text.display import show

# How much of a command's or server's output a result keeps. Checks always see all of it.
KEPT = 16_000
CHECKS = ("text", "json", "jsonPath")
_ESCAPES = re.compile(r"\\\\|(?:\\u[0-9a-fA-F]{4})+")


def check_json(expect: Mapping[str, Any], text: str, *, required: str = "") -> list[Failure]:
    """`required` names a key that asks for JSON even if nothing is expected of it."""
    keys = [key for key in ("json", "jsonPath") if key in expect]
    if not keys and not required:
        return []
    try:
        value = jsontext.loads(text)
    except ValueError:
        path = keys[0] if keys else required
        return [Failure.between(path, "JSON", f"text that is not JSON: {show(text)}")]
    return check_value(expect, value)


def check_value(expect: Mapping[str, Any], value: Any) -> list[Failure]:
    failures = match(expect["json"], value, "json") if "json" in expect else []
    return failures + match_paths(expect.get("jsonPath", {}), value, "jsonPath")


def check_text(expect: Mapping[str, Any], key: str, text: str) -> list[Failure]:
    return match(expect[key], text, key, prose=True) if key in expect else []


def check_body(expect: Mapping[str, Any], body: str) -> list[Failure]:
    """`text` on a body that may be JSON, where an escaped quote or newline could hide a phrase."""
    spec, failures = expect.get("text"), check_text(expect, "text", readable(body))
    if failures or not isinstance(spec, dict) or "\\" not in body:
        return failures
    absences = {k: v for k, v in spec.items() if k in ("$notContains", "$notPattern", "$flags")}
    return match(absences, "\n".join(map(str, _leaves_of(body))), "text") if absences else []


def says_nothing(body: str) -> bool:
    """True of blank text, and of JSON such as {"reply": ""}."""
    return not any(str(leaf).strip() for leaf in _leaves_of(body) if leaf is not None)


def _leaves_of(body: str) -> list[Any]:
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


def demands_content(expect: Mapping[str, Any]) -> bool:
    return any(demands(expect[key]) for key in CHECKS if key in expect)


def refuse_empty(expect: Mapping[str, Any], reply: str) -> None:
    """An empty reply lacks whatever a case forbids, and proves nothing by that."""
    only_forbids = not expect.keys().isdisjoint(CHECKS) and not demands_content(expect)
    if only_forbids and not reply.strip() and not wants_empty(expect.get("text")):
        raise Unverified("nothing was verified: the reply is empty", "expect")
