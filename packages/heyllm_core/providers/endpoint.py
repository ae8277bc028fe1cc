"""The user's own chat endpoint as a model: fills in its request, and finds the reply."""

from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote

from heyllm_core.errors import CaseError, Failed
from heyllm_core.exchange.exchange import Exchange
from heyllm_core.matchers.match import as_list
from heyllm_core.matchers.paths import MISSING, lookup
from heyllm_core.model.chat import Attachment, Message, Reply, Request, Settings, ToolCall
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.usage import UNMETERED
from heyllm_core.model.values import JsonObject
from heyllm_core.providers.client import Client, read_stream, text_at
from heyllm_core.runtime import http
from heyllm_core.runtime.child_settings import ChildSettings
from heyllm_core.suite import endpoints
from heyllm_core.suite.templates import PLACEHOLDER
from heyllm_core.text import encoding, jsontext
from heyllm_core.text.bodies import is_in_frames, readable
from heyllm_core.text.display import excerpt, show
from heyllm_core.text.trees import map_strings
from heyllm_core.wire.openai_chat import content_of

_TIMEOUT_MS = 120_000
_ARGUMENT_KEYS = ("args", "arguments", "input", "parameters", "params", "tool_input")


def ask(exchange: Exchange, request: Request, child: ChildSettings, key: str | None) -> None:
    settings, session, usage = exchange.provider, request.session, None
    session.client = session.client or Client(settings.get("app"), child, _TIMEOUT_MS)
    try:
        answer = _send(session.client, _filled(settings, request, key))
        if settings.get("stream"):
            reply, reader = read_stream(settings["stream"], answer, settings)
            documents = [event.data for event in reader.events()] if _has_paths(settings) else []
            usage = reader.usage()
        else:
            documents = [jsontext.loads_or(answer.text, MISSING)]
            reply, usage = Reply(_text(settings, answer, documents[0])), UNMETERED
            reply.seconds = answer.seconds
        _add_what_paths_find(reply, settings, documents, needs_calls=session.needs_calls)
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


def _filled(settings: Settings, request: Request, key: str | None) -> JsonObject:
    """The request for a client, with each `{{request.NAME}}` filled in once."""
    values = _values(request)

    def in_text(text: str) -> str:
        return PLACEHOLDER.sub(lambda m: jsontext.as_text(values.get(m[1], m[0])), text)

    def in_data(text: str) -> Any:
        whole = PLACEHOLDER.fullmatch(text)
        return values.get(whole[1], text) if whole else in_text(text)

    url = PLACEHOLDER.sub(
        lambda m: quote(encoding.encode(in_text(m[0])), safe="").replace(".", "%2E"),
        settings["url"],
    )
    headers = {"authorization": f"Bearer {key}"} if key else {}
    for name, value in settings.get("headers", {}).items():
        headers[name.lower()] = in_text(jsontext.as_text(value))
    kept = {name: settings[name] for name in ("method", "timeoutMs", "stream") if name in settings}
    filled = {"method": "POST", **kept, "url": url, "headers": headers}
    if isinstance(written := endpoints.body_of(settings), str):
        filled["body"] = in_text(written)
    elif written is not None:
        filled["json"] = map_strings(written, in_data)
    return filled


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
        "session": request.session.client.id,
        "system": system,
        "files": [_file(part) for part in talk[last].parts if isinstance(part, Attachment)],
        "uiMessages": [
            _ui_message(turn, f"{request.session.client.id}-{n}") for n, turn in enumerate(talk)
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


def _send(client: Client, request: JsonObject) -> http.Answer:
    try:
        answer = client.send(request)
    except Failed as error:
        raise _failure(error.message, http.Answer(500, {}, "", 0)) from error
    except CaseError as error:
        failure = ProviderError(error.message, retry=isinstance(error, http.Unreachable))
        failure.is_a_timeout = error.is_a_timeout
        raise failure from error
    if answer.status < 300:
        return answer
    said = client.why_it_failed() or excerpt(readable(answer.text).strip(), 400) or "no body"
    raise _failure(f"HTTP {answer.status}: {said}", answer)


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
    if (found := text_at(settings["replyPath"], answer)) is None:
        body = show(readable(answer.text), 200)
        raise _failure(f"the response has nothing at {settings['replyPath']}: {body}", answer)
    return found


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
    calls = (call for each in at("toolCallsPath") if each for call in _calls(each))
    reply.calls = _with_results(calls)


def _with_results(calls: Iterable[ToolCall]) -> list[ToolCall]:
    """A stream may tell of a call and then of its result, under one id."""
    found: list[ToolCall] = []
    for call in calls:
        same = (
            c for c in found if call.id and (c.id, c.name, c.result) == (call.id, call.name, None)
        )
        if call.result is not None and (earlier := next(same, None)):
            earlier.result = call.result
        else:
            found.append(call)
    return found


def _calls(listed: Any) -> Iterator[ToolCall]:
    """Each is a name, `{name, args}`, or in the shape of a model's API."""
    for entry in as_list(listed):
        entry = entry if isinstance(entry, dict) else {"name": entry}
        named = entry["function"] if isinstance(entry.get("function"), dict) else entry
        args = next((named[key] for key in _ARGUMENT_KEYS if key in named), None)
        call = ToolCall.parse(entry.get("id"), named.get("name", named.get("toolName")), args)
        call.result = entry.get("result", entry.get("output"))
        yield call
