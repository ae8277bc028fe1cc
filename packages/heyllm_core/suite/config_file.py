"""Finds heyllm.yaml, whose folder is the project root."""

import os
from pathlib import Path

from heyllm_core.errors import Refusal

DEFAULT_CAPTURE_FILE = "tests/captured.yaml"
CONFIG_NAMES = ("heyllm.yaml", "heyllm.yml")


def config_above(folder: Path) -> Path | None:
    candidates = (each / name for each in (folder, *folder.parents) for name in CONFIG_NAMES)
    return next((candidate for candidate in candidates if candidate.exists()), None)


def find_config(given: str | None) -> Path:
    if given is None:
        if found := config_above(Path.cwd()):
            return found
        raise Refusal(
            "no heyllm.yaml here or in any folder above; run `heyllm init`, pass --config FILE, "
            "or name a folder of test files, as in `heyllm test .` or `heyllm list .`"
        )
    path = Path(os.path.abspath(given))
    for candidate in [path / name for name in CONFIG_NAMES] if path.is_dir() else [path]:
        if candidate.exists():
            return candidate
    raise Refusal(f"--config {given}: no such config file")
