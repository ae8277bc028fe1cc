"""Where a part of a resolved case was written."""

import os
import re
from pathlib import Path
from typing import Any

from heyllm_core import kinds
from heyllm_core.model.cases import Case
from heyllm_core.suite.templates import KeyPath, Ref
from heyllm_core.text import encoding


def ref_behind(case: Case, path: KeyPath) -> Ref | None:
    """The ref that yielded this place of the case's inputs. A file's path starts at the root."""
    kind = kinds.of(case)
    value: Any = case["spec"]
    path = kind.place_of_input(path)
    for depth, step in enumerate(path, 1):
        try:
            value = value[step]
        except (LookupError, TypeError):
            return None
        if ref := kind.ref_at(path[:depth], value, captured="capturedAt" in case):
            folder = os.path.dirname(case["source"]["file"])
            file = os.path.normpath(os.path.join(folder, ref.target))
            return Ref("file", file) if ref.scheme == "file" else ref
    return None


def line_with(file: Path, near: int, pattern: str) -> int | None:
    """The line that `pattern` finds: the next from `near` on, or the only one."""
    try:
        lines = encoding.decode(file.read_bytes(), strict=False).split("\n")
    except (OSError, ValueError):
        return None
    found = [number for number, line in enumerate(lines, 1) if re.search(pattern, line)]
    return next((n for n in found if n >= near), found[0] if len(found) == 1 else None)
