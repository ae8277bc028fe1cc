"""Which of the user's own code stands behind a provider or a reducer."""

import contextlib
import functools
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from heyllm_core.matchers.functions import targets_in
from heyllm_core.matchers.match import as_list
from heyllm_core.suite.endpoints import has_own_server
from heyllm_core.text import encoding, jsontext

_SOURCE_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb")


def is_users_own(provider: Mapping[str, Any]) -> bool:
    """Whether we run it from the project's files. An endpoint is, if its layer starts it."""
    return provider.get("kind") in ("python", "command") or has_own_server(provider)


def code_hash(provider: Mapping[str, Any], root: Path, suite: Sequence[str] = ()) -> str | None:
    """A hash of the user's own code behind a provider, if there is any, without the suite's."""
    if "watch" in provider:  # The user has said which files count.
        return None
    if provider["kind"] == "python" or "app" in provider:
        return python_hash(root, tuple(suite))
    scripts = source_files(provider, root) if provider["kind"] == "command" else None
    return jsontext.digest(scripts)[:16] if scripts else None


def is_among(names: Collection[str], provider: Mapping[str, Any], root: Path) -> bool:
    """Whether `code_hash` covers any of these paths from the root."""
    if provider["kind"] == "python" or "app" in provider:
        return any(name.endswith(".py") and not name.startswith("..") for name in names)
    scripts = (
        os.path.join(provider.get("cwd", "."), name) for name in source_files(provider, root)
    )
    return any(os.path.normpath(script) in names for script in scripts)


@functools.cache
def python_hash(root: Path, but: tuple[str, ...] = ()) -> str:
    """A function may import any of the project's code, so an edit to any of it is a change."""
    sources = sources_in(root, (".py",), but)
    return jsontext.digest([jsontext.digest(text) for text in sources])[:16]


def tool_names_of(
    provider: Mapping[str, Any], root: Path, *, is_an_app: bool = False
) -> Callable[[], set[str]] | None:
    """For an agent: gives all that may name a tool of its own. None for any other provider."""
    is_agent = is_an_app or provider.get("kind") in ("python", "http")
    return functools.partial(_names_in_code, root) if is_agent else None


@functools.cache
def _names_in_code(root: Path) -> set[str]:
    named = re.compile(r"""\b(?:def|function) (\w+)|["']([\w.-]+)["']""")
    return {a or b for text in sources_in(root, _SOURCE_SUFFIXES) for a, b in named.findall(text)}


def sources_in(root: Path, suffixes: tuple[str, ...], but: Sequence[str] = ()) -> Iterator[str]:
    """The text of the project's own files of these sorts. `but` has paths from the root."""
    left_out = {os.path.normpath(root / name) for name in but}
    for folder, inner, names in os.walk(root):
        is_foreign = "pyvenv.cfg" in names or "conda-meta" in inner
        own = (name for name in inner if name[0] != "." and name != "node_modules")
        inner[:] = [] if is_foreign else sorted(own)
        for name in sorted(name for name in names if name.endswith(suffixes)):
            if os.path.normpath(os.path.join(folder, name)) in left_out:
                continue
            with contextlib.suppress(OSError):
                yield Path(folder, name).read_text("latin-1")


def source_files(settings: Mapping[str, Any], folder: Path) -> dict[str, str]:
    """The text of the scripts that a reducer or a command provider names, by name."""
    cwd = folder / settings.get("cwd", ".")
    words = [settings.get("command", ""), *as_list(settings.get("args", []))]
    paths = {str(word): cwd / str(word) for word in words if str(word).endswith(_SOURCE_SUFFIXES)}
    if "/" in (command := settings.get("command", "")) and not os.path.isabs(command):
        paths[command] = cwd / command
    if "module" in settings:
        paths = {settings["module"]: folder / settings["module"]}
    sources = {}
    for name, path in paths.items():
        try:
            sources[name] = encoding.decode(path.read_bytes(), strict=False)
        except (OSError, ValueError):
            continue  # running it will say what is wrong
    return sources


def check_sources(spec: Mapping[str, Any], folder: Path) -> dict[str, str]:
    """The text of the files that a case's `$check`s name."""
    sources: dict[str, str] = {}
    for file in {target.file for _, target in targets_in(spec)}:
        sources |= source_files({"module": file}, folder)
    return sources
