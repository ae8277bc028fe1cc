"""How a tool ends: no traceback, no child left behind, and its reader told why."""

import contextlib
import io
import os
import signal
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import NoReturn

import click

from heyllm_core.cli.entry import STOP_SIGNALS
from heyllm_core.errors import Interrupted, Refusal
from heyllm_core.stream import writer
from heyllm_core.text import secrets
from heyllm_core.text.display import printable

NOT_VERIFIED = 2

_cleanups: list[Callable[[], None]] = []
_tool = "heyllm"
_writes_stream = False


def at_exit(cleanup: Callable[[], None]) -> None:
    _cleanups.append(cleanup)


def forget_the_parent() -> None:
    """After a fork: the parent's children are not ours to signal, or to clean up."""
    _cleanups.clear()
    on_signals(signal.SIG_DFL)


def on_signals(handler: Callable[[int, FrameType | None], None] | signal.Handlers) -> None:
    for number in STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, handler)


@contextlib.contextmanager
def grace_period(notify: Callable[[], None] = lambda: None, seconds: float = 2) -> Iterator[None]:
    """After a signal, read on briefly: earlier tools are stopping too, and have last words."""

    def begin(*_: object) -> None:
        notify()
        if not signal.getitimer(signal.ITIMER_REAL)[0]:
            signal.setitimer(signal.ITIMER_REAL, seconds)

    def give_up(*_: object) -> None:
        raise Interrupted("interrupted before the stream ended")

    signal.signal(signal.SIGALRM, give_up)
    on_signals(begin)
    try:
        yield
    finally:
        signal.signal(signal.SIGALRM, lambda *_: crash(Interrupted("interrupted")))


def writes_stream(enabled: bool) -> None:
    """Say whether stdout is a stream, and so whether a failure must be announced there."""
    global _writes_stream
    _writes_stream = enabled


def say(message: str) -> None:
    """Write a diagnostic to stderr."""
    with contextlib.suppress(OSError, ValueError):
        click.echo(printable(secrets.mask(message)), err=True)


def tell(message: str) -> None:
    """Write a line for people to stdout."""
    click.echo(printable(secrets.mask(message)))


def serve(command: click.Command, *, stream: bool = False) -> NoReturn:
    """Run a click command as the whole life of this process."""
    global _tool
    _tool = command.name or _tool
    writes_stream(stream)
    for output in (sys.stdout, sys.stderr):
        if isinstance(output, io.TextIOWrapper):
            output.reconfigure(errors="backslashreplace")
    try:
        on_signals(_interrupt)
        if sys.stdout is None:
            raise Refusal("stdout is closed; to discard the output, use >/dev/null")
        code = command.main(prog_name=_tool, standalone_mode=False)
        writer.stdout.flush()
        sys.stdout.flush()
    except SystemExit as leaving:  # click answers a closed pipe with exit 1, which would mean FAIL
        code = NOT_VERIFIED if leaving.code else 0
    except BaseException as error:
        crash(error)
    _leave(code or 0)


def crash(error: BaseException) -> NoReturn:
    """End the process because of `error`. Any thread may call this."""
    from heyllm_core.model.records import notice  # The launcher starts sooner without the model.

    message = _explain(error)
    announce = message and _writes_stream and not os.isatty(1)
    # Sealed first, or children that we are about to kill would be reported as failing cases.
    writer.stdout.seal(notice("error", message, tool=_tool) if announce else None)
    if isinstance(error, click.ClickException):
        with contextlib.suppress(OSError):
            error.show()
    elif message and not isinstance(error, Interrupted):
        say(f"{_tool}: {message}")
    _leave(NOT_VERIFIED)


def describe_bug(error: BaseException) -> str:
    if isinstance(error, RecursionError) and not os.environ.get("HEYLLM_DEBUG"):
        return "a value is nested hundreds of levels deep, which is more than can be checked"
    if os.environ.get("HEYLLM_DEBUG"):
        import traceback

        say("".join(traceback.format_exception(error)))
    return f"internal error ({type(error).__name__}: {error}); HEYLLM_DEBUG=1 shows where"


def _explain(error: BaseException) -> str:
    if isinstance(error, BrokenPipeError):
        return ""
    if isinstance(error, click.ClickException):
        return error.format_message()
    if isinstance(error, Refusal | Interrupted):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename or 'input or output failed'}: {error.strerror or error}"
    return describe_bug(error)


def _interrupt(number: int, _: FrameType | None) -> None:
    on_signals(lambda *_: None)  # a launcher passes on what the terminal has already sent
    raise Interrupted(f"interrupted by {signal.Signals(number).name}")


def _leave(code: int) -> NoReturn:
    with contextlib.suppress(ValueError):  # only the main thread may set handlers
        on_signals(lambda *_: None)
    for cleanup in reversed(_cleanups):
        with contextlib.suppress(Exception):
            cleanup()
    os._exit(code)  # threads may still be waiting for a provider
