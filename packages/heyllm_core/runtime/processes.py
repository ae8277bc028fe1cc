"""Child processes, each in a session of its own so that nothing it starts outlives the run."""

import contextlib
import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from heyllm_core.cli import lifecycle
from heyllm_core.errors import Unverified
from heyllm_core.runtime import affinity
from heyllm_core.runtime.guardian import Guardian
from heyllm_core.runtime.sessions import signal_session
from heyllm_core.text import encoding
from heyllm_core.text.display import tail

MAX_OUTPUT = 64 * 1024 * 1024
COULD_NOT_MEASURE = 97
# How long something that a child left in the background may go on holding its output open.
_LINGER = 2.0
_POLL = 0.2
_CHATTER_KEPT = 16_000

_sessions: set[int] = set()
_lock = threading.Lock()
_guardian = Guardian("KILL", own_session=True)


class CannotStart(Exception):
    pass


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str] = field(default_factory=dict)  # on top of the real environment
    timeout: float = 120.0

    @staticmethod
    def shell(script: str) -> list[str]:
        return ["/bin/sh", "-c", script]


@dataclass(frozen=True)
class Finished:
    code: int  # 128 + N after signal N, as in a shell
    stdout: bytes
    stderr: bytes
    timed_out_after: float | None = None
    whole: bool = True  # False if something in the background still held the output open
    left_running: bool = False  # something that it started lives on

    def complaint(self) -> str:
        """How the child failed, with the end of what it said."""
        how = f"exited with {self.code}"
        if self.timed_out_after is not None:
            how = f"timed out after {self.timed_out_after * 1000:.0f} ms"
        said = tail(encoding.decode(self.stderr, strict=False))
        return f"{how}: {said}" if said else how


def spawn(command: Command, channel: int | None = None) -> subprocess.Popen[bytes]:
    """Start a child with pipes, and pass it to `end` when done.

    A child that inherits a `channel` to talk on has its stderr joined to its stdout.
    """
    if not command.cwd.is_dir():
        raise CannotStart(f"the folder {command.cwd} does not exist")
    extra = {encoding.encode(name): encoding.encode(value) for name, value in command.env.items()}
    try:
        with _lock, affinity.lifted():
            _guardian.start()
            child = subprocess.Popen(
                [encoding.encode(word) for word in command.argv],
                cwd=command.cwd,
                env={**os.environb, **extra},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE if channel is None else subprocess.STDOUT,
                pass_fds=() if channel is None else (channel,),
                bufsize=0,
                start_new_session=True,
            )
            _sessions.add(child.pid)
            _tell_guardian()
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise CannotStart(f"cannot start {command.argv[0]}: {cause}") from error
    return child


def end(child: subprocess.Popen[bytes], *, spare_background: bool = False) -> None:
    """Kill the child's session and close its pipes. What is spared lives until the run ends."""
    alive = child.pid in _sessions and signal_session(
        child.pid, 0 if spare_background else signal.SIGKILL
    )
    child.wait()
    if not (alive and spare_background):
        _sessions.discard(child.pid)
        _tell_guardian()
    for pipe in (child.stdin, child.stdout, child.stderr):
        if pipe:
            pipe.close()


def wait(child: subprocess.Popen[bytes], seconds: float) -> bool:
    """Whether the child has exited within that time."""
    with contextlib.suppress(subprocess.TimeoutExpired):
        child.wait(max(0, seconds))
    return child.returncode is not None


def exit_code(child: subprocess.Popen[bytes]) -> int:
    code = -signal.SIGKILL if child.returncode is None else child.returncode
    return code if code >= 0 else 128 - code


def run(command: Command, stdin: bytes = b"") -> Finished:
    pipes = Pipes(spawn(command))
    deadline = time.monotonic() + command.timeout
    whole = exited = False
    try:
        pipes.send(stdin, last=True)
        whole = pipes.pump(deadline)
        exited = wait(pipes.child, deadline - time.monotonic())
    finally:
        # A server started with `>/dev/null 2>&1 &` is meant for the layers that follow.
        end(pipes.child, spare_background=whole and exited)
    return replace(
        pipes.finished(),
        timed_out_after=None if exited else command.timeout,
        whole=whole,
        left_running=pipes.child.pid in _sessions,
    )


