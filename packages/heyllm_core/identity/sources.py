"""Finds where a line of a prompt, which the app has built, stands in the project's files."""

import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from heyllm_core.identity import contents
from heyllm_core.identity.project_files import not_the_apps
from heyllm_core.model.cases import FileLine
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.runtime.project_tree import changed_files, own_files
from heyllm_core.text import encoding

_LARGEST = 1024 * 1024
_SHORTEST = 8  # characters
_MOST_WORDS = 60
_ALIKE = 0.75  # of a line's words


def place_of(line: str, environment: CaseEnvironment, since: str | None = None) -> FileLine | None:
    """None unless one file alone holds it. A value may have been filled in, so a part will do.

    With `since`, the line is an edit, and only files that differ from that commit count.
    """
    suite = not_the_apps(environment)
    texts = {name: text for name, text in _texts(environment.root).items() if name not in suite}
    if since:
        edited = _edited(environment.root, since)
        texts = {name: text for name, text in texts.items() if name in edited}
    for piece in _pieces(line):
        holders = {name: text for name, text in texts.items() if piece in text}
        if sum(text.count(piece) for text in holders.values()) > 1:
            return None
        for name, text in holders.items():
            # A document may quote the line as it is sent, while the code has only its template.
            if any(_has_its_like(other, line) for each, other in texts.items() if each != name):
                return None
            return {"file": name, "line": text.count("\n", 0, text.index(piece)) + 1}
    return None


def _has_its_like(text: str, line: str) -> bool:
    words = set(re.findall(r"\w+", line))
    least = max(3, _ALIKE * len(words))
    if sum(word in text for word in words) < least:
        return False
    return any(
        len(words.intersection(re.findall(r"\w+", each))) >= least for each in text.split("\n")
    )


def place_between(
    neighbours: Sequence[str], environment: CaseEnvironment, since: str | None
) -> FileLine | None:
    """Of a line that is gone. The lines around it may come from files that nobody edited."""
    places = [place_of(line, environment, since) for line in neighbours]
    files = {place and place["file"] for place in places}
    return next(filter(None, places), None) if since or len(files) == 1 else None


@functools.lru_cache(maxsize=8)
def _edited(root: Path, commit: str) -> set[str]:
    return set(changed_files(root, commit))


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
    for name in sorted(set(own_files(root)) - contents.unchanged_reports(root)):
        try:
            if (root / name).is_file() and (root / name).stat().st_size <= _LARGEST:
                texts[name] = encoding.decode((root / name).read_bytes(), strict=False)
        except (OSError, ValueError):
            continue
    # Saved runs and logs quote the prompt, but are not where it was written.
    return {name: text for name, text in texts.items() if not _is_output(name, text)}


def _is_output(name: str, text: str) -> bool:
    return name.endswith(".log") or text.startswith('{"type":"start","protocol":')
