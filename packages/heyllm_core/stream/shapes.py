"""The fields that the tools rely on, checked by hand because jsonschema is too slow for each line.

A mapping is an object's fields, "?" marks an optional one, and "*" stands for every key. A list is
an array's items, and a tuple is a choice.
"""

import functools
from collections.abc import Callable
from types import NoneType
from typing import Any

from heyllm_core.stream.records import Record, Status
from heyllm_core.text.jsontext import is_number

Check = Callable[[Any], str | None]  # the path of the first part that does not fit

_STATUSES = frozenset(Status)
_HUGE = 1e100
_ABSENT = object()
_LAYER = {"name": str, "position": int, "gate": bool}
_USAGE = {"inputTokens": int, "outputTokens": int, "calls": int, "unmetered": int}
_GATES = {
    **dict.fromkeys(("minPassRate?", "minKappa?", "maxRegression?"), float),
    **dict.fromkeys(("baseline?", "evalLog?", "evalLabel?", "alertWebhook?"), str),
    "minMetric?": {"*": float},
}
_CASE = {
    "id": str,
    "name": str,
    "source?": {"file": str, "line": int},
    "layer?": _LAYER,
    "row?": {"file": str, "line": int, "vars": dict},
    "variant?": {"of": str, "provider": str, "among": [str]},
    "root?": str,
    "description?": str,
    "secrets?": [str],
    "spec?": {"rubric?": [{"id": str}], "metrics?": ([str], dict)},
    **dict.fromkeys(("providers?", "needs?", "suite?"), dict),
    "settings?": {"envFile?": [str], "gates?": _GATES},
}
_TRIAL = {"status": str, "why?": str}
_TURN = {"toolCalls?": [{"name": str}], "latencyMs?": float}
_ATTEMPT = {
    **_TURN,
    "status?": str,
    "turns?": [_TURN],
    "trace?": [{"stage": str}],
    "rerun?": _TRIAL,
    "counterfactuals?": [_TRIAL],
    "judgments?": [
        {"name": str, "reasoning": str, "items": [{"id": str, "question": str, "votes": list}]}
    ],
}
_PROBED = ("current?", "baseline?", "frozenUnderOldChecks?", "frozenUnderNewChecks?")
_TRIAGE = {
    **dict.fromkeys(("verdict", "confidence", "reason"), str),
    "evidence": {
        "changes?": {"*": list},
        "servedModel?": {"was": str, "now": str},
        "record?": {"passes": int, "attempts": int},
        **{arm: {"passes": int, "probes": int} for arm in _PROBED},
    },
    "culprit?": {
        "status": str,
        "reason": str,
        "of": int,
        "edits": [{"part": str, "removed": [str], "added": [str]}],
    },
    "usage?": _USAGE,
}
_SHAPES: dict[str, Any] = {
    "start": {
        "protocol": int,
        "run": str,
        **dict.fromkeys(("cases?", "total?", "pairs?"), int),
        "suite?": str,
        "layers?": [_LAYER],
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
        "score?": float,
        "durationMs?": float,
        "metrics?": {"*": float},
        "triage?": _TRIAGE,
        "case?": _CASE,
        "resolved?": {"system?": str, "messages?": list, "transcript?": list},
        "failures?": [{"path": str, "message": str}],
        "attempts?": [_ATTEMPT],
        "usage?": _USAGE,
        "subjectUsage?": _USAGE,
    },
    "calibration": {
        "n": int,
        "rows": int,
        "file": str,
        **dict.fromkeys(("agreement?", "kappa?"), (float, NoneType)),
        **dict.fromkeys(("agreementInterval?", "kappaInterval?"), ([float], NoneType)),
        "disagreements": [{"line": int}],
        "unscored": [{"line": int}],
        "confusion": {"*": {"*": int}},
        "usage?": _USAGE,
    },
    "mutant": {
        **dict.fromkeys(("source", "text", "status", "prompt"), str),
        "lines": [int],
        "usage?": _USAGE,
    },
    "prompt": {
        **dict.fromkeys(("prompt", "source", "text"), str),
        "passWithout": [str],
        "unverifiedWithout?": [str],
        "usage?": _USAGE,
    },
    "notice": {"level": str, "message": str},
    "end": {"run": str, **dict.fromkeys(("cases?", "results?", "mutants?"), int)},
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
    if isinstance(shape, tuple):
        choices = list(map(_compiled, shape))
        return lambda v: None if any(choice(v) is None for choice in choices) else ""
    if shape is float:
        return lambda v: None if is_number(v) and abs(v) < _HUGE else ""
    if isinstance(shape, type):
        return lambda v: None if type(v) is shape else ""
    if "*" in shape:
        values = _compiled([shape["*"]])
        return lambda v: values(list(v.values())) if type(v) is dict else ""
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
