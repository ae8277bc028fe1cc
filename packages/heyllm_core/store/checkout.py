"""A project as of a git ref, in a temporary folder where its own code can run.

It borrows what git does not hold from the working tree. Links, paths and installs that lead back
to the working tree are pointed at the checkout, or the old version would quietly run today's code.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from heyllm_core.cli import lifecycle, programs
from heyllm_core.errors import Refusal
from heyllm_core.identity import contents
from heyllm_core.identity.machine import VENVS, is_of_a_tool, source_folders
from heyllm_core.model.cases import Case
from heyllm_core.runtime import project_tree
from heyllm_core.runtime.env_vars import EnvVars
from heyllm_core.store import git


class Checkout:
    def __init__(self, ref: str, root: Path) -> None:
        """`root` is that of the project in the working tree. It lasts until this process ends."""
        self._ref = ref
        self._todays_root = root
        self._todays_top = git.top_folder(ref, root)
        self._top = Path(tempfile.mkdtemp(prefix="heyllm-checkout-")).resolve()
        lifecycle.at_exit(lambda: shutil.rmtree(self._top, ignore_errors=True))
        git.export(ref, self._todays_top, self._top)
        self.changed = git.changed_since(ref, self._todays_top)  # by their paths from the top
        self._redirect_links()
        self._redirect_paths()
        git.track_all(self._top)
        self.root = self.path_of(root)
        self.root.mkdir(parents=True, exist_ok=True)
        # Each package of a monorepo may have modules of its own.
        ignored = (self._todays_top / name for name in project_tree.ignored(self._todays_top))
        packages = [path.parent for path in ignored if path.name in ("node_modules", *VENVS)]
        for folder in dict.fromkeys((self._todays_top, root.resolve(), *packages)):
            if not self.path_of(folder).is_dir():
                continue
            self._borrow_modules(folder / "node_modules", self.path_of(folder) / "node_modules")
            for name in VENVS:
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
        variables: dict[str, dict[str, str]] = {}
        for case in cases.values():
            names = dict.fromkeys([*case["settings"]["envFile"], *todays_env_files])
            case["settings"]["envFile"] = [self._env_file(name) for name in names]
            case["suite"]["pythonPath"] = python_path
            python = case["settings"].get("python", "")
            if "/" in python and not (self.root / python).exists():  # git seldom holds it.
                case["settings"]["python"] = os.path.abspath(self._todays_root / python)
            if (layer := case["layer"]["name"]) not in variables:
                variables[layer] = self._redirected_variables(case)
            case["suite"]["variables"] = variables[layer]
            # What today's suite forbids is forbidden for old code too.
            case["settings"]["triage"] = like.get("settings", {}).get("triage", {})
        return cases

    def both_versions(self, name: str) -> tuple[Path, Path]:
        """Of a file, by its path from the top: the old one and today's."""
        return self._top / name, self._todays_top / name

    def lacks(self) -> list[str]:
        """What git ignores in the working tree, and is neither borrowed nor a tool's own."""
        top, root = self._todays_top, self._todays_root
        reports = {os.path.realpath(root / name) for name in contents.unchanged_reports(root)}
        return [
            name
            for name in project_tree.ignored(top)
            if not (is_of_a_tool(top / name) or os.path.lexists(self._top / name))
            and project_tree.NEVER_OWN.isdisjoint(name.split("/"))
            and str(top / name) not in reports
        ]

    def borrow_what_it_lacks(self) -> None:
        """Not for a comparison, since such files may have been built from today's code."""
        for name in self.lacks():
            (self._top / name).parent.mkdir(parents=True, exist_ok=True)
            (self._top / name).symlink_to(self._todays_top / name)

    def _leads_to_a_change(self, path: str) -> bool:
        """Whether a path names a changed file of the working tree, or a folder with one."""
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(self._todays_top):
            return False
        return any((self._todays_top / name).is_relative_to(real) for name in self.changed)

    def _redirect_links(self) -> None:
        """A link that leaves the checkout must lead where it does from the working tree."""
        for folder, inner, names in os.walk(self._top):
            for link in filter(Path.is_symlink, (Path(folder, name) for name in (*inner, *names))):
                written = os.readlink(link)
                if Path(os.path.normpath(link.parent / written)).is_relative_to(self._top):
                    continue
                todays = Path(
                    os.path.normpath(
                        self._todays_top / link.parent.relative_to(self._top) / written
                    )
                )
                real = Path(os.path.realpath(todays))
                is_own = real.is_relative_to(self._todays_top) and self._is_source(real)
                link.unlink()
                link.symlink_to(self.path_of(real) if is_own else todays)

    def _redirect_paths(self) -> None:
        """For a suite or code that names a file of the project by its absolute path."""
        top = str(self._todays_top)
        written = re.compile(
            rb"(?<![\w./-])%b((?:/[\w.@+-]+)*)(?![\w.@+-])" % re.escape(os.fsencode(top))
        )

        def redirected(found: re.Match[bytes]) -> bytes:
            path = os.fsdecode(found[0])
            # Under a top such as /app, a folder's path may as well be a route of a web server.
            is_a_path = os.path.isfile(path) or len(self._todays_top.parts) > 2
            is_moved = is_a_path and self._leads_to_a_change(path)
            return os.fsencode(self._top) + found[1] if is_moved else found[0]

        for name in git.files_holding(top, self._ref, self._todays_top):
            if not (file := self._top / name).is_symlink():
                file.write_bytes(written.sub(redirected, file.read_bytes()))

    def _redirected_variables(self, case: Case) -> dict[str, str]:
        """Those that hold a path into the working tree, as GITHUB_WORKSPACE does."""
        env_vars = EnvVars(self.root, case["settings"]["envFile"])
        redirected = {}
        for name in (*os.environ, *case["layer"].get("env", ())):
            old = (env_vars.get(name) or "").split(os.pathsep)
            new = [
                str(self.path_of(Path(path)))
                if os.path.isabs(path) and self._leads_to_a_change(path)
                else path
                for path in old
            ]
            if new != old and name not in ("HOME", "PYTHONPATH") and not name.startswith("GIT_"):
                redirected[name] = os.pathsep.join(new)
        return redirected

    def _env_file(self, name: str) -> str:
        """Today's, unless git holds it. It seldom does, since such files hold keys."""
        return str(self.root / name if (self.root / name).is_file() else self._todays_root / name)

    def _is_source(self, path: Path) -> bool:
        """Whether git had this place of the working tree at the ref."""
        real = path.resolve()
        if not real.is_relative_to(self._todays_top):
            return False
        parts = real.relative_to(self._todays_top).parts
        return {"node_modules", *VENVS}.isdisjoint(parts) and self.path_of(real).exists()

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
        sources = source_folders(self._todays_root, like.get("settings", {}).get("python"))
        own = (path for path in sources if path.is_absolute() and self._is_source(path))
        return list(dict.fromkeys(str(self.path_of(path)) for path in own))
