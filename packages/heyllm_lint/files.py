"""Reads the files of a suite."""

from pathlib import Path

from heyllm_core.suite import yaml12
from heyllm_lint.includes import Includes
from heyllm_lint.problems import Place, Problems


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
    Includes(file, problems).fill(documents[0])
    return Place(file, documents[0], yaml12.locate(documents[0], ()))
