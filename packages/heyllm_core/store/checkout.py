"""A project as of a git ref, in a temporary folder where its own code can run.

It borrows what git does not hold from the working tree. Links and installs that lead back to the
working tree are pointed at the checkout, or the old version would quietly run today's code.
"""

import contextlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from heyllm_core.cli import lifecycle, programs
from heyllm_core.errors import Refusal
from heyllm_core.model.cases import Case
from heyllm_core.store import git
from heyllm_core.text import jsontext

_VENVS = (".venv", "venv")
_OF_TOOLS = re.compile(r"(^|/)(\.|__pycache__|node_modules|venv$)|\.(pyc|log|egg-info)$")


class Checkout:
    def __init__(self, ref: str, root: Path) -> None:
        """`root` is that of the project in the working tree. It lasts until this process ends."""
        self._ref = ref
        self._todays_root = root
        self._todays_top = git.top_folder(ref, root)
        self._top = Path(tempfile.mkdtemp(prefix="heyllm-checkout-"))
        lifecycle.at_exit(lambda: shutil.rmtree(self._top, ignore_errors=True))
        git.export(ref, self._todays_top, self._top)
        git.track_all(self._top)
        self.root = self.path_of(root)
        self.root.mkdir(parents=True, exist_ok=True)
        for folder in dict.fromkeys((self._todays_top, root.resolve())):
            self._borrow_modules(folder / "node_modules", self.path_of(folder) / "node_modules")
            for name in _VENVS:
                if (folder / name).exists() and not (self.path_of(folder) / name).exists():
                    (self.path_of(folder) / name).symlink_to(folder / name)

    def path_of(self, todays: Path) -> Path:
        if not todays.resolve().is_relative_to(self._todays_top):
            raise Refusal(f"{todays} is outside the git repository, so {self._ref} cannot have it")
        return self._top / todays.resolve().relative_to(self._todays_top)

    def cases(self, like: Case, targets: Sequence[str], *, quiet: bool) -> dict[str, Case]:
        """By id. `like` is a case of today's suite; `targets` start at the root."""
        suite, options = like.get("suite", {}), dict[str, object]()
        options["profile"] = suite.get("profile")
        if not suite.get("discovered"):
            options["config"] = self.root / (suite.get("config") or "")
        stream = programs.lint(options, "--", *targets, quiet=quiet, cwd=self.root)
        if stream is None:
            raise Refusal(f"{self._ref} has no valid suite")
        todays_env_files = like.get("settings", {}).get("envFile", ())
        cases, python_path = programs.cases_in(stream), self._python_path(like)
        for case in cases.values():
            names = dict.fromkeys([*case["settings"]["envFile"], *todays_env_files])
            case["settings"]["envFile"] = [self._env_file(name) for name in names]
            case["suite"]["pythonPath"] = python_path
        return cases

    def lacks(self) -> list[str]:
        """What git ignores in the working tree, and is neither borrowed nor a tool's own."""
        names = (name.rstrip("/") for name in git.ignored(self._todays_root))
        return [name for name in names if not _OF_TOOLS.search(name)]

    def _env_file(self, name: str) -> str:
        """Today's, unless git holds it. It seldom does, since such files hold keys."""
        return str(self.root / name if (self.root / name).is_file() else self._todays_root / name)

    def _is_source(self, path: Path) -> bool:
        """Whether git had this place of the working tree at the ref."""
        real = path.resolve()
        if not real.is_relative_to(self._todays_top):
            return False
        parts = real.relative_to(self._todays_top).parts
        return {"node_modules", *_VENVS}.isdisjoint(parts) and self.path_of(real).exists()

    def _borrow_modules(self, todays: Path, ours: Path) -> None:
        """A workspace's own packages are links from here into the working tree."""
        if not todays.is_dir() or ours.exists():
            return
        ours.mkdir()
        for entry in todays.iterdir():
            if entry.name.startswith("@"):
                self._borrow_modules(entry, ours / entry.name)
            else:
                is_own = entry.is_symlink() and self._is_source(entry)
                (ours / entry.name).symlink_to(self.path_of(entry) if is_own else entry)

    def _python_path(self, like: Case) -> list[str]:
        prefixes = [top / name for top in (self._todays_top, self._todays_root) for name in _VENVS]
        pythons = [sys.executable, shutil.which("python3"), like.get("settings", {}).get("python")]
        prefixes += [(self._todays_root / python).parent.parent for python in pythons if python]
        sources = [Path(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep)]
        for prefix in dict.fromkeys(prefixes):
            for site in prefix.glob("lib/python*/site-packages"):
                sources += _installed_from(site)
        own = (path for path in sources if path.is_absolute() and self._is_source(path))
        return list(dict.fromkeys(str(self.path_of(path)) for path in own))


def _installed_from(site: Path) -> Iterator[Path]:
    """The folders that packages were installed from, with `pip install -e` or without."""
    for file in site.glob("*.pth"):
        with contextlib.suppress(OSError, ValueError):
            yield from (Path(line) for line in file.read_text().splitlines() if line[:1] == "/")
    for file in site.glob("*.dist-info/direct_url.json"):
        with contextlib.suppress(OSError, ValueError, LookupError):
            folder = Path(unquote(urlsplit(jsontext.loads(file.read_bytes())["url"]).path))
            yield from (folder / "src", folder)
