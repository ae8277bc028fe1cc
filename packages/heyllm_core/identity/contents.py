"""Hashes what a file holds, and reads it again only once it has been written to."""

import functools
import hashlib
from pathlib import Path

_TOO_LARGE_TO_READ = 64 * 1024 * 1024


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
