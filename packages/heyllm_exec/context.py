"""What a kind may use while it runs a case."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from heyllm_core.providers.budget import Budget, Meter
from heyllm_core.runtime import processes
from heyllm_core.runtime.site import Site, Sites
from heyllm_core.stream.records import Record
from heyllm_core.suite.templates import saved_names
from heyllm_core.text.jsontext import as_text
from heyllm_exec.options import Options
from heyllm_exec.refs import Refs
from heyllm_exec.saved import Saved
from heyllm_exec.templating import Scope


class Session:
    """What the cases of one run share."""

    def __init__(self, budget: Budget, sites: Sites, options: Options) -> None:
        self.options = options
        self.budget = budget
        self.refs = Refs()
        self.saved = Saved()
        self._sites = sites

    def admit(self, case: Record) -> "Context":
        """Call in stream order, before the case starts."""
        site = self._sites.of(case)
        if case.get("providers"):
            self.budget.attach(site.root)
        if case.get("needs"):
            self.saved.admit(case["id"], case["needs"])
        if saved_names(case["spec"]):
            self.saved.expect_from(case["id"])
        return Context(case, site, self, Meter(self.budget))


@dataclass
class Context:
    case: Record
    site: Site
    session: Session
    meter: Meter
    scope: Scope = field(default_factory=Scope)
    resolved: dict[str, Any] = field(default_factory=dict)
    reason: str = ""  # why it was not replayed
    saves: dict[str, Any] = field(default_factory=dict)
    notices: dict[tuple[str, str], None] = field(default_factory=dict)

    @property
    def root(self) -> Path:
        return self.site.root

    @property
    def folder(self) -> Path:
        """Where the case's relative paths start."""
        file: str = self.case["source"]["file"]
        return (self.root / file).parent

    @property
    def child_env(self) -> dict[str, str]:
        return {**self.site.workplace.env, **self.scope.shell_values}

    def command(
        self, argv: list[str], spec: Mapping[str, Any], timeout_ms: int
    ) -> processes.Command:
        """A child with the `cwd`, `env` and `timeoutMs` of `spec`."""
        env = self.child_env | {name: as_text(v) for name, v in spec.get("env", {}).items()}
        timeout = spec.get("timeoutMs", timeout_ms) / 1000
        return processes.Command(argv, self.folder / spec.get("cwd", "."), env, timeout)

    def notice(self, message: str, level: str = "warning") -> None:
        self.notices[level, message] = None
