"""Hashes what files hold, and remembers the reports that heyllm wrote, which are no change.

A file is known by its path and its hash, and so counts again once anything else has written to it.
"""

import contextlib
import functools
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from heyllm_core.text import jsontext

_TOO_LARGE_TO_READ = 64 * 1024 * 1024
_LIST = Path(".heyllm", "local", "reports")


def content_hash(path: Path, largest: int = _TOO_LARGE_TO_READ) -> str | None:
    """None if it is no file that can be read. A larger one goes by its size and its date."""
    try:
        status = path.stat()
        if not path.is_file():
            return None
        if status.st_size > largest:
            return f"{status.st_size} bytes, written at {status.st_mtime_ns}"
        return _digest(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError:
        return None


@functools.cache
def _digest(path: Path, _size: int, _written: int, _changed: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def remember_reports(root: Path, reports: Iterable[str]) -> None:
    """If that fails, a later run only replays less."""
    new = {
        os.path.relpath(os.path.realpath(path), root.resolve()): content_hash(Path(path))
        for path in reports
    }
    kept = {name: known for name, known in _listed(root).items() if (root / name).exists()}
    with contextlib.suppress(OSError):
        (root / _LIST).write_bytes(jsontext.dumps(kept | {k: v for k, v in new.items() if v}))


def unchanged_reports(root: Path) -> set[str]:
    """By their paths from the root."""
    return {name for name, known in _listed(root).items() if content_hash(root / name) == known}


def _listed(root: Path) -> dict[str, str]:
    with contextlib.suppress(OSError, ValueError, TypeError):
        return dict(jsontext.loads((root / _LIST).read_bytes()))
    return {}
