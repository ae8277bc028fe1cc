"""Finds the executables."""

import os
import shutil
import sys
import sysconfig

from heyllm_core.errors import Refusal


def find(name: str) -> str | None:
    """Our own siblings come first, so an unactivated venv works and versions never mix."""
    beside = os.path.dirname(os.path.realpath(sys.argv[0]))
    return (
        shutil.which(
            name, path=beside if os.path.basename(sys.argv[0]).startswith("heyllm") else ""
        )
        or shutil.which(name, path=sysconfig.get_path("scripts"))
        or shutil.which(name)
    )


def require(name: str) -> str:
    path = find(name)
    if path is None:
        raise Refusal(f"cannot find {name} beside heyllm or on PATH; reinstall heyllm")
    return path


def shell_name(name: str) -> str:
    """What a shell must be told to run the same file as we would."""
    path, on_path = require(name), shutil.which(name)
    return name if on_path and os.path.samefile(path, on_path) else path
