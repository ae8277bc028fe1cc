"""What the user's own code may depend on besides the project's files.

That is its installed packages, its environment, and the files that git ignores. These differ from
machine to machine, so their hashes are kept only in the local store.
"""

import contextlib
import functools
import itertools
import math
import os
import re
import shutil
import sys
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from heyllm_core.identity import contents
from heyllm_core.identity.contents import content_hash
from heyllm_core.identity.project_files import exact_files_hash, has_files, not_the_apps
from heyllm_core.runtime import project_tree
from heyllm_core.runtime.env_secrets import ends_like_a_secret
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.text import jsontext
from heyllm_core.text.key_shapes import looks_random

VENVS = (".venv", "venv")
# Shells, terminals and CI services set these anew all the time, and no app acts on them.
BOOKKEEPING = re.compile(
    r"_|(OLD)?PWD|SHLVL|HOSTNAME|COLUMNS|LINES|WINDOWID|STY|PS\d|M(AKE\w*|FLAGS)|(NO|FORCE)_COLOR"
    r"|INVOCATION_ID|JOURNAL_STREAM|GIT_(INDEX_FILE|PREFIX|EXEC_PATH|EDITOR|(AUTHOR|COMMITTER)_\w+)"
    r"|(COLORTERM|TERM|ITERM|TMUX|SSH|XDG|DBUS|GPG|VSCODE|KITTY|WEZTERM|WT|WSL|DIRENV|PYTEST|HEYLLM"
    r"|GITHUB|RUNNER|ACTIONS|CI|GITLAB|CIRCLE|BUILDKITE)(_\w*)?|BUILD_(ID|NUMBER|URL|TAG)"
)
_NARROWS = "(the provider's `watch` narrows which count)"
_PROJECT_FILES = f"a file of the project {_NARROWS}"
_LITTER = re.compile(r"(^|/)\.(DS_Store|coverage|idea|vscode)$|\.(log|pyc|swp|egg-info)$")
_MOST_IGNORED = 20_000  # files; with more, nothing is taken to be unchanged
_LARGEST_READ = 256 * 1024
_lock = threading.Lock()


def parts_behind(provider: Mapping[str, Any], environment: CaseEnvironment) -> dict[str, str]:
    """Hashes of all that may change a provider's replies, if it is the user's own code."""
    if not has_files(provider):
        return {}
    files = {_PROJECT_FILES: exact_files_hash(environment, provider)}
    return files if "watch" in provider else files | machine_parts(environment)


def machine_parts(environment: CaseEnvironment, *, since: float | None = None) -> dict[str, str]:
    """A hash of each, under a name for a person to read.

    With `since`, ignored files that were written after that time are left out, as a run's own
    products. One that was there before, and is edited or removed, still changes the hash.
    """
    case = environment.case
    python, layer = case.get("settings", {}).get("python"), case["layer"]["name"]
    with _lock:
        return _parts(environment.root, python, not_the_apps(environment), since, layer)


@functools.lru_cache(maxsize=256)
def _parts(
    root: Path, python: str | None, left_out: tuple[str, ...], since: float | None, _layer: str
) -> dict[str, str]:
    ignored = project_tree.ignored(root)
    # A key may be renewed, and decides only whether an answer comes.
    variables = {
        name: value
        for name, value in os.environ.items()
        if not BOOKKEEPING.fullmatch(name)
        and not (ends_like_a_secret(name) and looks_random(value))
    }
    found = {
        "the installed packages": _hash_of(root, _package_lists(root, python, ignored)),
        "a package that is linked from outside": _dates_of(_linked_sources(root, python)),
        "a variable of the environment": jsontext.digest(sorted(variables.items()))[:16],
    }
    if (files := _ignored_files(root, ignored, left_out)) is None:
        return found | {"perhaps one of the many files that git ignores": os.urandom(8).hex()}
    paths = (root / name for name in files if since is None or _is_older(root / name, since))
    return found | {f"a file that git ignores {_NARROWS}": _hash_of(root, paths)}


def is_of_a_tool(path: Path) -> bool:
    """Whether it is a cache, a log or a folder of installed packages."""
    if path.name in project_tree.NEVER_OWN or _LITTER.search(path.name):
        return True
    return any(os.path.exists(path / mark) for mark in project_tree.MARKS_A_TOOLS_FOLDER)


def site_packages(root: Path, python: str | None) -> list[Path]:
    """Those of each interpreter that the project's code may run under, the likeliest first."""
    named = [(root / (shutil.which(python) or python)).parent.parent] if python else []
    venvs = [top / name for top in (root, project_tree.top_of(root)) for name in VENVS]
    programs = filter(None, [sys.executable, shutil.which("python3")])
    prefixes = [*named, *venvs, *((root / program).parent.parent for program in programs)]
    return [site for prefix in dict.fromkeys(prefixes) for site in _sites_in(prefix)]


