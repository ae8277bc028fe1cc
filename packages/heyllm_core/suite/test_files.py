"""Finds test files by name."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

_NAME = re.compile(r"[-_]test\.(?:yaml|yml|json)$")


def is_test_file(name: str) -> bool:
    return bool(_NAME.search(name))


def test_files(top: Path, unreadable: Callable[[OSError], None] | None = None) -> Iterator[Path]:
    """In a fixed order, outside hidden folders, venvs and node_modules."""
    visited = set()
    for folder, inner, names in os.walk(top, onerror=unreadable, followlinks=True):
        real = os.path.realpath(folder)
        if real in visited or "pyvenv.cfg" in names or "conda-meta" in inner:
            inner.clear()
            continue
        visited.add(real)
        inner[:] = sorted(n for n in inner if n[0] != "." and n not in ("node_modules", "venv"))
        yield from (Path(folder, name) for name in sorted(names) if is_test_file(name))
