"""A case's surroundings on this machine: its root, variables, secrets and providers."""

import functools
import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from heyllm_core.errors import Unverified
from heyllm_core.model.cases import Case
from heyllm_core.model.values import JsonObject
from heyllm_core.runtime.child_settings import ChildSettings
from heyllm_core.runtime.env_vars import EnvVars
from heyllm_core.runtime.project_tree import env_files_in
from heyllm_core.suite.templates import PLACEHOLDER, mentions
from heyllm_core.text import secrets
from heyllm_core.text.jsontext import as_text
from heyllm_core.text.trees import map_strings


@dataclass
class CaseEnvironment:
    case: Case
    root: Path
    env_vars: EnvVars
    concurrency: int

    @property
    def folder(self) -> Path:
        """Where the case's relative paths start."""
        return _folder(self.root, self.case["source"]["file"])

    @property
    def suite_files(self) -> list[str]:
        """Those that no provider reads, from the root."""
        return self.case.get("suite", {}).get("files", [])

    def restore(self, masked: Any) -> Any:
        """A value from the stream with its secrets put back. May raise Unverified."""
        return secrets.restore(masked, self.env_vars.get)

    @property
    def variables(self) -> dict[str, str]:
        """What the layer gives `{{NAME}}`."""
        layer = self.case["layer"]
        if "env" not in layer and "vars" not in layer:
            return {}
        moved = self.case.get("suite", {}).get("variables", {})
        declared = {
            name: moved.get(name) or self.env_vars.get(name) for name in layer.get("env", ())
        }
        if unset := [name for name, value in declared.items() if value is None]:
            causes = ". ".join(map(self.env_vars.why_missing, unset))
            raise Unverified(
                f"layer '{layer['name']}' declares {', '.join(unset)}, but {causes}", "env"
            )
        return {k: as_text(v) for k, v in (declared | self.restore(layer.get("vars", {}))).items()}

    @property
    def child_settings(self) -> ChildSettings:
        declared = self.env_vars.for_child(self.case["layer"].get("env", ()))
        declared |= self.case.get("suite", {}).get("variables", {})
        if first := self.case.get("suite", {}).get("pythonPath"):
            rest = filter(None, [self.env_vars.get("PYTHONPATH")])
            declared["PYTHONPATH"] = os.pathsep.join([*first, *rest])
        python = self.case.get("settings", {}).get("python")
        return ChildSettings(self.root, declared, python, alone=self.concurrency == 1)

    def provider(self, role: str) -> JsonObject:
        """Its settings, with placeholders filled in."""
        if role not in self.case.get("providers", ()):
            raise Unverified(f"the case record has no {role}; take cases from heyllm-lint")
        settings = self.case["providers"][role]
        if mentions(settings, b"{{", b"[secret:"):
            settings = self.filled(self.restore(settings))
        return dict(settings)

    def filled(self, value: Any) -> Any:
        fill = partial(PLACEHOLDER.sub, lambda found: self.variables.get(found[1], found[0]))
        return map_strings(value, fill)


@functools.lru_cache(maxsize=1024)
def _folder(root: Path, file: str) -> Path:
    return (root / file).parent


class Environments:
    """`root` and `concurrency` are the flags that override what a case says."""

    def __init__(self, root: str | None = None, concurrency: int | None = None) -> None:
        self._root = Path(root).absolute() if root else None
        self._concurrency = concurrency
        self._projects: dict[tuple[str, ...], tuple[Path, EnvVars]] = {}
        self._searched: set[tuple[str, str, str]] = set()

    def of(self, case: Case) -> CaseEnvironment:
        """Also registers the project's secrets, so call it before writing about the case."""
        files, names = case.get("settings", {}).get("envFile", ()), case.get("secrets", ())
        key = (case["root"], *files, "", *names)
        if key not in self._projects:
            root = self._root or Path(case["root"])
            self._projects[key] = root, EnvVars(root, files)
            self._projects[key][1].register_secrets(names)
        limit = self._concurrency or case["layer"].get("concurrency", 1)
        environment = CaseEnvironment(case, *self._projects[key], max(1, limit))
        # An earlier layer may have written an env file, and a command may run anywhere.
        cwd = case.get("spec", {}).get("cwd")
        if (place := (case["root"], case["layer"]["name"], str(cwd))) not in self._searched:
            self._searched.add(place)
            for folder in (environment.root, *([environment.folder / str(cwd)] if cwd else [])):
                environment.env_vars.register_files(env_files_in(folder))
        secrets.allow_as_written([case.get("spec"), case.get("row"), case["layer"].get("vars")])
        return environment
