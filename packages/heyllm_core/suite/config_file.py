"""Finds heyllm.yaml, whose folder is the project root."""

import os
from pathlib import Path

from heyllm_core.errors import Refusal

_NAMES = ("heyllm.yaml", "heyllm.yml")


def find_config(given: str | None) -> Path:
    if given is not None:
        path = Path(os.path.abspath(given))
        candidates = [path / name for name in _NAMES] if path.is_dir() else [path]
        missing = f"--config {given}: no such config file"
    else:
        folders = [Path.cwd(), *Path.cwd().parents]
        candidates = [folder / name for folder in folders for name in _NAMES]
        missing = "no heyllm.yaml here or in any folder above; write one, or pass --config FILE"
    for candidate in candidates:
        if candidate.exists():
            return candidate
    raise Refusal(missing)
