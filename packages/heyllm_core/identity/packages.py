"""The installed versions of the packages that a project uses, and of those that they need.

Whatever else is installed differs from machine to machine, and says nothing of the app.
"""

import contextlib
import functools
import os
import re
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from heyllm_core.identity.machine import site_packages
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime import project_tree
from heyllm_core.runtime.environment import CaseEnvironment
from heyllm_core.text import jsontext

if TYPE_CHECKING:
    from importlib.metadata import Distribution

_IMPORT = re.compile(rb"(?m)^[ \t]*(?:from[ \t]+(\w+)[\w.]*[ \t]+import|import[ \t]+(\w[\w., ]*))")
_OF_TESTS = re.compile(r"(^|/)(tests?/|test_[^/]*$|conftest\.py$)")
_lock = threading.Lock()


def listed(environment: CaseEnvironment) -> str:
    """As a baseline holds them: a line for each, with its name and its version."""
    return "\n".join(f"{name} {version}" for name, version in sorted(_of(environment).items()))


def upgrades(baseline: JsonObject, environment: CaseEnvironment) -> dict[str, tuple[str, str]]:
    """The old and the new version of each that has both."""
    then = dict(line.rpartition(" ")[::2] for line in baseline.get("packages", "").splitlines())
    now = _of(environment) if then else {}
    return {name: (then[name], now[name]) for name in now if then.get(name, now[name]) != now[name]}


def _of(environment: CaseEnvironment) -> dict[str, str]:
    with _lock:
        return _versions(environment.root, environment.case.get("settings", {}).get("python"))


@functools.cache
def _versions(root: Path, python: str | None) -> dict[str, str]:
    """Those that the project names itself come first."""
    files = list(project_tree.own_files(root))
    found = _of_python(root, python, [name for name in files if name.endswith(".py")])
    for manifest in (name for name in files if os.path.basename(name) == "package.json"):
        for name, version in _of_node((root / manifest).parent).items():
            found.setdefault(
                name if found.get(name, version) == version else f"npm:{name}", version
            )
    return found


def _of_python(root: Path, python: str | None, files: list[str]) -> dict[str, str]:
    imported = set(_imports_in(root, files)) - set(sys.stdlib_module_names)
    if not imported:
        return {}
    from importlib.metadata import distributions

    folders = [root / each for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]
    installed: dict[str, Distribution] = {}
    for each in distributions(path=list(map(str, [*folders, *site_packages(root, python)]))):
        installed.setdefault(_normal(each.name or ""), each)
    waiting = [n for n, each in sorted(installed.items()) if imported & _modules_of(n, each)]
    found: dict[str, str] = {}
    while waiting:
        if (name := waiting.pop(0)) in installed and name not in found and name != "heyllm":
            found[name] = installed[name].version
            needs = (each for each in installed[name].requires or () if "extra ==" not in each)
            waiting += (_normal(re.split(r"[^\w.-]", each)[0]) for each in needs)
    return found


def _imports_in(root: Path, files: list[str]) -> Iterator[str]:
    for name in (name for name in files if not _OF_TESTS.search(name)):
        with contextlib.suppress(OSError):
            for one, several in _IMPORT.findall((root / name).read_bytes()):
                names = (
                    [one]
                    if one
                    else [each.split()[0] for each in several.split(b",") if each.strip()]
                )
                yield from (each.partition(b".")[0].decode() for each in names)


def _modules_of(name: str, package: "Distribution") -> set[str]:
    paths = (line.partition(",")[0] for line in (package.read_text("RECORD") or "").splitlines())
    return {name.replace("-", "_"), *(path.partition("/")[0].removesuffix(".py") for path in paths)}


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _of_node(folder: Path) -> dict[str, str]:
    own = _manifest_in(folder)
    waiting = [(name, folder) for name in sorted(own.get("dependencies") or ())]
    found: dict[str, str] = {}
    while waiting:
        name, importer = waiting.pop(0)
        places = (each / "node_modules" / name for each in (importer, *importer.parents))
        if name not in found and (place := next(filter(Path.is_dir, places), None)):
            manifest = _manifest_in(place)
            found[name] = str(manifest.get("version", ""))
            # pnpm keeps what a package needs beside the folder that its link leads to.
            waiting += ((each, place.resolve()) for each in manifest.get("dependencies") or ())
    return found


def _manifest_in(folder: Path) -> JsonObject:
    with contextlib.suppress(OSError, ValueError):
        if isinstance(manifest := jsontext.loads((folder / "package.json").read_bytes()), dict):
            return manifest
    return {}
