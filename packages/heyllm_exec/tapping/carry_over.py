"""Notices an app that sends the model what was said in an earlier attempt.

Such an attempt does not show what a new user gets: the model may do better for having been asked
before. A text counts only if it stands there more often than in the earlier attempt's own request,
so that a prompt's examples are not taken for a history.
"""

import re
import threading
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from heyllm_core.model.steps import CallStep
from heyllm_core.text.jsontext import as_text

_MOST_REMEMBERED = 32
_TELLING_LENGTH = 20  # A shorter reply may stand in a request by chance.
_FIX = (
    "so it does not show what a new user gets. Have the app keep no history between calls, or "
    "keep it by session; an endpoint can send {{request.session}}"
)


class Asked(NamedTuple):
    """What a case sends."""

    case_id: str
    questions: list[str]  # what the user says
    texts: set[str]  # those, and all its other inputs


class _Past(NamedTuple):
    asked: Asked
    first_call: CallStep
    questions: dict[str, int]  # each with how often its first request held it
    replies: dict[str, int]  # each with how often the request that it answered held it
    ids: set[str]  # under which the provider keeps the conversation


class History:
    """The latest attempts of one layer that began afresh. Threads may share it."""

    def __init__(self) -> None:
        self._past: deque[_Past] = deque(maxlen=_MOST_REMEMBERED)
        self._lock = threading.Lock()

    def carried_into(self, asked: Asked, calls: Sequence[CallStep]) -> str:
        """Why this attempt did not begin afresh, if it did not. Otherwise it is remembered."""
        if not calls:
            return ""
        requests = [_text_of(call) for call in calls]
        with self._lock:
            earlier = list(self._past)
        for past in earlier:
            if _goes_on_from(past, asked, calls, requests):
                return (
                    "nothing was verified: the app sent the model what was said in an earlier "
                    f"attempt, of {past.asked.case_id}, {_FIX}"
                )
        questions = {text: times_quoted(requests[0], text) for text in asked.questions if text}
        replies = {
            text: times_quoted(request, text)
            for call, request in zip(calls, requests, strict=True)
            # An app may keep a reply that is about no user, such as the summary of a manual.
            if (text := call["text"].strip())
            and (not questions or any(q in request for q in questions))
        }
        ids = {str(call["reply"].get("id")) for call in calls if "reply" in call}
        with self._lock:
            self._past.append(_Past(asked, calls[0], questions, replies, ids | _ids_in(calls[0])))
        return ""


def times_quoted(said: str, text: str) -> int:
    """As whole words, since a short text is part of many others."""
    # A pattern that starts with the text itself is searched for many times faster.
    pattern = rf"{re.escape(text)}(?<![A-Za-z0-9](?s:.){{{len(text)}}})(?![A-Za-z0-9])"
    return len(re.findall(pattern, said)) if text in said else 0


def _goes_on_from(
    past: _Past, asked: Asked, calls: Sequence[CallStep], requests: list[str]
) -> bool:
    if _ids_in(calls[0]) & past.ids:
        return True
    is_same_case = asked.texts == past.asked.texts
    is_asked_twice = is_same_case and any(
        0 < times < times_quoted(requests[0], text) for text, times in past.questions.items()
    )
    if is_asked_twice and len(calls[0]["messages"]) > len(past.first_call["messages"]):
        return True
    own = set(asked.texts)

    def is_foreign(text: str, request: str, usual: int) -> bool:
        if text in own or times_quoted(request, text) <= usual:
            return False
        return not any(text in each for each in own)

    for call, request in zip(calls, requests, strict=True):
        replies = [text for text, times in past.replies.items() if is_foreign(text, request, times)]
        # One of the times that the earlier request held its question was the asking itself.
        has_question = any(is_foreign(q, request, max(0, n - 1)) for q, n in past.questions.items())
        is_telling = is_same_case and any(len(text) >= _TELLING_LENGTH for text in replies)
        if replies and (has_question or is_asked_twice or is_telling):
            return True
        own.add(call["text"])
    return False


def _ids_in(call: CallStep) -> set[str]:
    named = (call["params"].get(key) for key in ("previous_response_id", "conversation"))
    return {as_text(each) for each in named if each}


def _text_of(call: CallStep) -> str:
    """Without what tools returned, since they may rightly look up what an earlier case stored."""
    said = (message["content"] for message in call["messages"] if message["role"] != "tool")
    return "\n".join([call["system"], *said])
