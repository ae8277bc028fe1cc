"""What `heyllm validate` prints about a valid suite."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from heyllm_core.text.display import count
from heyllm_lint import prompts
from heyllm_lint.model import SuiteCase


def lines(total: int, selected: list[SuiteCase]) -> Iterator[str]:
    width = max(len(case.layer.name) for case in selected) if selected else 0
    groups = [list(cases) for _, cases in groupby(selected, key=lambda case: case.layer.name)]
    for cases in groups:
        layer = cases[0].layer
        gate = "gated" if layer.gate else "warn-only"
        row = (
            f"{layer.name:<{width}}  {layer.kind.name:<12}  {gate:<9}  {count(len(cases), 'case')}"
        )
        if skipped := sum(case.skipped for case in cases):
            row += f" ({skipped} skipped)"
        if census := Counter(prompts.origin(case) for case in cases if case.inputs):
            row += "; system prompts: " + ", ".join(f"{census[o]} {o}" for o in prompts.ORIGINS)
        yield row
    share = f"{len(selected):,} of " if len(selected) < total else ""
    yield f"Valid: {share}{count(total, 'case')} in {count(len(groups), 'layer')}. Nothing was run."
