"""Calls an ASGI or WSGI app as a server would. Loaded by python_host.py; standard library only.

Bodies travel as Latin-1 text, which maps each byte to one character.
"""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import io
import os
import sys
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

_MAX_BODY = 64 * 1024 * 1024


def wrap(app: Any, wait_for: Callable[[Any], Any], describe: Callable[[Any], Any]) -> Any:
    parameters = inspect.signature(app).parameters.values()
    if all(p.default is not p.empty for p in parameters):  # a factory, such as create_app
        return wrap(app(), wait_for, describe)
    is_async = any(map(inspect.iscoroutinefunction, (app, type(app).__call__)))
    if is_async or sum(p.default is p.empty for p in parameters) == 3:
        return _Asgi(app, wait_for, describe)
    return _Wsgi(app, describe)


class _Response:
    def __init__(self) -> None:
        self.status: int | None = None
        self.headers: list[Any] = []
        self._chunks: list[tuple[float, str]] = []  # each with the time at which the app sent it
        self._size = 0
        self._started = time.monotonic()

    def write(self, chunk: bytes) -> None:
        self._chunks.append((time.monotonic() - self._started, str(chunk, "latin-1")))
        self._size += len(chunk)
        if self._size > _MAX_BODY:
            raise OverflowError("the response is larger than 64 MiB")

    def record(self, raised: Any) -> dict[str, Any]:
        if self.status is None and not raised:
            raise RuntimeError("the app returned without a response")
        return {
            "status": self.status or 500,
            "headers": self.headers,
            "chunks": self._chunks,
            "raised": raised,
        }


class _Wsgi:
    def __init__(self, app: Any, describe: Callable[[Any], Any]) -> None:
        self._app = app
        self._describe = describe

    def __call__(self, request: Any) -> dict[str, Any]:
        response = _Response()

        def start(status: str, headers: Any, _: Any = None) -> Any:
            response.status, response.headers = int(status.split()[0]), list(headers)
            return response.write

        try:
            chunks = self._app(_environ(request), start)
            try:
                for chunk in chunks:
                    response.write(chunk)
            finally:
                getattr(chunks, "close", lambda: None)()
        except Exception as error:
            return response.record(self._describe(error))
        return response.record(None)


def _environ(request: Any) -> dict[str, Any]:
    environ = {
        "REQUEST_METHOD": request["method"],
        "SCRIPT_NAME": "",
        "PATH_INFO": unquote(request["path"], "latin-1"),
        "QUERY_STRING": request["query"],
        "SERVER_NAME": "localhost",
        "SERVER_PORT": "80",
        "SERVER_PROTOCOL": "HTTP/1.1",
        "REMOTE_ADDR": "127.0.0.1",
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": request["scheme"],
        "wsgi.input": io.BytesIO(request["body"].encode("latin-1")),
        "wsgi.errors": sys.stderr,
        "wsgi.multithread": True,
        "wsgi.multiprocess": False,
        "wsgi.run_once": False,
    }
    for name, value in request["headers"]:
        key = name.upper().replace("-", "_")
        environ[key if key in ("CONTENT_TYPE", "CONTENT_LENGTH") else f"HTTP_{key}"] = value
    return environ


class _Asgi:
    def __init__(self, app: Any, wait_for: Callable[[Any], Any], describe: Callable[[Any], Any]):
        self._app = app
        self._wait_for = wait_for
        self._describe = describe
        self._state: dict[str, Any] = {}
        wait_for(self._start())

    def __call__(self, request: Any) -> Any:
        return self._wait_for(self._exchange(request))

    def close(self) -> None:
        reply = self._wait_for(self._announce("lifespan.shutdown"))
        if reply["type"] == "lifespan.shutdown.failed":
            print(f"lifespan shutdown failed: {reply.get('message', '')}", flush=True)
            os._exit(1)

    async def _start(self) -> None:
        self._events: asyncio.Queue[Any] = asyncio.Queue()
        self._replies: asyncio.Queue[Any] = asyncio.Queue()
        self._lifespan = asyncio.ensure_future(self._live())
        reply = await self._announce("lifespan.startup")
        if reply["type"] == "lifespan.startup.failed":
            cause = reply.get("message", "").strip().rpartition("\n")[2]
            raise RuntimeError(f"its lifespan startup failed: {cause}")

    async def _live(self) -> None:
        scope = {"type": "lifespan", "asgi": {"version": "3.0"}, "state": self._state}
        with contextlib.suppress(BaseException):  # in ASGI, raising means "no lifespan here"
            await self._app(scope, self._events.get, self._replies.put)
        await self._replies.put({"type": "unsupported"})

    async def _announce(self, event: str) -> Any:
        if self._lifespan.done():
            return {"type": "unsupported"}
        await self._events.put({"type": event})
        return await self._replies.get()

    async def _exchange(self, request: Any) -> dict[str, Any]:
        response, complete = _Response(), asyncio.Event()
        unread = [{"type": "http.request", "body": request["body"].encode("latin-1")}]

        async def receive() -> Any:
            if unread:
                return unread.pop()
            await complete.wait()
            return {"type": "http.disconnect"}

        async def send(event: Any) -> None:
            if event["type"] == "http.response.start":
                response.status = event["status"]
                response.headers = [
                    [p.decode("latin-1") for p in h] for h in event.get("headers", ())
                ]
            elif event["type"] == "http.response.body":
                response.write(event.get("body", b""))
                if not event.get("more_body"):
                    complete.set()

        try:
            handling = asyncio.ensure_future(self._guarded(self._scope(request), receive, send))
            finished = asyncio.ensure_future(complete.wait())
            await asyncio.wait([handling, finished], return_when=asyncio.FIRST_COMPLETED)
            # A client has its response now. Background work gets a moment to go wrong in.
            await asyncio.wait([handling], timeout=min(1, request["timeout"] / 2))
            finished.cancel()
            if handling.done():
                handling.result()
            if not complete.is_set():
                raise RuntimeError("the app returned without finishing its response")
        except Exception as error:
            return response.record(self._describe(error))
        return response.record(None)

    async def _guarded(self, *arguments: Any) -> None:
        try:
            await self._app(*arguments)
        except SystemExit as error:  # it would stop the loop
            raise RuntimeError(f"the app called exit({error.code!r})") from error

    def _scope(self, request: Any) -> dict[str, Any]:
        return {
            "type": "http",
            "asgi": {"version": "3.0"},
            "http_version": "1.1",
            "method": request["method"],
            "scheme": request["scheme"],
            "path": unquote(request["path"]),
            "raw_path": request["path"].encode(),
            "query_string": request["query"].encode(),
            "root_path": "",
            "headers": [
                (k.lower().encode("latin-1"), v.encode("latin-1")) for k, v in request["headers"]
            ],
            "client": ("127.0.0.1", 1),
            "server": ("localhost", 80),
            "state": dict(self._state),
        }
