"""The values that flags take, where click has no type for them."""

import math
import re
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from heyllm_core.model.cases import ShardNumber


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
