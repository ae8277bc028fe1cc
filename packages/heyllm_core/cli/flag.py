"""What a flag is, the values that it may take, and the tools that may receive one."""

import math
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from heyllm_core.model.cases import ShardNumber

LINT, EXEC, JUDGE, REPORT = "heyllm-lint", "heyllm-exec", "heyllm-judge", "heyllm-report"
GATE, GATE_RECORD = "heyllm-gate", "heyllm-gate record"
TRIAGE, MUTATE = "heyllm-triage", "heyllm-mutate"
SNAP, RECORD, PRUNE = "heyllm-snap", "heyllm-snap record", "heyllm-snap prune"
STATUS = "heyllm-snap status"
DOCTOR, CALIBRATE = "heyllm-judge doctor", "heyllm-judge calibrate"
COMPARE, TAP = "heyllm-compare", "heyllm-tap"
IMPORT = "heyllm-import"
CORPUS = "heyllm-corpus"
INIT, CAPTURE, INGEST = (f"{CORPUS} {name}" for name in ("init", "capture", "ingest"))


class Finite(click.FloatRange):
    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):  # nothing is ever under NaN
            self.fail(f"{value} is not a number.", param, ctx)
        return number


class NamedShare(click.types.StringParamType):
    def convert(self, value: Any, param: Any, ctx: Any) -> str:
        name, _, share = value.rpartition("=")
        if not name:
            self.fail(f"write it as NAME=R, as in faithfulness=0.8, not {value!r}.", param, ctx)
        Finite(0, 1).convert(share, param, ctx)
        return str(value)


class Shard(click.types.StringParamType):
    def convert(self, value: Any, param: Any, ctx: Any) -> str:
        found = re.fullmatch(r"([0-9]{1,5})/([0-9]{1,5})", value)
        if not found or not 1 <= int(found[1]) <= int(found[2]):
            self.fail(f"write it as I/N, with I from 1 to N, as in 2/4, not {value!r}.", param, ctx)
        return str(value)


def shard_of(value: str | None) -> "ShardNumber | None":
    if not value:
        return None
    index, count = value.split("/")
    return {"index": int(index), "count": int(count)}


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
