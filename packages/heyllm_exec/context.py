"""What a kind may use while it runs a case."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from heyllm_core.hosts.services import Workplace
from heyllm_core.providers.budget import Budget, Meter
from heyllm_core.runtime import processes
from heyllm_core.runtime.environment import Environment
from heyllm_core.stream.records import Record
from heyllm_core.suite.templates import saved_names
from heyllm_core.text.jsontext import as_text
from heyllm_exec.refs import Refs
from heyllm_exec.saved import Saved
from heyllm_exec.templating import Scope


class Session:
    """What the cases of one run share."""

    def __init__(self, budget: Budget, root: str | None, concurrency: int | None) -> None:
        self.budget = budget
        self._concurrency = concurrency
        self.refs = Refs()
        self.saved = Saved()
        self.unmetered = False
        self._root = Path(root).absolute() if root else None
        self._environments: dict[tuple[str, ...], Environment] = {}

    def admit(self, case: Record) -> None:
        """Call in stream order, before the case starts."""
        self.environment(case)
        if case.get("needs"):
            self.saved.admit(case["id"], case["needs"])
        if saved_names(case["spec"]):
            self.saved.expect_from(case["id"])

    def concurrency(self, case: Record) -> int:
        limit: int = self._concurrency or case["layer"].get("concurrency", 1)
        return max(1, limit)

    def root(self, case: Record) -> Path:
        return self._root or Path(case["root"])

    def environment(self, case: Record) -> Environment:
        files, names = case.get("settings", {}).get("envFile", ()), case.get("secrets", ())
        key = (case["root"], *files, "", *names)
        if key not in self._environments:
            environment = Environment(self.root(case), files)
            environment.register_secrets(names)
            self._environments[key] = environment
        return self._environments[key]


@dataclass
class Context:
    case: Record  # with its secrets restored
    session: Session
    meter: Meter
    providers: dict[str, Record] = field(default_factory=dict)  # by role, placeholders filled in
    scope: Scope = field(default_factory=Scope)
    saves: dict[str, Any] = field(default_factory=dict)
    notices: dict[tuple[str, str], None] = field(default_factory=dict)

    @property
    def root(self) -> Path:
        return self.session.root(self.case)

    @property
    def folder(self) -> Path:
        """Where the case's relative paths start."""
        file: str = self.case["source"]["file"]
        return (self.root / file).parent

    @property
    def environment(self) -> Environment:
        return self.session.environment(self.case)

    @property
    def child_env(self) -> dict[str, str]:
        return (
            self.environment.for_child(self.case["layer"].get("env", ())) | self.scope.shell_values
        )

    @property
    def workplace(self) -> Workplace:
        python = self.case.get("settings", {}).get("python")
        declared = self.environment.for_child(self.case["layer"].get("env", ()))
        return Workplace(self.root, declared, python, self.session.concurrency(self.case) == 1)

    def command(
        self, argv: list[str], spec: Mapping[str, Any], timeout_ms: int
    ) -> processes.Command:
        """A child with the `cwd`, `env` and `timeoutMs` of `spec`."""
        env = self.child_env | {name: as_text(v) for name, v in spec.get("env", {}).items()}
        timeout = spec.get("timeoutMs", timeout_ms) / 1000
        return processes.Command(argv, self.folder / spec.get("cwd", "."), env, timeout)

    def notice(self, message: str, level: str = "warning") -> None:
        self.notices[level, message] = None
