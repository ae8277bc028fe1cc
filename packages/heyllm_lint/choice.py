"""Decides which cases run: by the filters, the last run and the shard together."""

from dataclasses import replace
from typing import Any, NamedTuple

from heyllm_core.cli.flag_types import shard_of
from heyllm_core.model.cases import Shard
from heyllm_core.model.values import JsonObject
from heyllm_lint import shards
from heyllm_lint.model import Suite, SuiteCase
from heyllm_lint.selection import Selection

_KEYS = ("only", "grep", "id", "tags", "exclude_tag", "always", "id_file")


class Scope(NamedTuple):
    """What the `start` record says of a choice."""

    selection: JsonObject
    shard: Shard | None


def choose(
    suites: list[Suite], options: dict[str, Any]
) -> tuple[list[SuiteCase], Scope, list[str]]:
    """The cases, how they were chosen, and warnings."""
    selection, shard = Selection(*(options[key] for key in _KEYS)), shard_of(options["shard"])
    notes = []
    if options["failed"] or options["resume"]:
        from heyllm_lint import last_run  # only these need the store

        if options["failed"]:
            selection = replace(selection, among=last_run.failed(suites))
        elif resumed := last_run.resumed(selection, suites, shard):
            selection = resumed
        else:
            notes.append(f"{last_run.why_none(suites)}, so every case runs afresh")
    selected, warnings = selection.apply(suites)
    dealt_shard = None
    if shard:
        # A shard knows only its own reds, so they must stay where they fell.
        dealt = replace(selection, among=()).apply(suites)[0] if selection.among else selected
        own, dealt_shard = shards.take(dealt, shard)
        wanted = {case.id for case in selected}
        selected = [case for case in own if case.id in wanted]
    return selected, Scope(selection.record(), dealt_shard), notes + warnings
