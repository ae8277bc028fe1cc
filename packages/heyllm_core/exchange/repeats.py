"""Finds the writes that an app sent twice, so that they may have had their effect twice.

A write may be sent again if it was refused, if both bear one idempotency key, or if the app has
asked the service in between. PUT and DELETE may always be, as HTTP defines them.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from heyllm_core.exchange.exchange import Exchange
from heyllm_core.exchange.service_calls import ServiceExchange, route_of_step
from heyllm_core.model.steps import READS, ServiceStep
from heyllm_core.model.values import JsonObject
from heyllm_core.suite.templates import strings
from heyllm_core.text.clock import is_the_present
from heyllm_core.text.key_shapes import looks_random
from heyllm_core.text.trees import children
from heyllm_core.text.words import likeness, words_of

_KEY = r"(?i)idempoten|dedup|client.?(request.?)?token|client.?msg.?id"
_KEY_HEADER = re.compile(rf"{_KEY}|(repeatability|paypal)-request-id")
_KEY_FIELD = re.compile(rf"{_KEY}|request.?id")
_REWORDED = 0.5  # the likeness at which two sentences say the same


def is_a_write(step: ServiceStep, services: Mapping[str, JsonObject]) -> bool:
    is_a_query = any(re.match(r"query\b.*\{", name) for name in route_of_step(step).operation)
    is_read_only = services.get(step["service"], {}).get("readOnly")
    return step["method"] not in READS and not is_read_only and not is_a_query


def mark_repeats(calls: Sequence[Exchange], services: Mapping[str, JsonObject], told: str) -> None:
    """For the calls of one turn. `told` is what the app knew before, such as its case."""
    unchecked: list[ServiceExchange] = []  # writes that may have had their effect
    for number, call in enumerate(calls):
        if not isinstance(call, ServiceExchange):
            continue
        step = call.step()
        status = step.get("status", 500)
        if not is_a_write(step, services):
            unchecked = [
                each for each in unchecked if each.service != call.service or status >= 500
            ]
        elif call.method not in ("PUT", "DELETE"):
            same = [each for each in unchecked if route_of_step(each.step()) == route_of_step(step)]
            known = told + answers_to(calls[:number]) if same else ""
            call.is_repeated = any(_repeats(each, call, known) for each in same)
            unchecked += [] if 300 <= status < 500 else [call]


def answers_to(calls: Sequence[Exchange]) -> str:
    return str([call.reply_body or (call.answer and call.answer.arrival.chunks) for call in calls])


def _repeats(first: ServiceExchange, second: ServiceExchange, told: str) -> bool:
    return _are_alike(first.sent, second.sent, told) and not _keys_of(first) & _keys_of(second)


def _keys_of(call: ServiceExchange) -> set[str]:
    keys = {value for name, value in call.headers.items() if _KEY_HEADER.search(name)}
    keys.update(text for path, text in strings(call.sent) if _KEY_FIELD.search(str(path[-1])))
    return keys - {""}


def _are_alike(one: Any, other: Any, told: str) -> bool:
    """But for ids and times that the app made up, and a model's choice of words."""
    if one == other:
        return True
    if isinstance(one, dict | list) and isinstance(other, dict | list):
        first, second = dict(children(one)), dict(children(other))
        is_same_shape = first.keys() == second.keys()
        return is_same_shape and all(_are_alike(first[k], second[k], told) for k in first)
    texts = str(one), str(other)
    if all(" " in text and not re.search(r"\d", text) for text in texts):
        return likeness(*map(words_of, texts)) >= _REWORDED
    return all(is_the_present(t) or (looks_random(t) and t not in told) for t in texts)
