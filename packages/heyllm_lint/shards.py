"""Splits the selected cases among machines, each of which comes to the same split on its own."""

import heapq
from itertools import groupby

from heyllm_core.model.cases import Shard, ShardNumber
from heyllm_core.text.jsontext import digest
from heyllm_lint.model import SuiteCase


def take(selected: list[SuiteCase], shard: ShardNumber) -> tuple[list[SuiteCase], Shard]:
    """This shard's cases, and its record, by which the report knows its siblings."""
    totals = [0] * min(shard["count"], len(selected))
    mine: set[str] = set()
    # Each layer is dealt on its own, since one case may cost a thousand times another's.
    for is_skipped in (False, True):
        cases = (case for case in selected if case.skipped == is_skipped)
        for _, layer in groupby(cases, key=lambda case: case.layer.name):
            loads = sorted((0, total, index) for index, total in enumerate(totals))
            for group in sorted(_joined(list(layer)), key=len, reverse=True):
                load, total, index = loads[0]
                heapq.heapreplace(loads, (load + len(group), total, index))
                totals[index] += len(group)
                mine.update(group if index + 1 == shard["index"] else ())
    whole: Shard = {
        **shard,
        "of": digest([case.id for case in selected])[:16],
        "live": sum(not case.skipped for case in selected),
    }
    return [case for case in selected if case.id in mine], whole


def _joined(cases: list[SuiteCase]) -> list[list[str]]:
    """Ids, in groups that `save` ties together."""
    groups: dict[str, list[str]] = {}
    for case in cases:
        group = groups[case.id] = [case.id]
        for other in (groups[saver] for saver in case.needs.values() if saver in groups):
            if other is not group:
                group, small = sorted((group, other), key=len, reverse=True)
                group += small
                groups |= dict.fromkeys(small, group)
    return list({id(group): group for group in groups.values()}.values())
