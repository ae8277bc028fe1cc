"""Finds where a line of a prompt, which the app has built, stands in the project's files."""

import functools
from collections.abc import Iterator
from pathlib import Path

from heyllm_core.identity import written_reports
from heyllm_core.identity.project_files import not_the_apps
from heyllm_core.model.cases import FileLine
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.runtime.project_tree import own_files
from heyllm_core.text import encoding

_LARGEST = 1024 * 1024
_SHORTEST = 8  # characters
_MOST_WORDS = 60


def place_of(line: str, environment: CaseEnvironment) -> FileLine | None:
    """None unless there is one such place. A value may have been filled in, so a part will do."""
    suite = not_the_apps(environment)
    texts = {name: text for name, text in _texts(environment.root).items() if name not in suite}
    for piece in _pieces(line):
        holders = {name: text for name, text in texts.items() if piece in text}
        if sum(text.count(piece) for text in holders.values()) > 1:
            return None
        for name, text in holders.items():
            return {"file": name, "line": text.count("\n", 0, text.index(piece)) + 1}
    return None


def _pieces(line: str) -> Iterator[str]:
    """The whole, and then ever shorter starts and ends of it, down to a half."""
    words = line.strip().split(" ")
    sizes = range(
        min(len(words) - 1, _MOST_WORDS), max(2, min(len(words), _MOST_WORDS) // 2) - 1, -1
    )
    for size in (len(words), *sizes):
        for piece in dict.fromkeys([" ".join(words[:size]), " ".join(words[-size:])]):
            if len(piece) >= _SHORTEST:
                yield piece


@functools.lru_cache(maxsize=2)
def _texts(root: Path) -> dict[str, str]:
    texts = {}
    for name in sorted(set(own_files(root)) - written_reports.unchanged_in(root)):
        try:
            if (root / name).is_file() and (root / name).stat().st_size <= _LARGEST:
                texts[name] = encoding.decode((root / name).read_bytes(), strict=False)
        except (OSError, ValueError):
            continue
    # Saved runs and logs quote the prompt, but are not where it was written.
    return {name: text for name, text in texts.items() if not _is_output(name, text)}


def _is_output(name: str, text: str) -> bool:
    return name.endswith(".log") or text.startswith('{"type":"start","protocol":')
