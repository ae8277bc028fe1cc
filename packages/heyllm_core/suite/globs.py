"""File patterns, for `include` and for static cases."""

import glob
import os
import re
from fnmatch import fnmatchcase
from pathlib import Path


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
