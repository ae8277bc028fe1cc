"""Remembers the reports that heyllm has written, so that none counts as a change to the project.

A file is known by its path and its hash, and so counts again once anything else has written to it.
"""

import contextlib
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from heyllm_core.text import jsontext

_LIST = Path(".heyllm", "local", "reports")


def remember(root: Path, reports: Iterable[str]) -> None:
    """If that fails, a later run only replays less."""
    new = {
        os.path.relpath(os.path.realpath(path), root.resolve()): _hash(Path(path))
        for path in reports
    }
    kept = {name: known for name, known in _listed(root).items() if (root / name).exists()}
    with contextlib.suppress(OSError):
        (root / _LIST).write_bytes(jsontext.dumps(kept | {k: v for k, v in new.items() if v}))


def unchanged_in(root: Path) -> set[str]:
    """By their paths from the root."""
    return {name for name, known in _listed(root).items() if _hash(root / name) == known}


def _listed(root: Path) -> dict[str, str]:
    with contextlib.suppress(OSError, ValueError, TypeError):
        return dict(jsontext.loads((root / _LIST).read_bytes()))
    return {}


def _hash(path: Path) -> str | None:
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None
