"""The user's own chat endpoint as a model."""

import uuid
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote

from heyllm_core import wire
from heyllm_core.errors import CaseError, Failed
from heyllm_core.exchange import http_errors
from heyllm_core.exchange.exchange import Exchange
from heyllm_core.hosts.services import App
from heyllm_core.matchers.match import as_list
from heyllm_core.matchers.paths import MISSING, lookup
from heyllm_core.model.chat import Attachment, Message, Reply, Request, Settings, ToolCall
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.usage import UNMETERED, Usage
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime import http
from heyllm_core.runtime.child_settings import ChildSettings
from heyllm_core.suite import endpoints
from heyllm_core.suite.templates import PLACEHOLDER
from heyllm_core.text import encoding, jsontext
from heyllm_core.text.bodies import is_in_frames, readable
from heyllm_core.text.display import excerpt, show
from heyllm_core.wire import streams
from heyllm_core.wire.openai_chat import content_of

_TIMEOUT_MS = 120_000
_ARGUMENT_KEYS = ("args", "arguments", "input", "parameters", "params", "tool_input")


def ask(exchange: Exchange, request: Request, child: ChildSettings, key: str | None) -> None:
    settings = exchange.provider
    if not request.session.id:
        request.session.id, request.session.cookies = str(uuid.uuid4()), http.cookie_jar()
    usage = None
    try:
        answer = _send(settings, _call_for(settings, request, key, child.served_at), child)
        if settings.get("stream"):
            reply, usage, joined = read_stream(settings["stream"], answer, settings)
            documents = (
                [event.data for event in joined.reader.events()] if _has_paths(settings) else []
            )
        else:
            documents = [jsontext.loads_or(answer.text, MISSING)]
            reply, usage = Reply(_text(settings, answer, documents[0])), UNMETERED
            reply.seconds = answer.seconds
        _add_what_paths_find(reply, settings, documents, needs_calls=request.session.needs_calls)
    except ProviderError as error:
        error.retry &= "retries" in settings
        usage = usage or (UNMETERED if error.step else None)
        raise
    finally:
        if usage:
            exchange.usages.append(usage)
    for call in reply.calls:
        call.acted = True
    reply.acted = True
    exchange.reply = reply


def _call_for(settings: Settings, request: Request, key: str | None, served_at: str) -> http.Call:
    """Fills in each `{{request.NAME}}`, once."""
    values = _values(request)

    def in_text(text: str) -> str:
        return PLACEHOLDER.sub(lambda m: jsontext.as_text(values.get(m[1], m[0])), text)

    def in_data(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: in_data(item) for name, item in value.items()}
        if isinstance(value, list):
            return [in_data(item) for item in value]
        if not isinstance(value, str):
            return value
        whole = PLACEHOLDER.fullmatch(value)
        return values.get(whole[1], value) if whole else in_text(value)

    url = PLACEHOLDER.sub(
        lambda m: quote(encoding.encode(in_text(m[0])), safe="").replace(".", "%2E"),
        settings["url"],
    )
    headers = {"authorization": f"Bearer {key}"} if key else {}
    written, body = endpoints.body_of(settings), None
    if isinstance(written, str):
        headers["content-type"], body = (
            "text/plain;charset=UTF-8",
            encoding.encode(in_text(written)),
        )
    elif written is not None:
        headers["content-type"], body = "application/json", jsontext.dumps(in_data(written))
    for name, value in settings.get("headers", {}).items():
        headers[name.lower()] = in_text(jsontext.as_text(value))
    base = served_at or http.APP_URL
    return http.Call(
        settings.get("method", "POST").upper(),
        f"{base}/{url.removeprefix('/')}" if endpoints.has_own_server(settings) else url,
        headers,
        body,
        settings.get("timeoutMs", _TIMEOUT_MS) / 1000,
        follow_redirects=True,
        cookies=request.session.cookies,
        is_stream=bool(settings.get("stream")),
    )


def _values(request: Request) -> JsonObject:
    system, turns = request.split_system()
    talk = [
        Message("assistant", turn.text) if isinstance(turn, Reply) else turn
        for turn in turns
        if isinstance(turn, Message | Reply)
    ]
    last = max((n for n, turn in enumerate(talk) if turn.role == "user"), default=len(talk) - 1)
    messages = [{"role": turn.role, "content": content_of(turn)} for turn in talk]
    values = {
        "message": talk[last].content,
        "history": messages[:last],
        "messages": messages,
        "session": request.session.id,
        "system": system,
        "files": [_file(part) for part in talk[last].parts if isinstance(part, Attachment)],
        "uiMessages": [
            _ui_message(turn, f"{request.session.id}-{n}") for n, turn in enumerate(talk)
        ],
    }
    data = {f"request.{endpoints.DATA}{name}": each for name, each in (request.data or {}).items()}
    return {f"request.{name}": values[name] for name in endpoints.NAMES} | data


def _file(part: Attachment) -> JsonObject:
    return {"filename": part.name, "mediaType": part.media_type, "url": part.url}


def _ui_message(turn: Message, name: str) -> JsonObject:
    parts = [
        {"type": "text", "text": part} if isinstance(part, str) else {"type": "file", **_file(part)}
        for part in turn.parts or [turn.content]
    ]
    return {"id": name, "role": turn.role, "parts": parts}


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


def read_stream(
    how: str | JsonObject, answer: http.Answer, settings: Settings
) -> tuple[Reply, Usage, streams.Joined]:
    """An error event is to a stream what a 5xx is to a whole reply."""
    try:
        joined = streams.join(wire.reader_of(how, answer.arrival))
        return joined.reply(settings), joined.reader.usage(), joined
    except streams.BadStream as bad:
        error = http_errors.of_a_stream(bad, answer)
        error.is_a_failure = isinstance(bad, streams.ErrorEvent)
        error.retry |= error.is_a_failure
        raise error from bad


def _failure(message: str, answer: http.Answer) -> ProviderError:
    error = ProviderError(message, retry=answer.status >= 500 or answer.status == 429)
    error.is_a_failure = True
    error.step = answer.step()
    return error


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
