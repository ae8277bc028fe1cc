"""Turns an exchange into a recording, and back. Secrets are masked here, for every store."""

import base64
import contextlib
from collections import defaultdict
from dataclasses import asdict, replace
from typing import Any

from heyllm_core import wire
from heyllm_core.exchange.exchange import Exchange
from heyllm_core.model.calls import OWN_REPLY, Recording
from heyllm_core.model.chat import Arrival, Chunk, Reply, ToolCall
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.status import Finish
from heyllm_core.model.usage import Usage
from heyllm_core.runtime.env_vars import EnvVars
from heyllm_core.runtime.http import Answer, charset_in, text_of
from heyllm_core.suite.templates import mentions, strings
from heyllm_core.text import encoding, jsontext, secrets
from heyllm_core.text.bodies import readable
from heyllm_core.text.pieces import data_of
from heyllm_core.wire import framing

_DAMAGE = (ValueError, KeyError, TypeError, AttributeError)


def recording_of(exchange: Exchange) -> Recording:
    """Of one that has its answer, or the reply of the user's own code."""
    answer, reply = exchange.answer, exchange.reply
    recording: Recording = {
        "method": exchange.method,
        "path": exchange.path,
        "request": exchange.request,
        "status": answer.status if answer else 200,
        "contentType": answer.arrival.content_type if answer else OWN_REPLY,
    }
    if answer is None:
        assert reply
        return {**recording, "json": asdict(replace(reply, tokens=exchange.usage.figures))}
    if reply:
        recording["said"] = _said_in(reply)
        recording["latencyMs"] = round(reply.seconds * 1000)
        if reply.first_text_seconds is not None:
            recording["firstTokenMs"] = round(reply.first_text_seconds * 1000)
    body = answer.arrival.body
    how = framing.of(answer.arrival, answer.text)
    if how == framing.FRAMES:  # Only by this type are its events played as frames again.
        recording["contentType"] = how
    with contextlib.suppress(ValueError):
        # Text is played as UTF-8, whatever its type says.
        if how == framing.FRAMES or text_of(body, None) == answer.text:
            if how:
                return {**recording, "events": framing.events_in(answer.arrival, how)}
            return {**recording, "json": jsontext.loads(body)}
    return {**recording, "base64": base64.b64encode(body).decode()}


def own_reply_in(recording: Recording) -> tuple[Reply, Usage]:
    stored = recording["json"]
    reply = Reply(**stored)
    reply.calls = [ToolCall(**call) for call in stored["calls"]]
    reply.hosted = [ToolCall(**call) for call in stored.get("hosted", ())]
    reply.finish = Finish(stored["finish"])
    return reply, Usage.of_call(reply.tokens, ["inputTokens"], ["outputTokens"])


def _said_in(reply: Reply) -> str:
    calls = (f"{call.name}({jsontext.as_text(call.args)})" for call in reply.calls)
    return " ".join(filter(None, [reply.reasoning, reply.text, *calls]))


def masked_recording(recording: Recording, *, refills: bool = True) -> Recording | None:
    """None if it could not be played as it was, without holding a secret.

    With `refills`, it will be played to its own request, which can give back what was overwritten.
    """
    if "base64" in recording and framing.FRAMES in recording["contentType"]:
        return None  # What its frames hold could not be read, and so cannot be masked.
    request = recording["request"]
    whole: Recording = secrets.mask(recording)

    def words_restored(masked: Any) -> Any:
        # A word that the model says without having been told it is no leak.
        return secrets.with_words_restored(masked, but_those_in=whole["request"])

    # Bytes, and a secret that is spread over the pieces of a stream, would escape masking.
    joined = _joined_texts(recording)
    if whole is recording and not joined:
        return recording
    if words_restored(secrets.mask([joined, request])[0]) != joined:
        return None
    if "json" in recording and escapes_masking(recording["json"], request):
        return None
    answer, plain = ({**each, "request": None} for each in (whole, recording))
    if secrets.refilled(answer, request if refills else None) != secrets.with_markers(plain):
        return None
    masked: Recording = words_restored(answer)
    return {**masked, "request": whole["request"]}


def escapes_masking(body: Any, request: Any) -> bool:
    """Whether a JSON answer holds a secret in pieces, or behind the escapes of JSON in a string."""
    pieces = _pieces_in([body])
    joined = [readable("".join(each)) for each in pieces]
    masked_pieces, masked_joined, _ = secrets.mask([pieces, joined, request])
    if masked_joined != joined and mentions(body, b'"logprob":', b'"logProbability":'):
        return True  # Its tokens and their bytes spell the secret out again.
    rejoined = [readable("".join(each)) for each in masked_pieces]
    return bool(secrets.comparable(rejoined) != secrets.comparable(masked_joined))


def _joined_texts(recording: Recording) -> list[str]:
    """All that can be read from a body that is no JSON value."""
    if "json" in recording:
        return []
    text = "".join(recording["events"]) if "events" in recording else answer_of(recording).text
    events = [each for each in data_of([text]) if isinstance(each, dict | list)]
    joined = [recording.get("said", ""), *map("".join, _pieces_in(events))]
    return [*joined, text] if "base64" in recording else joined


def _pieces_in(values: list[Any]) -> list[list[str]]:
    """Their strings, grouped by the key under which they stand."""
    pieces: dict[object, list[str]] = defaultdict(list)
    for path, text in strings(values):
        pieces[path[-1]].append(text)
    return list(pieces.values())


def unmasked_answer(stored: Recording, request: Any, env_vars: EnvVars) -> Recording:
    """For playing it to this request. May raise Unverified."""
    answer = secrets.restore({**stored, "request": None}, env_vars.get)
    played: Recording = secrets.refilled(answer, request)
    return played


def answer_of(recording: Recording) -> Answer:
    if "events" in recording:
        pieces = [framing.as_sent(event, recording["contentType"]) for event in recording["events"]]
    elif "json" in recording:
        pieces = [jsontext.dumps(recording["json"])]
    elif "text" in recording:
        pieces = [encoding.encode(recording["text"])]
    else:
        pieces = [base64.b64decode(recording["base64"])]
    seconds, content_type = recording.get("latencyMs", 0) / 1000, recording["contentType"]
    # Every piece comes with the first text, which keeps that time as it was.
    first = recording.get("firstTokenMs", 0) / 1000
    charset = charset_in(content_type) if "base64" in recording else None
    arrival = Arrival([Chunk(first, piece) for piece in pieces], content_type, charset)
    text = text_of(b"".join(pieces), charset)
    headers = {"content-type": content_type, **recording.get("headers", {})}
    return Answer(recording["status"], headers, text, seconds, arrival)


def unplayable(recording: Recording) -> str | None:
    """Why it holds no answer that we could read, if it does not."""
    try:
        _reply_in(recording)
    except ProviderError as error:
        # Any ending counts, since only the suite knows a server's own words for them.
        return None if "finishReasons" in error.message else error.message
    except _DAMAGE as error:
        return str(error)
    return None


def as_played(recording: Recording) -> Recording:
    """With the `said` of its body, since someone may have edited either."""
    with contextlib.suppress(ProviderError, *_DAMAGE):
        if reply := _reply_in(recording):
            return recording | {"said": _said_in(reply)}
    return recording


def _reply_in(recording: Recording) -> Reply | None:
    answer, kind = answer_of(recording), wire.kind_at(recording["path"])
    if not kind or "said" not in recording:
        return None
    provider = {"stream": "events" in recording}
    exchange = Exchange("POST", recording["path"], recording["request"], provider, kind)
    exchange.receive(answer)
    return exchange.reply
