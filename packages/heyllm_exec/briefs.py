"""Briefs: all that a judge needs to know about one response, whatever kind of case made it."""

from collections.abc import Mapping
from typing import Any

from heyllm_core.errors import Unverified
from heyllm_core.matchers.match import as_list
from heyllm_core.stream.records import Record
from heyllm_core.text.jsontext import as_text


def brief(
    expect: Mapping[str, Any], exchange: list[Record], response: str, **more: Any
) -> list[Record]:
    """One brief if `expect` has criteria or `graded` is set, else none.

    `exchange` holds the messages that led to the response, and `turn` its number if it has one.
    """
    criteria = as_list(expect.get("satisfies", []))
    if not criteria and not more.get("graded"):
        return []
    if not response.strip():
        raise Unverified("nothing was verified: there is no text to judge", "judge")
    given = {key: value for key, value in {"criteria": criteria, **more}.items() if value}
    return [{"exchange": exchange, "response": response, **given}]


def exchange_of(turns: list[Record], said: str) -> list[Record]:
    """The messages up to the last turn's response, which each turn holds under `said`."""
    messages = []
    for turn in turns:
        messages.append({"role": "user", "content": turn["user"]})
        for call in turn.get("toolCalls", ()):
            messages.append(
                {"role": "tool call", "content": f"{call['name']} {as_text(call['args'])}"}
            )
        messages.append({"role": "assistant", "content": turn[said]})
    return messages[:-1]
