"""Child processes, each in a group of its own so that nothing it starts outlives the run."""

import contextlib
import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from heyllm_core.cli import lifecycle
from heyllm_core.errors import Unverified
from heyllm_core.text import encoding
from heyllm_core.text.display import tail

MAX_OUTPUT = 64 * 1024 * 1024
COULD_NOT_MEASURE = 97
# How long something that a child left in the background may go on holding its output open.
_LINGER = 2.0
_POLL = 0.2

_groups: set[int] = set()
_lock = threading.Lock()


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

    def complaint(self) -> str:
        """How the child failed, with the end of what it said."""
        how = f"exited with {self.code}"
        if self.timed_out_after is not None:
            how = f"timed out after {self.timed_out_after * 1000:.0f} ms"
        said = tail(encoding.decode(self.stderr, strict=False))
        return f"{how}: {said}" if said else how


def spawn(command: Command) -> subprocess.Popen[bytes]:
    """Start a child with three pipes. Pass it to `end` when done."""
    if not command.cwd.is_dir():
        raise CannotStart(f"the folder {command.cwd} does not exist")
    extra = {encoding.encode(name): encoding.encode(value) for name, value in command.env.items()}
    try:
        with _lock:
            child = subprocess.Popen(
                [encoding.encode(word) for word in command.argv],
                cwd=command.cwd,
                env={**os.environb, **extra},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                bufsize=0,
                start_new_session=True,
            )
            _groups.add(child.pid)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise CannotStart(f"cannot start {command.argv[0]}: {cause}") from error
    return child


def end(child: subprocess.Popen[bytes], *, spare_background: bool = False) -> None:
    """Kill the child's group and close its pipes. What is spared lives until the run ends."""
    alive = _signal(child.pid, 0 if spare_background else signal.SIGKILL)
    child.wait()
    if not (alive and spare_background):
        _groups.discard(child.pid)
    for pipe in (child.stdin, child.stdout, child.stderr):
        if pipe:
            pipe.close()


def run(command: Command, stdin: bytes = b"") -> Finished:
    child = spawn(command)
    deadline = time.monotonic() + command.timeout
    closed = timed_out = False
    try:
        stdout, stderr, closed = _exchange(child, stdin, deadline)
        child.wait(max(0, deadline - time.monotonic()))
    except subprocess.TimeoutExpired:
        timed_out = True
    finally:
        # A server started with `>/dev/null 2>&1 &` is meant for the layers that follow.
        end(child, spare_background=closed and not timed_out)
    code = child.returncode if child.returncode >= 0 else 128 - child.returncode
    return Finished(code, stdout, stderr, command.timeout if timed_out else None)


def _exchange(
    child: subprocess.Popen[bytes], stdin: bytes, deadline: float
) -> tuple[bytes, bytes, bool]:
    """Feed the child and collect its output. The flag says whether that came to its end."""
    assert child.stdin and child.stdout and child.stderr
    outputs = {child.stdout.fileno(): bytearray(), child.stderr.fileno(): bytearray()}
    unsent = memoryview(stdin)
    os.set_blocking(child.stdin.fileno(), False)
    with selectors.DefaultSelector() as selector:
        selector.register(child.stdin, selectors.EVENT_WRITE)
        for descriptor in outputs:
            selector.register(descriptor, selectors.EVENT_READ)
        while selector.get_map() and (left := deadline - time.monotonic()) > 0:
            for key, _ in selector.select(min(left, _POLL)):
                if key.fd not in outputs:
                    if not (unsent := feed(key.fd, unsent)):
                        selector.unregister(key.fd)
                        child.stdin.close()
                elif chunk := os.read(key.fd, 1 << 16):
                    outputs[key.fd] += chunk
                    if len(outputs[key.fd]) > MAX_OUTPUT:
                        raise Unverified(f"the command wrote more than {MAX_OUTPUT >> 20} MiB")
                else:
                    selector.unregister(key.fd)
            if child.poll() is not None:
                deadline = min(deadline, time.monotonic() + _LINGER)
        stdout, stderr = map(bytes, outputs.values())
        return stdout, stderr, not selector.get_map()


def feed(descriptor: int, data: memoryview) -> memoryview:
    """Write what fits and return the rest. A child may ignore its input."""
    try:
        return data[os.write(descriptor, data[: 1 << 16]) :]
    except BlockingIOError:
        return data
    except BrokenPipeError:
        return data[:0]


def _signal(group: int, number: int) -> bool:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)
        return True
    return False


def _end_all() -> None:
    _lock.acquire()  # never released: nothing may start from here on
    groups = [group for group in list(_groups) if _signal(group, signal.SIGTERM)]
    deadline = time.monotonic() + 0.5
    while groups and time.monotonic() < deadline:
        time.sleep(0.02)
        groups = [group for group in groups if _signal(group, 0)]
    for group in groups:
        _signal(group, signal.SIGKILL)


lifecycle.at_exit(_end_all)
