"""Reads a provider's error: what went wrong, whether to ask again, and when.

exhausted quota           never retried, whatever the hints say
x-should-retry            overrides the status
408, 409, 429, any 5xx    retried
402                       retried only if it carries a delay
"""

import math
import time
from typing import Any

from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.status import Finish
from heyllm_core.runtime.http import STALLED, Answer
from heyllm_core.text.display import excerpt
from heyllm_core.text.jsontext import as_text
from heyllm_core.wire.streams import BadStream, Cut

_PASSING_FAULTS = {
    **dict.fromkeys(("server_error", "api_error", "vector_store_timeout"), 500),
    **dict.fromkeys(("overloaded_error", "server_is_overloaded"), 503),
    **dict.fromkeys(("rate_limit_exceeded", "rate_limit_error", "throttlingException"), 429),
    **dict.fromkeys(("internalServerException", "modelStreamErrorException"), 500),
    **dict.fromkeys(("serviceUnavailableException", "modelTimeoutException"), 503),
}
_NO_QUOTA = (
    "insufficient_quota",
    "credit_balance_exhausted",
    "organization_usage_limit_exceeded",
    "_spend_limit_exceeded",
    "_spend_limit_reached",
)


def error_in(body: Any) -> dict[str, Any]:
    """The error object of a body, in any of the shapes that servers use; {} if it has none."""
    if isinstance(body, list) and len(body) == 1:
        body = body[0]
    if not isinstance(body, dict):
        return {}
    error = body.get("error") or (body if body.get("object") == "error" else {})
    return error if isinstance(error, dict) else {"message": as_text(error)}


def classify(answer: Answer, body: Any) -> ProviderError:
    error = error_in(body)
    said = as_text(error.get("message") or error or answer.text).strip()
    message = f"HTTP {answer.status}: {excerpt(said, 400) or 'no body'}"
    if isinstance(error.get("param"), str) and error["param"] not in message:
        message += f" (parameter: {excerpt(error['param'])})"
    status = answer.status
    if status == 200:  # gateways report a failure upstream in the body
        message = f"HTTP 200 holding an error: {excerpt(said, 400)}"
        status = _status_within(error)
    elif 300 <= status < 400 and "location" in answer.headers:
        message = f"HTTP {status}: redirected to {excerpt(answer.headers['location'], 400)}"
    if _quota_is_exhausted(error):
        return ProviderError(f"{message} (the quota is exhausted)", status=status)
    delay = _delay(answer.headers, error)
    retry = status in (408, 409, 429) or status >= 500 or (status == 402 and delay is not None)
    retry = {"true": True, "false": False}.get(answer.headers.get("x-should-retry", ""), retry)
    return ProviderError(message, status=status, retry=retry, delay=delay)


def of_a_stream(bad: BadStream, answer: Answer) -> ProviderError:
    error = ProviderError(str(bad), retry=isinstance(bad, Cut))
    error.is_a_timeout = answer.arrival.broken.startswith(STALLED)
    error.step = {
        "type": "model",
        "text": bad.heard,
        "finish": Finish.LENGTH,
        "latencyMs": round(answer.seconds * 1000),
    }
    return error


def _status_within(error: dict[str, Any]) -> int:
    """The status that an error inside an HTTP 200 stands for."""
    for word in (error.get("code"), error.get("type")):
        if isinstance(word, int):
            return word
        if str(word) in _PASSING_FAULTS:
            return _PASSING_FAULTS[str(word)]
    return 200


def _details(error: dict[str, Any]) -> list[dict[str, Any]]:
    details = error.get("details")
    return [d for d in (details if isinstance(details, list) else [details]) if isinstance(d, dict)]


def _quota_is_exhausted(error: dict[str, Any]) -> bool:
    codes = [error.get("type"), error.get("code"), *(d.get("error_code") for d in _details(error))]
    # Gemini words its per-minute and daily limits alike, so only the quota's id tells them apart.
    daily = any("PerDay" in as_text(detail.get("violations")) for detail in _details(error))
    return daily or any(str(code).endswith(_NO_QUOTA) for code in codes)


def _delay(headers: dict[str, str], error: dict[str, Any]) -> float | None:
    if (milliseconds := _number(headers.get("retry-after-ms"))) is not None:
        return milliseconds / 1000
    if hint := headers.get("retry-after"):
        if (seconds := _number(hint)) is not None:
            return seconds
        from email.utils import mktime_tz, parsedate_tz

        if date := parsedate_tz(hint):
            return max(0.0, mktime_tz(date) - time.time())
    for detail in _details(error):
        if str(detail.get("@type")).endswith("RetryInfo"):
            return _number(str(detail.get("retryDelay")).removesuffix("s"))
    return None


def _number(text: str | None) -> float | None:
    try:
        number = float(text or "")
    except ValueError:
        return None
    return number if math.isfinite(number) and number >= 0 else None
