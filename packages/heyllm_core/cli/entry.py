"""The first code that each executable runs. It imports as little as it can."""

import gc
import importlib
import os
import signal
import sys

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


def enter(module: str) -> None:
    # Until the command has loaded and set its own handlers, Ctrl-C ends it without a traceback.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)  # the launcher blocked them
    if sys.getfilesystemencoding() != "utf-8":
        # Paths, arguments and variables must mean the same in every locale.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    gc.disable()  # importing makes no garbage, and looking for some slows every start
    command = importlib.import_module(module)
    gc.freeze()
    gc.set_threshold(100_000, 50, 100)  # records hold no cycles, so there is little to find
    gc.enable()
    command.main()
