"""What `heyllm list` prints: each layer's cases, without running anything."""

import os
from collections.abc import Iterator
from itertools import groupby

from heyllm_core.model.values import JsonObject
from heyllm_core.text.display import count
from heyllm_lint.model import SuiteCase


def catalog(selected: list[SuiteCase]) -> JsonObject:
    groups = [list(cases) for _, cases in groupby(selected, key=lambda case: case.layer.name)]
    layers = [
        {
            "name": (layer := cases[0].layer).name,
            "kind": layer.kind.name,
            "gate": layer.gate,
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
        gate = "gated" if layer["gate"] else "warn-only"
        yield f"{layer['name']} ({layer['kind']}, {gate}, {count(len(layer['cases']), 'case')})"
        for case in layer["cases"]:
            tags = f"  [{', '.join(case['tags'])}]" if case["tags"] else ""
            yield f"  {case['name']}{tags}{'  (skipped)' if case['skip'] else ''}"
            if case["description"]:
                yield f"      {' '.join(case['description'].split())}"
    yield f"{count(listed['cases'], 'case')}, {listed['undescribed']:,} with no description"
