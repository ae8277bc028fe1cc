"""Folds tool calls through the user's reducer, which is a function or a command.

A command takes one JSON line and answers with exactly one. It may serve many lines, exit after any
of them, or answer only once its input ends. So it is restarted when it has exited, and its input is
closed when it stays silent.
"""

import time
from collections.abc import Iterable, Mapping
from typing import Any, Self

from heyllm_core.errors import Failed, concerning
from heyllm_core.hosts.host import Died, Host, HostError, node_argv, python_argv
from heyllm_core.model.attempts import CallRecord
from heyllm_core.model.observation import ReducerState
from heyllm_core.model.steps import ReducerStep
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime import processes
from heyllm_core.text import encoding, jsontext
from heyllm_core.text.display import show, tail
from heyllm_exec.checkpoint import AttemptLog
from heyllm_exec.context import Context

_SILENCE = 1.0
_TIMEOUT_MS = 30_000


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
    answer = jsontext.loads_or(line, None)
    if not isinstance(answer, dict):
        raise _stray(line)
    return answer


def _stray(line: bytes) -> Failed:
    quoted = show(encoding.decode(line, strict=False), 200)
    return Failed(
        f"the reducer wrote a stray line to stdout: {quoted}; "
        "answer each call with one {state, effects} line, and log to stderr"
    )


class ModuleReducer:
    """A reducer in a JavaScript or Python file.

    The state stays in the host between calls, so that it may hold a Set or a dataclass. We see a
    JSON picture of each output, and tell the host which part of it to carry on with.
    """

    def __init__(self, spec: Mapping[str, Any], context: Context, timeout_ms: int) -> None:
        file = context.folder / spec["module"]
        if not file.is_file():
            raise Failed(f"no file '{spec['module']}'; paths start at the folder of the YAML file")
        if file.suffix == ".py":
            target = f"{file}:{spec.get('export', 'reduce')}"
            argv = python_argv(
                context.environment.child_settings.interpreter, "reducer", target, str(context.root)
            )
        else:
            argv = node_argv("reducer", str(file), spec.get("export", "default"))
        command = context.command(argv, spec, timeout_ms)
        self._timeout = command.timeout
        self._carry = "given"
        try:
            self._host = Host(command)
        except HostError as error:
            raise Failed(_words(f"{spec['module']} did not load: {error}", error.trace)) from error

    def step(self, _index: int, state: Any, call: JsonObject) -> JsonObject:
        message = {"carry": self._carry, "call": call, "state": state}
        try:
            output = self._host.call(message, self._timeout)
        except HostError as error:
            said = self._host.chatter.take() if isinstance(error, Died) else error.trace
            raise Failed(_words(f"the reducer failed: {error}", said)) from error
        if output is None:
            raise Failed("the reducer returned nothing; return the state, even if it is unchanged")
        if _is_mistake(output, state):
            raise Failed(
                f"the reducer must return a state or {{state, effects}}, not {show(output)}"
            )
        if not _is_envelope(output, state):
            self._carry = "output"
            return {"state": output}
        self._carry = "inner" if "state" in output else "same"
        return {"state": state, **output}

    def finish(self) -> None:
        pass

    def close(self) -> None:
        self._host.kill()


def _words(message: str, more: str) -> str:
    return f"{message}\n{tail(more, 1000)}".rstrip()


def _is_mistake(output: Any, before: Any) -> bool:
    """A near miss of {state, effects}. Taken for a state, it would lose its effects in silence."""
    known = before.keys() if isinstance(before, dict) else ()
    keys = output.keys() - known if isinstance(output, dict) else set()
    return (keys == {"error"} and len(output) == 1 and bool(known)) or keys >= {"state", "effect"}


def _is_envelope(output: Any, before: Any) -> bool:
    """Whether `output` is {state, effects}, and not a state that has such a key of its own."""
    if not isinstance(output, dict) or not output.keys() & {"state", "effects"}:
        return False
    if isinstance(before, dict) and (own := before.keys() & {"state", "effects"}):
        return isinstance(output.get("state"), dict) and own <= output["state"].keys()
    return output.keys() <= {"state", "effects"} or output.keys() >= {"state", "effects"}


class Fold:
    """One attempt's reducer. Each has a process of its own, so that no state can leak."""

    def __init__(self, spec: Mapping[str, Any], context: Context, log: AttemptLog) -> None:
        self._log = log
        self.state = spec.get("initialState", {})
        self.effects: list[Any] = []
        self._calls = 0
        with concerning("reducer"):
            kind = ModuleReducer if "module" in spec else CommandReducer
            self._reducer = kind(spec, context, _TIMEOUT_MS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._log.steps:
            self._log.fields.update({"state": self.state, "effects": self.effects})
        self._reducer.close()

    def apply(self, calls: Iterable[CallRecord]) -> None:
        for call in calls:
            sent: JsonObject = {"name": call["name"], "args": call.get("args", {})}
            with concerning(f"call {self._calls + 1} ({call['name']})"):
                answer = self._reducer.step(self._calls, self.state, sent)
                effects = [] if answer.get("effects") is None else answer["effects"]
                if not isinstance(effects, list):
                    raise Failed(f"the reducer's effects must be a list, not {show(effects)}")
            self._calls += 1
            self.state = answer["state"]
            self.effects = [*self.effects, *effects]
            self._log.add(ReducerStep(type="reducer", name=call["name"], effects=effects))

    def finish(self) -> None:
        with concerning("reducer"):
            self._reducer.finish()

    def observed(self, label: str = "") -> ReducerState:
        return ReducerState(self.state, self.effects, label)
