"""One call for the embeddings of several texts, to a server or to a function of the user's."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from heyllm_core.model.chat import Settings
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.values import JsonObject
from heyllm_core.providers import http_errors
from heyllm_core.providers.budget import Meter
from heyllm_core.runtime import http
from heyllm_core.runtime.child_settings import ChildSettings
from heyllm_core.text import jsontext
from heyllm_core.text.display import count, show
from heyllm_core.wire import embeddings
from heyllm_core.wire.shared import Payload

Post = Callable[[Callable[[str | None], Payload]], tuple[JsonObject, http.Answer]]


def ask(
    settings: Settings, texts: Sequence[str], child: ChildSettings, post: Post, meter: Meter
) -> list[list[float]]:
    if settings["kind"] == "python":
        from heyllm_core.providers import python

        returned, _ = python.call(settings, list(texts), child)
        meter.charge(embeddings.usage(returned))
        found = returned.get("embeddings") if isinstance(returned, dict) else returned
    else:
        found = _over_http(settings, post(partial(embeddings.build, settings, texts))[1], meter)
    if not isinstance(found, list) or len(found) != len(texts) or not all(map(_is_vector, found)):
        wanted = f"a list of numbers, not all zero, for each of {count(len(texts), 'text')}"
        raise ProviderError(f"an embedder must give {wanted}, but gave {show(found)}")
    return found


def _over_http(settings: Settings, answer: http.Answer, meter: Meter) -> list[Any]:
    try:
        body = jsontext.loads(answer.text, lenient=True)
    except ValueError:
        body = None
    if not 200 <= answer.status < 300 or http_errors.error_in(body):
        raise http_errors.classify(answer, body)
    meter.charge(embeddings.usage(body))
    try:
        return embeddings.vectors(settings, body)
    except (LookupError, TypeError, AttributeError) as error:
        held = show(answer.text, 200)
        raise ProviderError(f"the answer has no embeddings; check baseUrl: {held}") from error


def _is_vector(value: Any) -> bool:
    if not isinstance(value, list) or not all(type(each) in (int, float) for each in value):
        return False
    return all(abs(each) < 1e150 for each in value) and math.hypot(*value) > 0
