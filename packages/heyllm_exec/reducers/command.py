"""A reducer that is any program: one JSON line in, exactly one JSON line out.

The program may serve many lines, exit after any of them, or answer only once its input ends. So
it is restarted when it has exited, and its input is closed when it stays silent.
"""

import time
from collections.abc import Mapping
from typing import Any

from heyllm_core.errors import Failed
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime import processes
from heyllm_core.text import encoding, jsontext
from heyllm_core.text.display import show
from heyllm_exec.context import Context

_SILENCE = 1.0


class CommandReducer:
    def __init__(self, spec: Mapping[str, Any], context: Context, timeout_ms: int) -> None:
        argv = [spec["command"], *map(jsontext.as_text, spec.get("args", ()))]
        self._command = context.command(argv, spec, timeout_ms)
        self._needs_end_of_input = False
        self._is_slow = False
        self._asked = False
        self._start()

    def _start(self) -> None:
        self._answered = False
        try:
            self._pipes = processes.Pipes(processes.spawn(self._command))
        except processes.CannotStart as error:
            hint = "; it runs without a shell, so put its arguments under `args`"
            raise Failed(f"{error}{hint if ' ' in self._command.argv[0] else ''}") from error

    def step(self, index: int, state: Any, call: JsonObject) -> JsonObject:
        line = self._ask({"v": 1, "index": index, "state": state, "call": call})
        if line is None:
            raise Failed(f"the reducer gave no answer: it {self._pipes.finished().complaint()}")
        answer = _parse(line)
        if answer.get("error"):
            raise Failed(f"the reducer answered with an error: {show(answer['error'], 400)}")
        if "state" not in answer:
            raise _stray(line)
        return answer

    def finish(self) -> None:
        """Prove that the reducer works even if it got no call, and that it has no more to say."""
        if not self._asked:
            self._needs_end_of_input = True
            line = self._ask({"v": 1, "probe": True})
            answer = _parse(line) if line else {}
            if answer.keys().isdisjoint(("state", "ok", "probe", "v")):
                self._drain()
                if processes.wait(self._pipes.child, _SILENCE) and self._pipes.child.returncode:
                    said = f", after saying {show(answer, 200)}" if answer else ""
                    raise Failed(
                        f"the reducer cannot start: it {self._pipes.finished().complaint()}{said}"
                    )
        self._drain()

    def close(self) -> None:
        processes.end(self._pipes.child)

    def _drain(self) -> None:
        self._pipes.send(b"", last=True)
        self._pipes.pump(time.monotonic() + _SILENCE)
        if rest := self._pipes.stdout.strip():
            raise _stray(bytes(rest.partition(b"\n")[0]))

    def _ask(self, message: JsonObject) -> bytes | None:
        """The answer, or None if the program exited without one."""
        self._asked = True
        if self._answered and self._needs_end_of_input:
            self._restart()
        line = self._exchange(message)
        if line is None and self._needs_end_of_input and "call" in message:
            # It was only slow, and took the end of its input as an order to quit.
            self._needs_end_of_input, self._is_slow = False, True
            self._restart()
            line = self._exchange(message)
        elif line is None and self._answered and not self._pipes.finished().code:
            self._restart()
            line = self._exchange(message)
        self._answered = True
        return line

    def _restart(self) -> None:
        self._drain()
        self.close()
        self._start()

    def _exchange(self, message: JsonObject) -> bytes | None:
        pipes, timeout = self._pipes, self._command.timeout
        started = time.monotonic()

        def has_line() -> bool:
            return b"\n" in pipes.stdout.lstrip()

        pipes.send(jsontext.dumps(message) + b"\n", last=self._needs_end_of_input)
        if not pipes.pump(
            started + (timeout if self._is_slow else min(_SILENCE, timeout / 2)), has_line
        ):
            self._needs_end_of_input = True
            pipes.send(b"", last=True)
            if not pipes.pump(started + timeout, has_line) and pipes.child.poll() is None:
                raise Failed(f"the reducer timed out after {timeout * 1000:.0f} ms")
        line, _, pipes.stdout[:] = pipes.stdout.lstrip().partition(b"\n")
        return bytes(line) or None


def _parse(line: bytes) -> JsonObject:
    try:
        answer = jsontext.loads(line)
    except ValueError:
        raise _stray(line) from None
    if not isinstance(answer, dict):
        raise _stray(line)
    return answer


def _stray(line: bytes) -> Failed:
    quoted = show(encoding.decode(line, strict=False), 200)
    return Failed(
        f"the reducer wrote a stray line to stdout: {quoted}; "
        "answer each call with one {state, effects} line, and log to stderr"
    )
