"""One call for the embeddings of several texts, to a server or to a function of the user's."""

import math
import re
from collections.abc import Sequence
from typing import Any

from heyllm_core import wire
from heyllm_core.exchange import http_errors
from heyllm_core.exchange.exchange import Exchange, usage_in
from heyllm_core.model.chat import Settings
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.providers import python
from heyllm_core.runtime.child_settings import ChildSettings
from heyllm_core.suite.overlay import merged
from heyllm_core.text.display import count, show

_TAKES_ONE_TEXT = re.compile(r"bedrock .*titan-embed|vertex .*gemini")


def batches_of(settings: Settings, texts: Sequence[str]) -> list[Sequence[str]]:
    is_single = _TAKES_ONE_TEXT.match(f"{settings['kind']} {settings.get('model')}")
    return [[text] for text in texts] if is_single else [texts]


def exchange_for(settings: Settings, texts: Sequence[str]) -> Exchange:
    if settings["kind"] == "python":
        return Exchange("POST", "", list(texts), settings)
    payload = wire.of_provider(wire.kind_for(settings)).build_embedding(settings, texts)
    body = merged(payload.body, settings.get("extraBody", {}))
    return Exchange("POST", payload.path, body, settings, headers=payload.headers)


def ask_a_function(child: ChildSettings, exchange: Exchange) -> None:
    exchange.reply_body, _ = python.call(exchange.provider, exchange.request, child)
    exchange.usages.append(usage_in(exchange.reply_body, has_output=False))


def vectors_in(exchange: Exchange, wanted: int) -> list[list[float]]:
    body = exchange.reply_body
    if exchange.answer is None:
        found = body.get("embeddings") if isinstance(body, dict) else body
    elif exchange.answer.status >= 300:
        raise http_errors.classify(exchange.answer, body)
    else:
        try:
            found = wire.of_provider(exchange.provider["kind"]).vectors(body)
        except (LookupError, TypeError, AttributeError) as error:
            held = show(exchange.answer.text, 200)
            raise ProviderError(f"the answer has no embeddings; check baseUrl: {held}") from error
    if not isinstance(found, list) or len(found) != wanted or not all(map(_is_vector, found)):
        right = f"a list of numbers, not all zero, for each of {count(wanted, 'text')}"
        raise ProviderError(f"an embedder must give {right}, but gave {show(found)}")
    return found


def _is_vector(value: Any) -> bool:
    if not isinstance(value, list) or not all(type(each) in (int, float) for each in value):
        return False
    return all(abs(each) < 1e150 for each in value) and math.hypot(*value) > 0
