"""The files that the user's own code may depend on. Nobody can know which, so all of them count.

Left out are the files that git ignores, the suite itself, and the reports that heyllm wrote.
"""

import functools
import hashlib
import os
import re
import subprocess
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from heyllm_core.identity import code
from heyllm_core.matchers.match import as_list
from heyllm_core.model.cases import side_of
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.suite.endpoints import is_endpoint
from heyllm_core.suite.globs import find_files
from heyllm_core.suite.test_files import is_test_file
from heyllm_core.text import jsontext

_NEVER_OWN = frozenset((".git", ".heyllm", "__pycache__", "node_modules"))
_MARKS_A_TOOLS_FOLDER = frozenset(("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"))
_TOO_LARGE_TO_READ = 64 * 1024 * 1024
_OUR_REPORT = re.compile(
    rb'\{"type":"start","protocol":|\{"version":1,"(summary|at)":|## heyllm: '
    rb'|<\?xml[^>]*>\n<testsuites name="heyllm"|<!doctype html>(?s:.*)<title>heyllm: '
    rb'|\{\n  "metrics": \{\n    ".*": \{\n      "cases": \{'
    rb"|.+\n  (\xe2\x9c[\x93\x97]|\?) \S"  # the console's first result, in a log
)
_lock = threading.Lock()


def files_by_role(environment: CaseEnvironment) -> dict[str, str]:
    """A hash for the subject, judge and simulator, each only if it is the user's own code."""
    hashes = {}
    for role, settings in environment.case.get("providers", {}).items():
        if found := files_behind(settings, environment):
            hashes[side_of(role)] = found
    return hashes


def files_behind(provider: Mapping[str, Any], environment: CaseEnvironment) -> str | None:
    if not code.is_users_own(provider) and not (is_endpoint(provider) and "watch" in provider):
        return None
    return files_hash(environment, tuple(as_list(provider.get("watch", []))), _named_by(provider))


def _named_by(provider: Mapping[str, Any]) -> tuple[str, ...]:
    """The paths that its own script or module may have. They count, whatever `watch` says."""
    module = provider.get("function", provider.get("app", "")).partition(":")[0]
    words = [provider.get("command", ""), *map(str, provider.get("args", ()))]
    modules = [name.replace(".", "/") for name in (module, *words) if re.fullmatch(r"[\w.]+", name)]
    names = [*words, *(f"{name}{end}" for name in modules for end in (".py", "/__init__.py"))]
    own = (name for name in names if name and not os.path.isabs(name) and "\0" not in name)
    return tuple(os.path.normpath(os.path.join(provider.get("cwd", "."), name)) for name in own)


def files_hash(
    environment: CaseEnvironment, watch: tuple[str, ...] = (), named: tuple[str, ...] = ()
) -> str:
    """It is taken once for each layer, since an earlier layer may build files."""
    case = environment.case
    suite = case.get("suite", {})
    with _lock:
        return _hash(
            environment.root,
            watch,
            named,
            tuple(suite.get("files", ())),
            suite.get("discovered", False),
            case["layer"]["name"],
        )


@functools.lru_cache(maxsize=256)
def _hash(
    root: Path,
    watch: tuple[str, ...],
    named: tuple[str, ...],
    suite: tuple[str, ...],
    has_test_files: bool,
    _layer: str,
) -> str:
    if watch:
        found = (path for pattern in watch for path in watched_by(root, pattern))
        names = {os.path.relpath(path, root) for path in found}
    else:
        names = set(own_files(root)).difference(suite)
        names = {name for name in names if not (has_test_files and is_test_file(name))}
    contents = {name: _content(root / name) for name in names.union(named)}
    return jsontext.digest({name: each for name, each in contents.items() if each})[:16]


def watched_by(root: Path, pattern: str) -> list[Path]:
    """A folder stands for all that is in it."""
    if (root / pattern).is_dir():
        return [root / pattern / name for name in _walk(root / pattern)]
    return [path for path in find_files(root, pattern) if "__pycache__" not in path.parts]


def own_files(folder: Path) -> Iterator[str]:
    listed = _listed_by_git(folder, "--cached", "--others", "--exclude-standard")
    if not listed:  # There is no repository, or it ignores this whole folder.
        yield from _walk(folder)
    # A suite often has a folder of its own, beside the app that it tests.
    for name in {*listed, *_listed_by_git(folder, "--cached", ":/")}:
        if not _NEVER_OWN.isdisjoint(name.split("/")):
            continue
        if (folder / name).is_dir():  # a submodule, or a link
            yield from (os.path.join(name.rstrip("/"), inner) for inner in _walk(folder / name))
        else:
            yield name


def _listed_by_git(folder: Path, *which: str) -> list[str]:
    command = ["git", "ls-files", "-z", *which]
    try:
        done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError:
        return []
    return [] if done.returncode else list(filter(None, os.fsdecode(done.stdout).split("\0")))


def _walk(top: Path) -> Iterator[str]:
    visited = set()
    for folder, inner, names in os.walk(top, followlinks=True):
        real = os.path.realpath(folder)
        if real in visited or not _MARKS_A_TOOLS_FOLDER.isdisjoint([*inner, *names]):
            inner.clear()
            continue
        visited.add(real)
        inner[:] = sorted(name for name in inner if name not in _NEVER_OWN)
        yield from (os.path.relpath(os.path.join(folder, name), top) for name in names)


def is_our_report(start: bytes) -> bool:
    return _OUR_REPORT.match(start) is not None


def _content(path: Path) -> str | None:
    """None if it does not count. An empty file may be a report that is about to be written."""
    try:
        status = path.stat()
        if not path.is_file() or not (status.st_size or path.suffix == ".py"):
            return None
        return _digest(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError:
        return None


@functools.cache
def _digest(path: Path, size: int, written: int, _changed: int) -> str | None:
    with path.open("rb") as file:
        if is_our_report(file.read(1000)):
            return None
        if size > _TOO_LARGE_TO_READ:
            return f"{size} bytes, written at {written}"
        file.seek(0)
        return hashlib.file_digest(file, "sha256").hexdigest()
