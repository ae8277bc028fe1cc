"""Finds the executables, and asks heyllm-lint about a suite."""

import io
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from heyllm_core.cli import flags
from heyllm_core.errors import Refusal

if TYPE_CHECKING:
    from heyllm_core.model.cases import Case


def beside_us() -> str:
    """The folder of the running tool. It is empty under `python -m`, and in the Python API."""
    is_a_tool = os.path.basename(sys.argv[0]).startswith("heyllm")
    return os.path.dirname(os.path.realpath(sys.argv[0])) if is_a_tool else ""


def find(name: str) -> str | None:
    """Our own siblings come first, so an unactivated venv works and versions never mix."""
    return (
        shutil.which(name, path=beside_us())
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


def lint(
    options: Mapping[str, Any], *arguments: str, quiet: bool = False, cwd: Any = None
) -> bytes | None:
    """What heyllm-lint prints, or None if the suite is invalid."""
    command = [require(flags.LINT), *flags.arguments_for(flags.LINT, options), *arguments]
    errors = subprocess.DEVNULL if quiet else None
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors, cwd=cwd
    )
    return None if done.returncode else done.stdout


def cases_in(stream: bytes) -> dict[str, "Case"]:
    from heyllm_core.stream import reader  # The launcher starts sooner without the model.

    records = (line.record for line in reader.parse(io.BytesIO(stream), flags.LINT))
    return {record["id"]: record for record in records if record and record["type"] == "case"}
