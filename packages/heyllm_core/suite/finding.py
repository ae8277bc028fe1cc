"""Finds a suite's files: heyllm.yaml, test files by name, and those that a pattern names."""

import glob
import os
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from heyllm_core.errors import Refusal

DEFAULT_CAPTURE_FILE = "tests/captured.yaml"
CONFIG_NAMES = ("heyllm.yaml", "heyllm.yml")
_NAME = re.compile(r"[-_]test\.(?:yaml|yml|json)$")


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


def is_test_file(name: str) -> bool:
    return bool(_NAME.search(name))


def test_files(top: Path, unreadable: Callable[[OSError], None] | None = None) -> Iterator[Path]:
    """In a fixed order, outside hidden folders, venvs and node_modules."""
    visited = set()
    for folder, inner, names in os.walk(top, onerror=unreadable, followlinks=True):
        real = os.path.realpath(folder)
        if real in visited or "pyvenv.cfg" in names or "conda-meta" in inner:
            inner.clear()
            continue
        visited.add(real)
        inner[:] = sorted(n for n in inner if n[0] != "." and n not in ("node_modules", "venv"))
        yield from (Path(folder, name) for name in sorted(names) if is_test_file(name))


def find_files(folder: Path, pattern: str) -> list[Path]:
    """The files that `pattern` names, sorted. A path that exists is never read as a pattern."""
    if os.path.isfile(folder / pattern):
        return [Path(os.path.normpath(folder / pattern))]
    names = {
        name
        for choice in _alternatives(pattern)
        for name in glob.glob(choice, root_dir=folder, recursive=True)
        if "node_modules" in pattern or "node_modules" not in Path(name).parts
    }
    paths = sorted(Path(os.path.normpath(folder / name)) for name in names)
    return [path for path in paths if os.path.lexists(path) and not path.is_dir()]


def would_match(folder: Path, pattern: str, file: Path) -> bool:
    """Whether `pattern` names a file that may not exist yet."""
    choices = (os.path.normpath(folder / choice) for choice in (pattern, *_alternatives(pattern)))
    return any(Path(choice) == file or _fits(Path(choice).parts, file.parts) for choice in choices)


def _fits(pattern: tuple[str, ...], path: tuple[str, ...]) -> bool:
    if not pattern or not path:
        return pattern == path
    if pattern[0] == "**":
        return _fits(pattern[1:] or ("*",), path) or _fits(pattern, path[1:])
    is_hidden = path[0][0] == "." != pattern[0][0]
    fits = pattern[0] == path[0] or (fnmatchcase(path[0], pattern[0]) and not is_hidden)
    return fits and _fits(pattern[1:], path[1:])


def _alternatives(pattern: str) -> list[str]:
    """`*.{yaml,yml}` as two patterns."""
    group = re.search(r"\{([^{}]*,[^{}]*)\}", pattern)
    if group is None:
        return [pattern]
    before, after = pattern[: group.start()], pattern[group.end() :]
    return [found for word in group[1].split(",") for found in _alternatives(before + word + after)]
