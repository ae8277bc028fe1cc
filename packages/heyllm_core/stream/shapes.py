"""The fields that the tools rely on, checked by hand because jsonschema is too slow for each line.

A mapping is an object's fields, "?" marks an optional one, and a list is an array's items.
"""

import functools
from collections.abc import Callable
from typing import Any

from heyllm_core.stream.records import Record, Status

Check = Callable[[Any], str | None]  # the path of the first part that does not fit

_STATUSES = frozenset(Status)
_ABSENT = object()
_LAYER = {"name": str, "position": int, "gate": bool}
_CASE = {
    "id": str,
    "name": str,
    "source?": {"file": str, "line": int},
    "layer?": _LAYER,
    "row?": {"file": str, "line": int, "vars": dict},
    "variant?": {"of": str, "provider": str, "among": [str]},
    "root?": str,
    "secrets?": [str],
    **dict.fromkeys(("spec?", "providers?", "needs?", "suite?"), dict),
    "settings?": {"envFile?": [str]},
}
_TRIAL = {"status": str, "why?": str}
_CHAIN = {"trace?": [{"stage": str}], "rerun?": _TRIAL, "counterfactuals?": [_TRIAL]}
_JUDGMENT = {"name": str, "reasoning": str, "items": [{"id": str, "question": str, "votes": list}]}
_EDIT = {"part": str, "removed": [str], "added": [str]}
_CULPRIT = {"status": str, "reason": str, "of": int, "edits": [_EDIT]}
_TURN = {"toolCalls?": [{"name": str}]}
_SHAPES: dict[str, Any] = {
    "start": {
        "protocol": int,
        "run": str,
        "cases?": int,
        "total?": int,
        "layers?": [_LAYER],
        "pairs?": int,
        "shard?": {"index": int, "count": int, "of": str, "live": int},
        "startedAt?": float,
        "selection?": dict,
        "budget?": {"id": str, "limit": int},
    },
    "case": _CASE,
    "result": {
        "id": str,
        "status": str,
        "cached?": bool,
        "metrics?": dict,
        "triage?": {
            "verdict": str,
            "confidence": str,
            "reason": str,
            "evidence": dict,
            "culprit?": _CULPRIT,
        },
        "case?": _CASE,
        "failures?": [{"path": str, "message": str}],
        "attempts?": [{**_TURN, "turns?": [_TURN], **_CHAIN, "judgments?": [_JUDGMENT]}],
        "usage?": {"inputTokens": int, "outputTokens": int, "calls": int, "unmetered": int},
    },
    "calibration": {
        "n": int,
        "rows": int,
        "disagreements": [{"line": int}],
        "unscored": [{"line": int}],
        "file": str,
        "confusion": dict,
    },
    "mutant": {"source": str, "lines": [int], "text": str, "status": str, "prompt": str},
    "prompt": {"prompt": str, "source": str, "text": str, "passWithout": [str]},
    "notice": {"level": str, "message": str},
    "end": {"run": str, "cases?": int, "results?": int, "mutants?": int},
}


def misfit(record: Record) -> str | None:
    """The first field of a record that is missing, or of the wrong type."""
    kind = record["type"]
    field = _check_of(kind)(record) if kind in _SHAPES else None
    return (
        "status" if not field and kind == "result" and record["status"] not in _STATUSES else field
    )


@functools.cache
def _check_of(kind: str) -> Check:
    return _compiled(_SHAPES[kind])


def _compiled(shape: Any) -> Check:
    if isinstance(shape, list):
        each = _compiled(shape[0])
        return lambda v: (
            next((m for m in map(each, v) if m is not None), None) if type(v) is list else ""
        )
    if isinstance(shape, type):
        return lambda v: None if type(v) is shape or (shape is float and type(v) is int) else ""
    fields = [
        (key.rstrip("?"), key[-1] == "?", inner, _compiled(inner)) for key, inner in shape.items()
    ]

    def check(value: Any) -> str | None:
        if type(value) is not dict:
            return ""
        for name, is_optional, inner, check_inner in fields:
            item = value.get(name, _ABSENT)
            if type(item) is inner or (item is _ABSENT and is_optional):
                continue
            if (path := check_inner(item)) is not None:
                return f"{name}.{path}".rstrip(".")
        return None

    return check