def source_folders(root: Path, python: str | None) -> list[Path]:
    """Those on PYTHONPATH, and those that packages were installed from, editable or not."""
    folders = [Path(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    for site in site_packages(root, python):
        for file in site.glob("*.pth"):
            with contextlib.suppress(OSError, ValueError):
                folders += (Path(line) for line in file.read_text().splitlines() if line[:1] == "/")
        for file in site.glob("*.dist-info/direct_url.json"):
            with contextlib.suppress(OSError, ValueError, LookupError):
                folder = Path(unquote(urlsplit(jsontext.loads(file.read_bytes())["url"]).path))
                folders += folder / "src", folder
    return folders


def _linked_sources(root: Path, python: str | None) -> Iterator[Path]:
    """The files of packages that are worked on outside the repository. heyllm's are no app's."""
    top, ours = project_tree.top_of(root).resolve(), Path(__file__).resolve()
    links = [*root.glob("node_modules/*"), *root.glob("node_modules/@*/*")]
    folders = {(root / each).resolve() for each in (*source_folders(root, python), *links)}
    for folder in sorted(folders):
        is_ours = ours.is_relative_to(folder) or folder.is_relative_to(top)
        if not is_ours and not top.is_relative_to(folder) and folder.is_dir():
            yield from (folder / name for name in project_tree.own_files(folder))


def _dates_of(paths: Iterator[Path]) -> str:
    listed = list(itertools.islice(paths, _MOST_IGNORED + 1))
    if len(listed) > _MOST_IGNORED:
        return os.urandom(8).hex()  # The change may be in a file that was not looked at.
    return jsontext.digest(sorted((str(path), content_hash(path, 0) or "") for path in listed))[:16]


def last_ignored_change(environment: CaseEnvironment) -> float:
    """When a file that git ignores was last written. An empty one is a lock or a flag."""
    return _last_ignored_change(
        environment.root, not_the_apps(environment), environment.case["layer"]["name"]
    )


@functools.lru_cache(maxsize=256)
def _last_ignored_change(root: Path, left_out: tuple[str, ...], _layer: str) -> float:
    if (files := _ignored_files(root, project_tree.ignored(root), left_out)) is None:
        return math.inf  # Any of them may have changed just now.
    last = 0.0
    for name in files:
        with contextlib.suppress(OSError):
            status = (root / name).stat()
            last = max(last, status.st_ctime if status.st_size else 0)
    return last


def _sites_in(prefix: Path) -> list[Path]:
    return sorted(prefix.glob("lib/python*/site-packages"))


def _package_lists(root: Path, python: str | None, ignored: list[str]) -> Iterator[Path]:
    """The files that change with any install. To read every installed file would take too long."""
    folders = [root / name for name in ignored if (root / name).is_dir()]
    for site in [*site_packages(root, python), *(s for each in folders for s in _sites_in(each))]:
        yield from (*site.glob("*.dist-info/RECORD"), *site.glob("*.py"), *site.glob("*.pth"))
    for modules in (
        each for each in (root / "node_modules", *folders) if each.name == "node_modules"
    ):
        yield from (*modules.glob("*/package.json"), *modules.glob("@*/*/package.json"))
        yield from (modules / ".package-lock.json", modules / ".pnpm" / "lock.yaml")


def _ignored_files(root: Path, ignored: list[str], left_out: tuple[str, ...]) -> set[str] | None:
    """Those that an app may read, or None if there are too many to look at."""
    files = set(itertools.islice(_files_among(root, ignored), _MOST_IGNORED + 1))
    if len(files) > _MOST_IGNORED:
        return None
    return files.difference(left_out, contents.unchanged_reports(root))


def _files_among(root: Path, ignored: list[str]) -> Iterator[str]:
    for name in ignored:
        path = root / name
        if is_of_a_tool(path) or not project_tree.NEVER_OWN.isdisjoint(name.split("/")):
            continue
        if path.is_dir():
            inner = (each for each in project_tree.walk(path) if not _LITTER.search(each))
            yield from (os.path.normpath(os.path.join(name, each)) for each in inner)
        else:
            yield name


def _is_older(path: Path, time: float) -> bool:
    with contextlib.suppress(OSError):
        return path.stat().st_ctime < time
    return False


def _hash_of(root: Path, paths: Iterator[Path]) -> str:
    hashes = {os.path.relpath(path, root): content_hash(path, _LARGEST_READ) for path in paths}
    return jsontext.digest(sorted((name, each) for name, each in hashes.items() if each))[:16]
