"""File patterns, for `include` and for static cases."""

import glob
import os
import re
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
    return [path for path in paths if not path.is_dir()]


def _alternatives(pattern: str) -> list[str]:
    """`*.{yaml,yml}` as two patterns."""
    group = re.search(r"\{([^{}]*,[^{}]*)\}", pattern)
    if group is None:
        return [pattern]
    before, after = pattern[: group.start()], pattern[group.end() :]
    return [found for word in group[1].split(",") for found in _alternatives(before + word + after)]
