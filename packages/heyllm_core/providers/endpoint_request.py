"""Builds the request to the user's endpoint, by filling in `{{request.NAME}}` once."""

from typing import Any
from urllib.parse import quote

from heyllm_core.model.chat import Attachment, Message, Reply, Request, Settings
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime import http
from heyllm_core.suite import endpoints
from heyllm_core.suite.templates import PLACEHOLDER
from heyllm_core.text import encoding, jsontext
from heyllm_core.wire.openai_chat import content_of

_TIMEOUT_MS = 120_000


def call_for(settings: Settings, request: Request, key: str | None, served_at: str) -> http.Call:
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
