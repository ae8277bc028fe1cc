"""Checks that the shards in a stream make a whole, or are the one that was asked for."""

from collections import Counter
from collections.abc import Iterator

from heyllm_core.model.cases import ShardNumber
from heyllm_core.model.records import shard_label
from heyllm_core.stream.audit import Audit
from heyllm_core.text.display import some

_MOST_SHARDS = 99_999


def check(audit: Audit, own: ShardNumber | None) -> None:
    """Adds what is wrong to the audit. `own` is `--shard`."""
    starts = [run.start for run in audit.runs if "shard" in run.start]
    if own:
        if [shard_label(start["shard"]) for start in starts] != [shard_label(own)] and audit.runs:
            audit.faults.append(f"--shard {shard_label(own)} needs the stream of that shard alone")
        return
    splits: dict[tuple[object, ...], Counter[int]] = {}
    for start in starts:
        shard = start["shard"]
        key = (start.get("suite"), shard["count"], shard["of"])
        splits.setdefault(key, Counter())[shard["index"]] += 1
    for (_, count, _), seen in splits.items():
        assert isinstance(count, int)
        if doubled := [f"{index}/{count}" for index, times in seen.items() if times > 1]:
            audit.faults.append(f"shard {some(doubled)} came more than once")
        indexes = range(1, min(count, _MOST_SHARDS) + 1)
        if missing := [f"{index}/{count}" for index in indexes if index not in seen]:
            gaps = audit.losses if len(splits) == 1 else audit.faults
            gaps.append(f"shard {some(missing)} is missing{''.join(_mixture(splits))}")


def _mixture(splits: dict[tuple[object, ...], Counter[int]]) -> Iterator[str]:
    causes = ("come from another suite or profile", "were split another way", "select other cases")
    for values, cause in zip(zip(*splits, strict=True), causes, strict=True):
        if len(set(values)) > 1:
            yield f", and some shards {cause}"
            return


def has_busy_siblings(audit: Audit) -> bool:
    return all(run.start.get("shard", {}).get("live", 0) > 0 for run in audit.runs)
