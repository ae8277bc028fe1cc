"""Finds and reads the files of a suite."""

import os
from pathlib import Path

from heyllm_core.errors import Refusal
from heyllm_core.suite import yaml12
from heyllm_lint.problems import Place, Problems

_CONFIG_NAMES = ("heyllm.yaml", "heyllm.yml")


def find_config(given: str | None) -> Path:
    if given is not None:
        path = Path(os.path.abspath(given))
        candidates = [path / name for name in _CONFIG_NAMES] if path.is_dir() else [path]
        missing = f"--config {given}: no such config file"
    else:
        folders = [Path.cwd(), *Path.cwd().parents]
        candidates = [folder / name for folder in folders for name in _CONFIG_NAMES]
        missing = "no heyllm.yaml here or in any folder above; write one, or pass --config FILE"
    for candidate in candidates:
        if candidate.exists():
            return candidate
    raise Refusal(missing)


def read(file: Path, problems: Problems) -> Place | None:
    """The document in a file; None if it cannot be read."""
    try:
        loaded = yaml12.load(file.read_bytes())
    except OSError as error:
        problems.error(Place(file, None), (), f"cannot read the file: {error.strerror}")
        return None
    except yaml12.YamlError as error:
        problems.error(Place(file, None, error.at), (), error.message)
        return None
    for problem in loaded.problems:
        problems.error(Place(file, None, problem.at), (), problem.message)
    documents = [document for document in loaded.documents if document is not None] or [None]
    if len(documents) > 1:
        second = Place(file, None, yaml12.locate(documents[1], ()))
        problems.error(second, (), "a second YAML document would never run; remove the ---")
    return Place(file, documents[0], yaml12.locate(documents[0], ()))
