"""Calls a heyllm command in this process, which spares a test the start of six interpreters.

The command's own `main` runs, with real arguments, variables and files as its standard streams.
The stages of a pipeline run one after the other. A test of signals, of stages that work at the
same time, or of the launcher itself needs real processes, and uses `Project.sh`.
"""

import _thread
import contextlib
import importlib
import os
import signal
import sys
import tempfile
import threading
from pathlib import Path
from unittest.mock import patch

from heyllm import _pipeline
from heyllm_core.cli import lifecycle
from heyllm_core.cli.entry import STOP_SIGNALS
from heyllm_core.hosts import services
from heyllm_core.identity import code as own_code
from heyllm_core.identity import machine, packages, project_files, sources
from heyllm_core.providers import model
from heyllm_core.runtime import network, processes
from heyllm_core.runtime.guardian import Guardian
from heyllm_core.store import local, media, record, recorded_code
from heyllm_core.stream import writer
from heyllm_core.tap import certificates
from heyllm_core.text import secrets
from heyllm_judge import embedding, polling
from heyllm_report import cli as report_cli

# What a process remembers until it ends. A command must not inherit it from the one before.
_CACHES = (
    local.store_at,
    local.null_store_at,
    local.unrecorded_store_at,
    recorded_code._commit_that_wrote,
    recorded_code._changed_since,
    recorded_code._changed_by,
    project_files._among,
    own_code.python_hash,
    own_code._names_in_code,
    project_files._hash,
    project_files._dates,
    machine._parts,
    machine._last_ignored_change,
    sources._texts,
    sources._edited,
    media._attachment,
    report_cli._root_here,
    network._trust,
    network._proxy_for,
    packages._versions,
    certificates._bundle,
    certificates._folder,
)
_TABLES = (
    model._limits,
    polling._known_features,
    embedding._batches,
    services._services,
    record._records,
)


class _Exit(BaseException):
    """Stands in for the end of the process."""


def call(words, stdin, cwd, env):
    """Returns the exit code, stdout and stderr."""
    with contextlib.chdir(cwd), patch.dict(os.environ, env, clear=True):
        return _call(words, stdin)


def _call(words, stdin):
    outcome = {}

    def leave(code):
        outcome.setdefault("code", code)
        if threading.current_thread() is not threading.main_thread():
            _thread.interrupt_main()
            _thread.exit()
        raise _Exit

    def hand_over(name, value):
        outcome[name] = value
        raise SystemExit(0)

    program = Path(words[0]).name
    module = "heyllm._cli" if program == "heyllm" else f"{program.replace('-', '_')}.cli"
    with (
        _standard_streams(stdin) as written,
        _fresh_state(),
        patch.object(sys, "argv", [str(word) for word in words]),
        patch.object(os, "_exit", leave),
        patch.object(os, "execv", lambda _, command: hand_over("command", command)),
        patch.object(_pipeline.Pipeline, "through", lambda _, plan: hand_over("plan", plan)),
        contextlib.suppress(_Exit),
    ):
        importlib.import_module(module).main()
    if "command" in outcome:
        return _call(outcome["command"], stdin)
    if "plan" in outcome:
        return _run_plan(outcome["plan"])
    return outcome["code"], *written


def _run_plan(plan):
    code, stream, errors = _call(plan.lint.words(str), b"")
    for stage in [*plan.earlier_pairs(stream.partition(b"\n")[0]), *plan.rest]:
        stage_code, stream, said = _call(stage.words(str), stream)
        code, errors = max(code, stage_code), errors + said
    return code, stream, errors


@contextlib.contextmanager
def _standard_streams(stdin):
    """Yields a list that holds stdout and stderr once the block has ended."""
    written = []
    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(3)]
        files[0].write(stdin)
        files[0].seek(0)
        with contextlib.ExitStack() as swaps:
            for number, name in enumerate(("stdin", "stdout", "stderr")):
                saved = os.dup(number)
                swaps.callback(os.close, saved)
                swaps.callback(os.dup2, saved, number)
                os.dup2(files[number].fileno(), number)
                mode = "w" if number else "r"
                stream = swaps.enter_context(open(number, mode, encoding="utf-8", closefd=False))
                swaps.enter_context(patch.object(sys, name, stream))
            yield written
        for file in files[1:]:
            file.seek(0)
            written.append(file.read())


@contextlib.contextmanager
def _fresh_state():
    numbers = (*STOP_SIGNALS, signal.SIGALRM, signal.SIGPIPE)
    handlers = {number: signal.getsignal(number) for number in numbers}
    try:
        with (
            patch.object(lifecycle, "_cleanups", list(lifecycle._cleanups)),
            patch.object(secrets, "_register", secrets._Register()),
            patch.object(writer, "stdout", writer.Writer()),
            patch.object(processes, "_lock", threading.Lock()),
            patch.object(processes, "_sessions", set()),
            patch.object(processes, "_guardian", Guardian("KILL", own_session=True)),
        ):
            yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for cache in _CACHES:
            cache.cache_clear()
        for table in _TABLES:
            table.clear()
