"""What `heyllm list` and `heyllm validate` print about a suite, without running it."""

import os
from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from heyllm_core.model.cases import gate_in_words
from heyllm_core.model.values import JsonObject
from heyllm_core.text.display import count
from heyllm_lint import checks
from heyllm_lint.model import SuiteCase


def catalog(selected: list[SuiteCase]) -> JsonObject:
    groups = [list(cases) for _, cases in groupby(selected, key=lambda case: case.layer.name)]
    layers = [
        {
            "name": (layer := cases[0].layer).name,
            "kind": layer.kind.name,
            **layer.gating,
            "root": str(layer.suite.root),
            "cases": [_entry(case) for case in cases],
        }
        for cases in groups
    ]
    undescribed = sum(not case.metadata.get("description", "").strip() for case in selected)
    return {"layers": layers, "cases": len(selected), "undescribed": undescribed}


def _entry(case: SuiteCase) -> JsonObject:
    root = case.layer.suite.root
    row = case.row and {"file": os.path.relpath(case.row.file, root), "line": case.row.line}
    return {
        "id": case.id,
        "name": case.name,
        "description": case.metadata.get("description", "").strip() or None,
        "tags": case.tags,
        "skip": case.metadata.get("skip", False),
        "source": {"file": os.path.relpath(case.place.file, root), "line": case.place.at[0]},
        **({"row": row} if row else {}),
    }


def lines(listed: JsonObject) -> Iterator[str]:
    for layer in listed["layers"]:
        gate = gate_in_words(layer)
        yield f"{layer['name']} ({layer['kind']}, {gate}, {count(len(layer['cases']), 'case')})"
        for case in layer["cases"]:
            tags = f"  [{', '.join(case['tags'])}]" if case["tags"] else ""
            yield f"  {case['name']}{tags}{'  (skipped)' if case['skip'] else ''}"
            if case["description"]:
                yield f"      {' '.join(case['description'].split())}"
    yield f"{count(listed['cases'], 'case')}, {listed['undescribed']:,} with no description"


def summary_lines(total: int, selected: list[SuiteCase]) -> Iterator[str]:
    width = max(len(case.layer.name) for case in selected) if selected else 0
    groups = [list(cases) for _, cases in groupby(selected, key=lambda case: case.layer.name)]
    for cases in groups:
        layer = cases[0].layer
        gate = gate_in_words(layer.gating)
        row = (
            f"{layer.name:<{width}}  {layer.kind.name:<12}  {gate:<9}  {count(len(cases), 'case')}"
        )
        if skipped := sum(case.skipped for case in cases):
            row += f" ({skipped} skipped)"
        if census := Counter(checks.origin(case) for case in cases if case.inputs):
            row += "; system prompts: " + ", ".join(f"{census[o]} {o}" for o in checks.ORIGINS)
        yield row
    share = f"{len(selected):,} of " if len(selected) < total else ""
    yield f"Valid: {share}{count(total, 'case')} in {count(len(groups), 'layer')}. Nothing was run."