class Pipes:
    """Feeds a child and collects its output on one thread, without ever blocking on either."""

    def __init__(self, child: subprocess.Popen[bytes]) -> None:
        assert child.stdin and child.stdout and child.stderr
        self.child = child
        self.stdout, self._stderr = bytearray(), bytearray()
        self._stdin = child.stdin
        self._open = {child.stdout.fileno(): self.stdout, child.stderr.fileno(): self._stderr}
        self._unsent = bytearray()
        self._last = False
        os.set_blocking(self._stdin.fileno(), False)

    def send(self, data: bytes, *, last: bool) -> None:
        """Queue input for `pump`. After the `last` of it, the child sees the end of its stdin."""
        self._unsent += data
        self._last |= last

    def pump(self, deadline: float, enough: Callable[[], bool] = lambda: False) -> bool:
        """Run until the output has ended or is `enough`. False if the deadline came first."""
        while self._open and not enough():
            if self.child.poll() is not None:
                deadline = min(deadline, time.monotonic() + _LINGER)
            if (left := deadline - time.monotonic()) <= 0:
                return False
            if self._last and not self._unsent:
                self._stdin.close()
            poller = select.poll()
            for descriptor in self._open:
                poller.register(descriptor, select.POLLIN)
            if self._unsent and not self._stdin.closed:
                poller.register(self._stdin, select.POLLOUT)
            for descriptor, _ in poller.poll(min(left, _POLL) * 1000):
                (self._read if descriptor in self._open else self._write)(descriptor)
        return True

    def finished(self) -> Finished:
        wait(self.child, _LINGER)
        return Finished(exit_code(self.child), bytes(self.stdout), bytes(self._stderr))

    def _read(self, descriptor: int) -> None:
        if not (chunk := os.read(descriptor, 1 << 16)):
            del self._open[descriptor]
            return
        self._open[descriptor] += chunk
        if len(self._open[descriptor]) > MAX_OUTPUT:
            raise Unverified(f"the command wrote more than {MAX_OUTPUT >> 20} MiB")

    def _write(self, descriptor: int) -> None:
        try:
            del self._unsent[: os.write(descriptor, self._unsent[: 1 << 16])]
        except BlockingIOError:
            pass
        except BrokenPipeError:  # a child may ignore its input
            self._unsent.clear()


class Chatter:
    """The end of what a child that stays alive has printed."""

    def __init__(self, child: "subprocess.Popen[bytes]") -> None:
        assert child.stdout
        self._kept = b""
        descriptor = os.dup(child.stdout.fileno())
        self.listener = threading.Thread(target=self._listen, args=(descriptor,), daemon=True)
        self.listener.start()

    def take(self) -> str:
        """What has come since this was last asked."""
        kept, self._kept = self._kept, b""
        return encoding.decode(kept, strict=False).strip()

    def show(self, name: str) -> None:
        """It goes to stderr, never to the stream."""
        if said := tail(self.take(), 2000):
            lifecycle.say("\n".join(f"{name} | {line}" for line in said.split("\n")))

    def _listen(self, descriptor: int) -> None:
        with open(descriptor, "rb", buffering=0) as output:
            while chunk := output.read(1 << 16):
                self._kept += chunk
                # Whole lines only, since the tail of a cut line might be half of a secret.
                if len(self._kept) > _CHATTER_KEPT:
                    self._kept = self._kept[-_CHATTER_KEPT:].partition(b"\n")[2]


def _tell_guardian() -> None:
    _guardian.watch(lambda: [-session for session in _sessions.copy()])


def _end_all() -> None:
    _lock.acquire()  # never released: nothing may start from here on
    alive = [each for each in list(_sessions) if signal_session(each, signal.SIGTERM)]
    deadline = time.monotonic() + 0.5
    while alive and time.monotonic() < deadline:
        time.sleep(0.02)
        alive = [each for each in alive if signal_session(each, 0)]
    for session in alive:
        signal_session(session, signal.SIGKILL)
    _guardian.dismiss()


lifecycle.at_exit(_end_all)
