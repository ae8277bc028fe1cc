"""Just enough HTTP/1.1, on asyncio, that hundreds of slow replies at once cost next to nothing."""

import asyncio
import contextlib
import re
from collections.abc import Callable
from typing import IO, Any, NamedTuple

from heyllm_core import wire
from heyllm_core.errors import Refusal, Unverified
from heyllm_core.text import jsontext
from heyllm_core.wire.streamed.writing import is_wanted
from heyllm_mock import replies, requests, streams
from heyllm_mock.responder import Responder
from heyllm_mock.streams import Stream

HOST = "127.0.0.1"


class _Response(NamedTuple):
    status: int
    body: Any
    headers: dict[str, Any] | None = None


def _error(status: int, message: str, headers: dict[str, Any] | None = None) -> _Response:
    return _Response(status, {"error": {"type": "mock_error", "message": message}}, headers)


class Server:
    def __init__(self, responder: Responder, log: IO[bytes] | None) -> None:
        self._responder = responder
        self._log = log
        self._calls = self._at_once = self._most_at_once = 0

    async def serve(self, port: int, ready: Callable[[str], None]) -> None:
        try:
            server = await asyncio.start_server(self._connection, HOST, port, backlog=4096)
        except OSError as error:
            raise Refusal(f"cannot listen on port {port}; is it in use? Try --port 0") from error
        ready(f"http://{HOST}:{server.sockets[0].getsockname()[1]}")
        await server.serve_forever()

    async def _connection(self, reader: asyncio.StreamReader, out: asyncio.StreamWriter) -> None:
        broken = (OSError, EOFError, ValueError, asyncio.LimitOverrunError)
        with contextlib.closing(out), contextlib.suppress(*broken):
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1")
                method, target, _ = head.split(" ", 2)
                length = re.search(r"(?im)^content-length: *(\d+)", head)
                body = await reader.readexactly(int(length[1]) if length else 0)
                response = await self._respond(method, target.partition("?")[0], body)
                if response is None:
                    return
                if not isinstance(response.body, Stream):
                    out.write(_encode(response))
                elif not await _send_events(response, reader, out):
                    return
                await out.drain()
                if re.search(r"(?im)^connection: *close", head):
                    return

    async def _respond(self, method: str, path: str, body: bytes) -> _Response | None:
        self._responder.refresh()
        if (method, path) == ("POST", "/_mock/mode"):
            self._responder.mode = body.decode().strip()
        if path in ("/_mock/mode", "/_mock/stats"):
            stats = {"calls": self._calls, "mostAtOnce": self._most_at_once}
            return _Response(200, {"mode": self._responder.mode, **stats})
        spoken = wire.at_path(path)
        if method != "POST" or spoken is None:
            return _error(404, f"the mock serves no {method} {path}")
        try:
            request = jsontext.loads(body)
            facts = requests.facts_of(spoken, path, request)
            answer = self._responder.answer(facts)
        except (ValueError, LookupError, TypeError, AttributeError, Unverified) as error:
            return _error(400, f"the mock cannot read this {spoken.NAME} request: {error!r}")
        self._calls += 1
        number = self._calls
        if self._log:
            self._log.write(jsontext.dumps({"format": spoken.NAME, **facts}) + b"\n")
            self._log.flush()
        await self._wait(answer.get("latencyMs", 0) / 1000)
        is_stream = is_wanted(path, request)
        # A whole reply has no place to break at, so all of it is lost.
        if answer.get("disconnect") or (not is_stream and "cutAfter" in answer):
            return None
        if not is_stream and "stallAfter" in answer:
            await asyncio.Event().wait()
        is_error = not is_stream if "errorAfter" in answer else "error" in answer
        if is_error or answer.get("status", 200) != 200:
            message = answer.get("error", "a scripted error")
            return _error(answer.get("status", 500), message, answer.get("headers"))
        whole = spoken.write_reply(replies.reply_of(answer, facts, number))
        content = streams.stream_of(spoken, whole, request, answer) if is_stream else whole
        return _Response(200, content, answer.get("headers"))

    async def _wait(self, seconds: float) -> None:
        self._at_once += 1
        self._most_at_once = max(self._most_at_once, self._at_once)
        if seconds:
            await asyncio.sleep(seconds)
        self._at_once -= 1


async def _send_events(
    response: _Response, reader: asyncio.StreamReader, out: asyncio.StreamWriter
) -> bool:
    """False if the connection is to be closed."""
    stream: Stream = response.body
    out.write(
        _head(response, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
    )
    for number, event in enumerate(stream.events):
        if number and stream.pause:
            await asyncio.sleep(stream.pause)
        out.write(b"%x\r\n%b\r\n" % (len(event), event))
        await out.drain()
    if stream.then == "stall":
        await reader.read()  # until the client gives up
    elif stream.then == "end":
        out.write(b"0\r\n\r\n")
    return stream.then == "end"


def _encode(response: _Response) -> bytes:
    body = jsontext.dumps(response.body)
    return _head(response, {"content-type": "application/json", "content-length": len(body)}) + body


def _head(response: _Response, headers: dict[str, Any]) -> bytes:
    lines = [
        re.sub(r"[\r\n]", " ", f"{name}: {jsontext.as_text(value)}")
        for name, value in (headers | (response.headers or {})).items()
    ]
    return "\r\n".join([f"HTTP/1.1 {response.status} Mock", *lines, "", ""]).encode()
