"""What a flag is, and the tools that may receive one."""

from collections.abc import Iterable
from typing import Any

import click

LINT, EXEC, JUDGE, REPORT = "heyllm-lint", "heyllm-exec", "heyllm-judge", "heyllm-report"
TRIAGE, MUTATE = "heyllm-triage", "heyllm-mutate"
SNAP, RECORD, PRUNE = "heyllm-snap", "heyllm-snap record", "heyllm-snap prune"
STATUS = "heyllm-snap status"
DOCTOR, CALIBRATE = "heyllm-judge doctor", "heyllm-judge calibrate"
COMPARE, TAP = "heyllm-compare", "heyllm-tap"
IMPORT = "heyllm-import"
CORPUS = "heyllm-corpus"
INIT, CAPTURE, INGEST = (f"{CORPUS} {name}" for name in ("init", "capture", "ingest"))


class Flag:
    def __init__(self, *names: str, tools: Iterable[str], alone: bool = False, **settings: Any):
        """`alone` marks a flag that only the tool itself takes, and the launcher does not."""
        self.names = names
        self.tools = frozenset(tools)
        self.alone = alone
        self.settings = settings
        self.long = next(name for name in names if name.startswith("--"))
        self.key = self.long[2:].replace("-", "_")

    def option(self) -> click.Option:
        is_path = self.settings.get("metavar") in ("FILE", "PATH")
        complete = click.Path().shell_complete if is_path else None
        return click.Option([*self.names, self.key], shell_complete=complete, **self.settings)

    def arguments(self, value: Any) -> list[str]:
        """The words that hand a parsed value on to a tool."""
        if self.settings.get("is_flag"):
            return [self.long] if value else []
        values = value if self.settings.get("multiple") else [value]
        return [word for item in values if item is not None for word in (self.long, str(item))]
