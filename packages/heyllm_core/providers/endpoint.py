"""The user's own chat endpoint as a model."""

import contextlib
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

from heyllm_core.errors import CaseError, Failed
from heyllm_core.hosts.apps import App
from heyllm_core.matchers.match import as_list
from heyllm_core.matchers.paths import MISSING, lookup
from heyllm_core.model.chat import Reply, Request, Settings, ToolCall
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.usage import UNMETERED
from heyllm_core.providers import streams
from heyllm_core.providers.budget import Meter
from heyllm_core.providers.endpoint_request import call_for
from heyllm_core.runtime import http
from heyllm_core.runtime.child_settings import ChildSettings
from heyllm_core.text import jsontext
from heyllm_core.text.bodies import is_in_frames, readable
from heyllm_core.text.display import excerpt, show

_ARGUMENT_KEYS = ("args", "arguments", "input", "parameters", "params", "tool_input")


def ask(
    settings: Settings, request: Request, child: ChildSettings, key: str | None, meter: Meter
) -> Reply:
    if not request.session.id:
        request.session.id, request.session.cookies = str(uuid.uuid4()), http.cookie_jar()
    usage = None
    try:
        answer = _send(settings, call_for(settings, request, key, child.served_at), child)
        if settings.get("stream"):
            reply, usage, joined = streams.from_app(settings["stream"], answer, settings)
            documents = (
                [event.data for event in joined.reader.events()] if _has_paths(settings) else []
            )
        else:
            documents = [_parsed(answer.text)]
            reply, usage = Reply(_text(settings, answer, documents[0])), UNMETERED
            reply.seconds = answer.seconds
        _add_what_paths_find(reply, settings, documents, needs_calls=request.session.needs_calls)
    except ProviderError as error:
        error.retry &= "retries" in settings
        usage = usage or (UNMETERED if error.step else None)
        raise
    finally:
        if usage:
            meter.charge(usage)
    for call in reply.calls:
        call.acted = True
    reply.acted = True
    return reply


def _send(settings: Settings, call: http.Call, child: ChildSettings) -> http.Answer:
    app = call.app = App(settings["app"], child) if "app" in settings else None
    try:
        answer = http.send(call)
    except Failed as error:
        raise _failure(error.message, http.Answer(500, {}, "", 0)) from error
    except CaseError as error:
        raise ProviderError(error.message, retry=isinstance(error, http.Unreachable)) from error
    if answer.status < 300:
        return answer
    if app:
        app.show_output()
    said = (app and app.raised) or excerpt(readable(answer.text).strip(), 400) or "no body"
    raise _failure(f"HTTP {answer.status}: {said}", answer)


def _failure(message: str, answer: http.Answer) -> ProviderError:
    error = ProviderError(message, retry=answer.status >= 500 or answer.status == 429)
    error.is_a_failure = True
    latency = round(answer.seconds * 1000)
    error.step = {
        "type": "http",
        "status": answer.status,
        "text": answer.text,
        "latencyMs": latency,
    }
    return error


def _parsed(text: str) -> Any:
    with contextlib.suppress(ValueError):
        return jsontext.loads(text)
    return MISSING


def _text(settings: Settings, answer: http.Answer, parsed: Any) -> str:
    if parsed is MISSING and is_in_frames(answer.text, answer.arrival.content_type):
        raise ProviderError("the answer is a stream; say how to read it, with `stream`")
    if "replyPath" not in settings:
        return parsed if isinstance(parsed, str) else readable(answer.text)
    found = lookup(parsed, settings["replyPath"])
    if found is MISSING or found is None:
        body = show(readable(answer.text), 200)
        raise _failure(f"the response has nothing at {settings['replyPath']}: {body}", answer)
    return jsontext.as_text(found)


def _has_paths(settings: Settings) -> bool:
    return "contextPath" in settings or "toolCallsPath" in settings


def _add_what_paths_find(
    reply: Reply, settings: Settings, documents: list[Any], *, needs_calls: bool
) -> None:
    """`documents` are the whole reply, or the data of each event."""

    def at(key: str) -> list[Any]:
        found = (lookup(each, settings[key]) for each in documents if key in settings)
        return [value for value in found if value is not MISSING]

    if contexts := [each for each in at("contextPath") if each is not None]:
        reply.context = [item for each in contexts for item in as_list(each)]
    if "toolCallsPath" not in settings:
        return
    if needs_calls and not at("toolCallsPath"):
        raise ProviderError(
            f"the response has nothing at {settings['toolCallsPath']}, so its tool calls are "
            "unknown; check toolCallsPath, or have the app send an empty list"
        )
    reply.calls = _joined(call for each in at("toolCallsPath") if each for call in _calls(each))


def _joined(calls: Iterable[ToolCall]) -> list[ToolCall]:
    """A stream may tell of a call and then of its result, under one id."""
    joined: list[ToolCall] = []
    for call in calls:
        same = (
            c for c in joined if call.id and (c.id, c.name, c.result) == (call.id, call.name, None)
        )
        if call.result is not None and (earlier := next(same, None)):
            earlier.result = call.result
        else:
            joined.append(call)
    return joined


def _calls(listed: Any) -> Iterator[ToolCall]:
    """Each is a name, `{name, args}`, or in the shape of a model's API."""
    for entry in as_list(listed):
        entry = entry if isinstance(entry, dict) else {"name": entry}
        named = entry["function"] if isinstance(entry.get("function"), dict) else entry
        args = next((named[key] for key in _ARGUMENT_KEYS if key in named), None)
        call = ToolCall.parse(entry.get("id"), named.get("name", named.get("toolName")), args)
        call.result = entry.get("result", entry.get("output"))
        yield call
