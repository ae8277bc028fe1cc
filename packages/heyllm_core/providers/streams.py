"""Says whose fault a bad stream is: a provider's, or that of the user's app."""

from heyllm_core.model.chat import Reply, Settings
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.status import Finish
from heyllm_core.model.usage import UNMETERED, Usage
from heyllm_core.model.values import JsonObject
from heyllm_core.providers import http_errors
from heyllm_core.providers.budget import Meter
from heyllm_core.runtime.http import Answer
from heyllm_core.wire import streamed
from heyllm_core.wire.streamed import Joined
from heyllm_core.wire.streamed.reader import BadStream, Cut, ErrorEvent, ModelReader


def from_model(kind: str, answer: Answer, meter: Meter) -> tuple[Joined, JsonObject]:
    """With the body that a whole reply would have had."""
    try:
        joined = streamed.join(kind, answer.arrival)
    except BadStream as bad:
        meter.charge(UNMETERED)
        error = _error_of(bad, answer)
        if isinstance(bad, ErrorEvent):
            within = http_errors.classify(answer, {"error": bad.error})
            error.status, error.retry, error.delay = within.status, within.retry, within.delay
        raise error from bad
    assert isinstance(joined.reader, ModelReader)
    return joined, joined.reader.body()


def from_app(
    how: str | JsonObject, answer: Answer, settings: Settings
) -> tuple[Reply, Usage, Joined]:
    """An error event is to a stream what a 5xx is to a whole reply."""
    try:
        joined = streamed.join(how, answer.arrival)
        return joined.reply(settings), joined.reader.usage(), joined
    except BadStream as bad:
        error = _error_of(bad, answer)
        error.is_a_failure = isinstance(bad, ErrorEvent)
        error.retry |= error.is_a_failure
        raise error from bad


def _error_of(bad: BadStream, answer: Answer) -> ProviderError:
    error = ProviderError(str(bad), retry=isinstance(bad, Cut))
    error.step = {
        "type": "model",
        "text": bad.heard,
        "finish": Finish.LENGTH,
        "latencyMs": round(answer.seconds * 1000),
    }
    return error
