"""Reads a provider's HTTP answer as a reply."""

from dataclasses import replace
from typing import Any, NamedTuple

from heyllm_core import wire
from heyllm_core.model.chat import Reply, Settings
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.status import Finish
from heyllm_core.model.usage import UNMETERED
from heyllm_core.model.values import JsonObject
from heyllm_core.providers import http_errors
from heyllm_core.providers.budget import Meter
from heyllm_core.runtime.http import Answer
from heyllm_core.text import jsontext
from heyllm_core.text.display import show
from heyllm_core.wire import hosted


class Read(NamedTuple):
    reply: Reply
    body: Any  # for a stream, that which a whole reply would have had
    last_text_seconds: float | None = None  # if it was streamed
    piece_lengths: tuple[int, ...] = ()  # of its text, if it was streamed


def read(settings: Settings, sent: JsonObject, answer: Answer, meter: Meter) -> Read:
    """`kind` and `stream` in `settings` say what to expect. May raise ProviderError."""
    spoken = wire.of_provider(settings["kind"])
    try:
        body = jsontext.loads(answer.text, lenient=True)
    except ValueError:
        body = None
    joined = None
    if settings.get("stream") and answer.status == 200 and not http_errors.error_in(body):
        from heyllm_core.providers import streams

        joined, body = streams.from_model(settings["kind"], answer, meter)
    if answer.status == 400 and http_errors.error_in(body).get("code") == "content_filter":
        meter.charge(UNMETERED)  # Azure's way of refusing a prompt
        refusal = Reply("", (), Finish.REFUSED, "content_filter", raw={}, seconds=answer.seconds)
        return Read(refusal, None)
    if not 200 <= answer.status < 300 or http_errors.error_in(body):
        raise http_errors.classify(answer, body)
    usage = spoken.usage(body) if isinstance(body, dict) else UNMETERED
    try:
        reply = hosted.whole_reply(spoken, body, settings)
        # Gateways write zeros when the model behind them gave no figures.
        if not usage.input_tokens or ((reply.text or reply.calls) and not usage.output_tokens):
            usage = replace(usage, unmetered=1)
    except (LookupError, TypeError, AttributeError) as error:
        raise ProviderError(
            f"HTTP {answer.status}, but not a reply in the {settings['kind']} format; "
            f"check baseUrl and kind. It holds {show(answer.text, 200)}"
        ) from error
    finally:
        meter.charge(usage)
    if isinstance(sent, dict) and "web_search_options" in sent and not reply.hosted:
        reply.unread = [*reply.unread, "whether it searched the web"]  # Only citations show that.
    if reply.finish is Finish.STOP and not reply.paused and spoken.is_at_cap(sent, body):
        # Some servers call a reply complete although they cut it off.
        reply.finish, reply.reason = Finish.LENGTH, "it used all of its tokens"
    reply.seconds = answer.seconds
    if not joined:
        return Read(reply, body)
    last_text_seconds = joined.pieces[-1][0] if joined.pieces else None
    lengths = tuple(len(piece) for _, piece in joined.pieces)
    return Read(joined.timed(reply, settings), body, last_text_seconds, lengths)
