"""Hosts a Python reducer, app, function or file of checks; host.py describes the protocol.

Usage: ROLE TARGET ROOT DESCRIPTOR. This file and those that it loads run under the user's
interpreter, which may be older than ours and may lack heyllm, so they use the standard library
alone.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import importlib
import importlib.util
import inspect
import json
import os
import queue
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

Handler = Callable[[Any], Any]

_HERE = Path(__file__).parent
_REQUEST_FIELDS = {"system", "messages", "tools", "params"}
_SHUTDOWN_SECONDS = 10
_looping = threading.Event()  # the main thread has been given over to the event loop


@functools.cache
def _main_loop() -> Any:
    import asyncio

    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    return loop


def wait_for(value: Any) -> Any:
    """A value, awaited if need be. As in a server, the loop is that of the importing thread."""
    if not inspect.isawaitable(value):
        return value
    import asyncio

    async def outcome() -> tuple[Any, BaseException | None]:
        try:
            return await value, None
        except BaseException as error:  # SystemExit would stop the loop
            return None, error

    if threading.current_thread() is threading.main_thread():
        result, error = _main_loop().run_until_complete(outcome())
    elif _looping.is_set():
        result, error = asyncio.run_coroutine_threadsafe(outcome(), _main_loop()).result()
    else:
        result, error = asyncio.run(outcome())
    if error:
        raise error
    return result


def describe(error: BaseException) -> dict[str, str]:
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename).parent != _HERE and "importlib" not in frame.filename
    ]
    trace = "".join(traceback.format_list(frames[-4:])).rstrip()
    return {"error": f"{type(error).__name__}: {error}", "trace": trace}


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, (set, frozenset)):
        return sorted(value, key=repr)
    if isinstance(value, enum.Enum):
        return value.value
    for method in ("model_dump", "isoformat", "tolist"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise TypeError(f"the result holds a {type(value).__name__}, which is not JSON")


def _import_file(path: Path, name: str | None = None) -> Any:
    spec = importlib.util.spec_from_file_location(name or path.stem, path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(spec.name, module)
    spec.loader.exec_module(module)
    return module


def _attribute(module: Any, name: str) -> Any:
    found = functools.reduce(getattr, name.split("."), module)
    if not callable(found):
        raise TypeError(f"'{name}' is a {type(found).__name__}, which cannot be called")
    return found


def _imported(target: str) -> Any:
    module, _, name = target.partition(":")
    return _attribute(importlib.import_module(module), name)


def _module_at(file: str) -> Any:
    path = top = Path(file).resolve(strict=True)
    while (top.parent / "__init__.py").exists():
        top = top.parent
    sys.path.insert(0, str(top.parent))
    # By its dotted name if it is in a package, so that its relative imports work.
    dotted = ".".join(path.with_suffix("").relative_to(top.parent).parts)
    return _import_file(path) if top == path else importlib.import_module(dotted)


def _checks(file: str) -> Handler:
    module = _module_at(file)

    @functools.cache
    def find(name: str) -> tuple[Any, int]:
        function = _attribute(module, name)
        try:
            inspect.signature(function).bind(None, None)
        except TypeError:
            return function, 1  # It has no use for the context.
        return function, 2

    def check(message: Any) -> Any:
        function, arity = find(message["name"])
        if "arguments" not in message:
            return None
        try:
            return {"returned": wait_for(function(*message["arguments"][:arity]))}
        except BaseException as error:
            is_from_pytest = type(error).__name__ == "Failed" and hasattr(error, "pytrace")
            if not isinstance(error, AssertionError) and not is_from_pytest:
                raise
            return {"assertion": str(error) or traceback.extract_tb(error.__traceback__)[-1].line}

    return check


def _reducer(target: str) -> Handler:
    file, _, name = target.rpartition(":")
    reduce = _attribute(_module_at(file), name)
    state = output = None

    def step(message: Any) -> Any:
        nonlocal state, output
        inner = output.get("state") if isinstance(output, dict) else getattr(output, "state", None)
        carried = {"given": message.get("state"), "output": output, "inner": inner, "same": state}
        state = carried[message["carry"]]
        output = wait_for(reduce(state, message["call"]))
        if isinstance(output, tuple):
            raise TypeError('return {"state": ..., "effects": ...}, not a tuple')
        return output

    return step


def _function(target: str) -> Handler:
    function = _imported(target)
    if any(map(inspect.iscoroutinefunction, (function, type(function).__call__))):
        _looping.set()
    names = set(inspect.signature(function).parameters)
    if "messages" in names and names <= _REQUEST_FIELDS:
        return lambda message: wait_for(function(**{n: message["request"][n] for n in names}))
    return lambda message: wait_for(function(message["request"]))


def _app(target: str) -> Handler:
    apps = _import_file(_HERE / "python_apps.py", "_heyllm_apps")
    handler: Handler = apps.wrap(_imported(target), wait_for, describe)
    if hasattr(handler, "close"):  # ASGI
        _looping.set()
    return handler


class _Channel:
    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.set_inheritable(False)
        self._sending = threading.Lock()
        self.messages: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        try:
            for line in self._socket.makefile("rb"):
                self.messages.put(json.loads(line))
        finally:
            self.messages.put(None)
            # heyllm may have been killed, and then nobody else will end code that hangs.
            threading.Event().wait(_SHUTDOWN_SECONDS)
            os.killpg(0, signal.SIGKILL)

    def answer(self, number: int, work: Callable[[], Any]) -> None:
        try:
            line = json.dumps({"id": number, "value": work()}, default=_plain, allow_nan=False)
        except BaseException as error:
            line = json.dumps({"id": number, **describe(error)})
        with self._sending:
            self._socket.sendall(line.encode() + b"\n")


def main(role: str, target: str, root: str, descriptor: str) -> None:
    del sys.argv[1:]
    sys.path[:] = [root, *(entry for entry in sys.path if Path(entry).resolve() != _HERE.resolve())]
    channel = _Channel(int(descriptor))
    handlers: list[Any] = []
    load = {"reducer": _reducer, "function": _function, "app": _app, "checks": _checks}[role]
    channel.answer(0, lambda: handlers.append(load(target)))
    if not handlers:
        return
    if _looping.is_set():
        wait_for(_main_loop().run_in_executor(None, _serve, channel, handlers[0], False))
    else:
        _serve(channel, handlers[0], role in ("reducer", "checks"))
    if hasattr(handlers[0], "close"):
        handlers[0].close()


def _serve(channel: _Channel, handler: Handler, in_order: bool) -> None:
    background = _import_file(_HERE / "python_background.py", "_heyllm_background").Background(
        _main_loop() if _looping.is_set() else None
    )
    while message := channel.messages.get():
        job = functools.partial(channel.answer, message["id"], functools.partial(handler, message))
        if "settle" in message:
            channel.answer(message["id"], functools.partial(background.wait, message["settle"]))
        elif in_order or (message.get("alone") and not _looping.is_set()):
            job()  # on the thread that imported the code, which sqlite3 and signal insist on
        else:
            threading.Thread(target=job, daemon=True).start()


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    finally:
        os._exit(0)  # the user's code may have left threads running
