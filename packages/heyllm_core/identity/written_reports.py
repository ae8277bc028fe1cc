"""Remembers the reports that heyllm has written, so that none counts as a change to the project.

A file is known by its path and its hash, and so counts again once anything else has written to it.
"""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from heyllm_core.identity.contents import content_hash
from heyllm_core.text import jsontext

_LIST = Path(".heyllm", "local", "reports")


def remember(root: Path, reports: Iterable[str]) -> None:
    """If that fails, a later run only replays less."""
    new = {
        os.path.relpath(os.path.realpath(path), root.resolve()): content_hash(Path(path))
        for path in reports
    }
    kept = {name: known for name, known in _listed(root).items() if (root / name).exists()}
    with contextlib.suppress(OSError):
        (root / _LIST).write_bytes(jsontext.dumps(kept | {k: v for k, v in new.items() if v}))


def unchanged_in(root: Path) -> set[str]:
    """By their paths from the root."""
    return {name for name, known in _listed(root).items() if content_hash(root / name) == known}


def _listed(root: Path) -> dict[str, str]:
    with contextlib.suppress(OSError, ValueError, TypeError):
        return dict(jsontext.loads((root / _LIST).read_bytes()))
    return {}
