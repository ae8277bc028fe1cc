"""Lists a project's files: its own, those that git ignores, and its env files."""

import os
import re
import subprocess
from collections import deque
from collections.abc import Iterator
from pathlib import Path

NEVER_OWN = frozenset((".git", ".heyllm", "__pycache__", "node_modules"))
MARKS_A_TOOLS_FOLDER = frozenset(("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"))
_ENV_FILE = re.compile(
    r"\.?env([._-].*)?|.*\.env|\.envrc|\.flaskenv|\.dev\.vars|\.?secrets(\.toml)?"
)
_FOLDER_OF_ENV_FILES = re.compile(r"/\.?envs?(\.d)?(/\.[^/]+)?/[^/]+$")
_NO_ENV_FILE = re.compile(r"example|sample|template|\.(dist|py|[cm]?[jt]sx?|go|rb|rs|json|md)$")
_MOST_FOLDERS = 3000  # that are searched for env files, nearest first


def own_files(folder: Path) -> Iterator[str]:
    """Those of the whole repository, since a suite often has a folder of its own beside its app."""
    not_ignored = "--cached", "--others", "--exclude-standard"
    if not _listed_by_git(folder, *not_ignored):  # There is no repository, or it ignores this.
        yield from walk(folder)
    for name in _listed_by_git(folder, *not_ignored, ":/"):
        if not NEVER_OWN.isdisjoint(name.split("/")):
            continue
        if (folder / name).is_dir():  # a submodule, or a link
            yield from (os.path.join(name.rstrip("/"), inner) for inner in walk(folder / name))
        else:
            yield name


def ignored(folder: Path) -> list[str]:
    """The repository's files and folders that git ignores, by their paths from this folder."""
    which = "--others", "--ignored", "--exclude-standard", "--directory", ":/"
    return [name.rstrip("/") for name in _listed_by_git(folder, *which)]


def changed_files(folder: Path, commit: str) -> list[str]:
    """Those under the folder that differ from the commit, or are new."""
    edited = _listed_by_git(folder, "--name-only", "--relative", commit, "--", by="diff")
    return edited + _listed_by_git(folder, "--others", "--exclude-standard")


def _listed_by_git(folder: Path, *which: str, by: str = "ls-files") -> list[str]:
    command = ["git", by, "-z", *which]
    try:
        done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError:
        return []
    return [] if done.returncode else list(filter(None, os.fsdecode(done.stdout).split("\0")))


def walk(top: Path) -> Iterator[str]:
    """The files under a folder, without those of tools and installed packages."""
    visited = set()
    for folder, inner, names in os.walk(top, followlinks=True):
        real = os.path.realpath(folder)
        if real in visited or not MARKS_A_TOOLS_FOLDER.isdisjoint([*inner, *names]):
            inner.clear()
            continue
        visited.add(real)
        inner[:] = sorted(name for name in inner if name not in NEVER_OWN)
        own = (name for name in names if name not in NEVER_OWN)  # A submodule's .git is a file.
        yield from (os.path.relpath(os.path.join(folder, name), top) for name in own)


def top_of(root: Path) -> Path:
    """The top folder of its repository, or else the root itself."""
    return next((each for each in (root, *root.parents) if os.path.exists(each / ".git")), root)


def env_files(root: Path) -> Iterator[Path]:
    """All that an app may load: those above the root, and those anywhere in the repository."""
    for folder in root.parents:
        yield from env_files_in(folder)
    waiting = deque(dict.fromkeys([root, top_of(root)]))
    for _ in range(_MOST_FOLDERS):
        if not waiting:
            return
        folder = waiting.popleft()
        entries = _entries_of(folder)
        if MARKS_A_TOOLS_FOLDER.isdisjoint(entry.name for entry in entries):
            yield from _env_files_among(entries)
            inner = (
                e for e in entries if e.name not in NEVER_OWN and e.is_dir(follow_symlinks=False)
            )
            waiting += (path for entry in inner if (path := Path(entry)) != root)


def env_files_in(folder: Path) -> list[Path]:
    return _env_files_among(_entries_of(folder))


def _env_files_among(entries: list[os.DirEntry[str]]) -> list[Path]:
    named = (
        e for e in entries if _ENV_FILE.fullmatch(e.name) or _FOLDER_OF_ENV_FILES.search(e.path)
    )
    return [
        Path(each) for each in named if not _NO_ENV_FILE.search(each.name) and os.path.isfile(each)
    ]


def _entries_of(folder: Path) -> list[os.DirEntry[str]]:
    try:
        return sorted(os.scandir(folder), key=lambda entry: entry.name)
    except (OSError, ValueError):
        return []
