"""The files that the user's own code may depend on. Nobody can know which, so all of them count.

Left out are the suite itself, the reports that heyllm wrote, and the files that git ignores. These
hashes are the same in every clone; `machine` covers what is not.
"""

import contextlib
import functools
import hashlib
import os
import re
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from heyllm_core.identity import code
from heyllm_core.identity.contents import content_hash, unchanged_reports
from heyllm_core.matchers.match import as_list
from heyllm_core.model.cases import side_of
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.runtime.project_tree import NEVER_OWN, own_files, walk
from heyllm_core.suite.endpoints import is_endpoint
from heyllm_core.suite.finding import find_files, is_test_file
from heyllm_core.text import jsontext

_EMPTY = hashlib.sha256().hexdigest()
_lock = threading.Lock()


class _Hashes(NamedTuple):
    contents: str
    exact: str  # It also covers empty files, and which files may be run.


def files_by_role(environment: CaseEnvironment) -> dict[str, str]:
    """A hash for the subject, judge and simulator, each only if it is the user's own code."""
    hashes = {}
    for role, settings in environment.case.get("providers", {}).items():
        if found := files_behind(settings, environment):
            hashes[side_of(role)] = found
    return hashes


def has_files(provider: Mapping[str, Any]) -> bool:
    return code.is_users_own(provider) or (is_endpoint(provider) and "watch" in provider)


def files_behind(provider: Mapping[str, Any], environment: CaseEnvironment) -> str | None:
    return _hashes(environment, provider).contents if has_files(provider) else None


def _named_by(provider: Mapping[str, Any]) -> tuple[str, ...]:
    """The paths that its own script or module may have. They count, whatever `watch` says."""
    module = provider.get("function", provider.get("app", "")).partition(":")[0]
    words = [provider.get("command", ""), *map(str, provider.get("args", ()))]
    modules = [name.replace(".", "/") for name in (module, *words) if re.fullmatch(r"[\w.]+", name)]
    names = [*words, *(f"{name}{end}" for name in modules for end in (".py", "/__init__.py"))]
    own = (name for name in names if name and not os.path.isabs(name) and "\0" not in name)
    return tuple(os.path.normpath(os.path.join(provider.get("cwd", "."), name)) for name in own)


def files_hash(environment: CaseEnvironment) -> str:
    return _hashes(environment, None).contents


def exact_files_hash(
    environment: CaseEnvironment, provider: Mapping[str, Any] | None = None
) -> str:
    """For deciding that two versions are the same."""
    return _hashes(environment, provider).exact


def files_among(
    names: frozenset[str], environment: CaseEnvironment, provider: Mapping[str, Any] | None = None
) -> frozenset[str]:
    """Of these paths from the root, those that the hash of the same provider would cover."""
    watch = tuple(as_list(provider.get("watch", []))) if provider else ()
    has_test_files = environment.case.get("suite", {}).get("discovered", False)
    named, left_out = _named_by(provider) if provider else (), not_the_apps(environment)
    return _among(names, environment.root, watch, named, left_out, has_test_files)


@functools.lru_cache(maxsize=256)
def _among(
    names: frozenset[str],
    root: Path,
    watch: tuple[str, ...],
    named: tuple[str, ...],
    left_out: tuple[str, ...],
    has_test_files: bool,
) -> frozenset[str]:
    # Nothing tells whether a file that is gone was covered.
    own = (name for name in names if NEVER_OWN.isdisjoint(name.split("/")))
    gone = {name for name in own if not os.path.lexists(root / name)}.difference(left_out)
    return names & (_names(root, watch, left_out, has_test_files).union(named)) | gone


def _names(
    root: Path, watch: tuple[str, ...], left_out: tuple[str, ...], has_test_files: bool
) -> set[str]:
    if not watch:
        return _names_of_all(root, left_out, has_test_files)
    found = (path for pattern in watch for path in watched_by(root, pattern))
    return {os.path.relpath(path, root) for path in found} - unchanged_reports(root)


def not_the_apps(environment: CaseEnvironment) -> tuple[str, ...]:
    """The suite's own files, and those that this run writes its reports to."""
    suite = environment.case.get("suite", {})
    return (*suite.get("files", ()), *suite.get("reports", ()))


def _hashes(environment: CaseEnvironment, provider: Mapping[str, Any] | None) -> _Hashes:
    """They are taken once for each layer, since an earlier layer may build files."""
    watch = tuple(as_list(provider.get("watch", []))) if provider else ()
    named = _named_by(provider) if provider else ()
    case = environment.case
    has_test_files, layer = case.get("suite", {}).get("discovered", False), case["layer"]["name"]
    with _lock:
        return _hash(
            environment.root, watch, named, not_the_apps(environment), has_test_files, layer
        )


@functools.lru_cache(maxsize=256)
def _hash(
    root: Path,
    watch: tuple[str, ...],
    named: tuple[str, ...],
    left_out: tuple[str, ...],
    has_test_files: bool,
    _layer: str,
) -> _Hashes:
    names = _names(root, watch, left_out, has_test_files)
    contents = {
        name: each for name in sorted(names.union(named)) if (each := content_hash(root / name))
    }
    filled = {n: each for n, each in contents.items() if each != _EMPTY or n.endswith(".py")}
    programs = [name for name in contents if os.access(root / name, os.X_OK)]
    return _Hashes(jsontext.digest(filled)[:16], jsontext.digest([contents, programs])[:16])


def _names_of_all(root: Path, left_out: tuple[str, ...], has_test_files: bool) -> set[str]:
    names = set(own_files(root)).difference(left_out, unchanged_reports(root))
    return {name for name in names if not (has_test_files and is_test_file(name))}


class FileDates(NamedTuple):
    """For `--resume`, which must tell an edit from a file that the run itself wrote."""

    older: str  # a hash of the files that were there before the run
    last_change: float  # to any file


def file_dates(environment: CaseEnvironment, run_began: float) -> FileDates:
    case = environment.case
    has_test_files, layer = case.get("suite", {}).get("discovered", False), case["layer"]["name"]
    with _lock:
        return _dates(environment.root, not_the_apps(environment), has_test_files, run_began, layer)


@functools.lru_cache(maxsize=256)
def _dates(
    root: Path, left_out: tuple[str, ...], has_test_files: bool, run_began: float, _layer: str
) -> FileDates:
    older, last_change = [], 0.0
    for name in sorted(_names_of_all(root, left_out, has_test_files)):
        with contextlib.suppress(OSError):
            status = (root / name).stat()
            last_change = max(last_change, status.st_ctime)
            if status.st_ctime < run_began:
                older.append([name, status.st_size, status.st_mtime_ns])
    return FileDates(jsontext.digest(older)[:16], last_change)


def watched_by(root: Path, pattern: str) -> list[Path]:
    """A folder stands for all that is in it."""
    if (root / pattern).is_dir():
        return [root / pattern / name for name in walk(root / pattern)]
    return [path for path in find_files(root, pattern) if "__pycache__" not in path.parts]
