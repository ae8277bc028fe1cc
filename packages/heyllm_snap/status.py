"""`heyllm pipelines`: the pyramid with each layer's last results. It runs nothing."""

import time
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from heyllm_core.model.cases import gate_in_words
from heyllm_core.model.status import RED, Status
from heyllm_core.model.values import JsonObject
from heyllm_core.store.history import History, Visit
from heyllm_core.store.local import store_at
from heyllm_core.text.display import count, some

_RECENT_RUNS = 10
_WORST_FIRST = (
    "unverified",
    "pending",
    "fail",
    "inconclusive",
    "halted",
    "not run",
    "pass",
    "skipped",
)


def status(catalog: JsonObject) -> JsonObject:
    return {"layers": [_layer(layer) for layer in catalog["layers"]]}


def _layer(layer: JsonObject) -> JsonObject:
    history = History(store_at(Path(layer["root"])))
    cases = [_case(case, history.of(case["id"])) for case in layer["cases"]]
    counts = Counter(case["status"] for case in cases)
    times = [case["at"] for case in cases if case["at"]]
    return {key: layer[key] for key in ("name", "kind", "gate", "auto") if key in layer} | {
        "status": min(counts, key=_WORST_FIRST.index),
        "counts": dict(counts),
        "ageSeconds": round(time.time() - max(times)) if times else None,
        "tokens": sum(case["tokens"] for case in cases),
        "failures": [case["name"] for case in cases if case["status"] in (*RED, Status.UNVERIFIED)],
        "flipping": [case["name"] for case in cases if case["flips"]],
        "cases": cases,
    }


def _case(case: JsonObject, visits: list[Visit]) -> JsonObject:
    recent = [v.status for v in visits if v.status in (Status.PASS, *RED) and not v.cached]
    recent = recent[-_RECENT_RUNS:]
    last = visits[-1] if visits else None
    return {
        "id": case["id"],
        "name": case["name"],
        "status": last.status if last else "not run",
        "at": last.at if last else None,
        "tokens": last.tokens if last else 0,
        "recent": recent,
        "flips": sum((a == Status.PASS) != (b == Status.PASS) for a, b in pairwise(recent)),
    }


def _age(seconds: int) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= size:
            return f"{seconds // size} {unit} ago"
    return f"{seconds} s ago"


def lines(found: JsonObject, *, verbose: bool) -> Iterator[str]:
    width = max(len(layer["name"]) for layer in found["layers"])
    for layer in found["layers"]:
        facts = [", ".join(f"{number:,} {name}" for name, number in layer["counts"].items())]
        facts += [_age(layer["ageSeconds"])] if layer["ageSeconds"] is not None else []
        facts += [count(layer["tokens"], "token")] if layer["tokens"] else []
        gate = gate_in_words(layer)
        name, worst = layer["name"].ljust(width), layer["status"].upper()
        yield f"{name}  {gate:<9}  {worst:<10}  {'; '.join(facts)}"
        if layer["failures"]:
            yield f"    red or unverified: {some(layer['failures'])}"
        if flipped := [f"{c['name']} ({c['flips']})" for c in layer["cases"] if c["flips"]]:
            yield f"    flipped between runs: {some(flipped)}"
        for case in layer["cases"] if verbose else ():
            marks = "".join("+" if seen == Status.PASS else "x" for seen in case["recent"])
            yield f"    {case['status']:<12}  {marks:<{_RECENT_RUNS}}  {case['name']}"
