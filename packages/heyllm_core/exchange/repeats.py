"""Finds the writes that an app sent twice, so that they may have had their effect twice.

A write may be sent again if it was refused, if both bear one idempotency key, or if the app has
looked at what came of it. PUT and DELETE may always be, as HTTP defines them.
"""

import re
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from heyllm_core.exchange.exchange import Exchange
from heyllm_core.exchange.service_calls import ServiceExchange, route_of_step
from heyllm_core.model.steps import READS, ServiceStep
from heyllm_core.model.values import JsonObject
from heyllm_core.suite.templates import strings
from heyllm_core.text.clock import is_the_present
from heyllm_core.text.key_shapes import looks_random
from heyllm_core.text.trees import children, nodes
from heyllm_core.text.words import has_digit, likeness, words_of

_KEY = r"(?i)idempoten|dedup|client.?(request.?)?token|client.?msg.?id"
_KEY_HEADER = re.compile(rf"{_KEY}|(repeatability|paypal)-request-id")
_KEY_FIELD = re.compile(rf"{_KEY}|request.?id")
_REWORDED = 0.5  # the likeness at which two sentences say the same
_SHORTEST_SENTENCE = 6  # words; a shorter text may be a name
_MOST_REMEMBERED = 50  # writes


def is_a_write(step: ServiceStep, services: Mapping[str, JsonObject]) -> bool:
    is_a_query = any(re.match(r"query\b.*\{", name) for name in route_of_step(step).operation)
    is_read_only = services.get(step["service"], {}).get("readOnly")
    return step["method"] not in READS and not is_read_only and not is_a_query


def looks_at(read: ServiceStep, write: ServiceStep) -> bool:
    """Whether it may show what came of the write, by naming its sort of thing or one of its ids."""
    written, asked = (_names_in(step) for step in (write, read))
    sorts = [part for part in route_of_step(write).path.split("/") if part not in ("", "{id}")]
    ids = {name for name in written if has_digit(name) and not re.fullmatch(r"v\d+", name)}
    return read["service"] == write["service"] and not asked.isdisjoint([*sorts[-1:], *ids])


def _names_in(step: ServiceStep) -> set[str]:
    values = nodes([step["query"], step.get("json")])
    return {*step["path"].split("/"), *(str(v) for v in values if isinstance(v, str | int))}


class _Write(NamedTuple):
    call: ServiceExchange
    step: ServiceStep


def mark_repeats(calls: Sequence[Exchange], services: Mapping[str, JsonObject], told: str) -> None:
    """For the calls of one turn. `told` is what the app knew before, such as its case."""
    unchecked: deque[_Write] = deque(maxlen=_MOST_REMEMBERED)  # These may have had their effect.
    for number, call in enumerate(calls):
        told += answers_to(calls[max(0, number - 1) : number])
        if not isinstance(call, ServiceExchange):
            continue
        step = call.step()
        status = step.get("status", 500)
        if not is_a_write(step, services):
            for each in [each for each in unchecked if status < 500 and looks_at(step, each.step)]:
                unchecked.remove(each)
        elif call.method not in ("PUT", "DELETE"):
            call.is_repeated = any(_repeats(each, call, told) for each in unchecked)
            if not 300 <= status < 500:
                unchecked.append(_Write(call, step))


def answers_to(calls: Sequence[Exchange]) -> str:
    return str([call.reply_body or (call.answer and call.answer.arrival.chunks) for call in calls])


def _repeats(first: _Write, second: ServiceExchange, told: str) -> bool:
    if (first.call.service, first.call.method) != (second.service, second.method):
        return False
    has_failed = first.step.get("status", 500) >= 500  # Only then would a model ask for it again.
    is_same = _are_alike(first.call.sent, second.sent, told, may_be_reworded=has_failed)
    return is_same and not _keys_of(first.call) & _keys_of(second)


def _keys_of(call: ServiceExchange) -> set[str]:
    keys = {value for name, value in call.headers.items() if _KEY_HEADER.search(name)}
    keys.update(text for path, text in strings(call.sent) if _KEY_FIELD.search(str(path[-1])))
    return keys - {""}


def _are_alike(one: Any, other: Any, told: str, *, may_be_reworded: bool) -> bool:
    """But for ids and times that the app made up, and perhaps a model's choice of words."""
    if one == other:
        return True
    if isinstance(one, dict | list) and isinstance(other, dict | list):
        first, second = dict(children(one)), dict(children(other))
        return first.keys() == second.keys() and all(
            _are_alike(first[key], second[key], told, may_be_reworded=may_be_reworded)
            for key in first
        )
    texts = str(one), str(other)
    if all(len(text.split()) >= _SHORTEST_SENTENCE and not has_digit(text) for text in texts):
        return may_be_reworded and likeness(*map(words_of, texts)) >= _REWORDED
    return all(is_the_present(t) or (looks_random(t) and t not in told) for t in texts)
