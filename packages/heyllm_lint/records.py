"""Turns a valid suite into stream records. Each case carries all that it needs to run alone."""

import functools
import hashlib
import os
from collections import Counter
from collections.abc import Iterator

from heyllm_core.stream.records import PROTOCOL, Record, new_run_id, notice
from heyllm_core.text import jsontext, secrets
from heyllm_lint.model import KINDS, Case, Layer, Suite

_MOVED = ("name", "tags", "dataset")
_RENAMED = {"source": "provenance"}


def secret_names(suite: Suite) -> list[str]:
    declared = (name for layer in suite.layers for name in layer.keys.get("env", ()))
    return sorted({*suite.providers.secrets, *filter(secrets.looks_secret, declared)})


def stream(
    suites: list[Suite], selected: list[Case], warnings: list[str], scope: Record
) -> Iterator[Record]:
    """`scope` has the `selection` and the `shard`, if there are any."""
    run, total, suite_hash = new_run_id(), sum(len(s.cases) for s in suites), _hash(suites)
    pairs, profile = _pairs(selected), {"profile": suites[0].profile} if suites[0].profile else {}
    counts = Counter(case.layer.name for case in selected)
    layers = {layer.name: _layer(layer) for s in suites for layer in s.layers if counts[layer.name]}
    yield {
        "type": "start",
        "protocol": PROTOCOL,
        "run": run,
        "suite": suite_hash,
        **profile,
        **scope,
        "cases": len(selected),
        "total": total,
        "pairs": pairs,
        "layers": [
            {key: layer[key] for key in ("name", "kind", "position", "gate")}
            | {"cases": counts[name]}
            for name, layer in layers.items()
        ],
    }
    for warning in warnings:
        yield notice("warning", warning, tool="heyllm-lint")
    whole = {"hash": suite_hash, "cases": total, "pairs": pairs, **profile}
    whole |= {"shard": scope["shard"]} if "shard" in scope else {}
    # A command of one file may print the key of another.
    names = sorted({name for suite in suites for name in secret_names(suite)})
    shared = {
        id(suite): {
            "root": str(suite.root),
            "settings": {**suite.settings, "envFile": suite.env_files},
            "secrets": names,
            "suite": whole
            | ({"discovered": True} if suite.discovered else {"config": suite.config}),
        }
        for suite in suites
    }
    relative = functools.cache(os.path.relpath)
    for case in selected:
        suite, more = case.layer.suite, dict[str, object]()
        if row := case.row:
            file = relative(row.file, suite.root)
            more["row"] = {"file": file, "line": row.line, "vars": row.values, "typed": row.typed}
        more |= {"variant": case.variant} if case.variant else {}
        yield {
            "type": "case",
            "id": case.id,
            "name": case.name,
            "tags": case.tags,
            "source": {"file": relative(case.place.file, suite.root), "line": case.place.at[0]},
            **{_RENAMED.get(k, k): v for k, v in case.metadata.items() if k not in _MOVED},
            "kind": case.layer.kind,
            "layer": layers[case.layer.name],
            "spec": case.spec,
            "providers": _providers(case, suite),
            **({"needs": case.needs} if case.needs else {}),
            **more,
            **shared[id(suite)],
        }
    yield {"type": "end", "run": run, "cases": len(selected)}


def _pairs(selected: list[Case]) -> int:
    """One, and one more for each gate that waits for a judge while later layers wait for it."""
    live = [case for case in selected if not case.skipped]
    gates = {case.layer.position for case in live if case.layer.gate and case.is_judged}
    return 1 + sum(position < live[-1].layer.position for position in gates)


def _layer(layer: Layer) -> Record:
    return {
        "name": layer.name,
        "kind": layer.kind,
        "position": layer.position,
        "gate": layer.gate,
        "concurrency": layer.keys.get("concurrency", KINDS[layer.kind].concurrency),
        **{key: layer.keys[key] for key in ("env", "vars", "inputs", "app") if key in layer.keys},
    }


def _providers(case: Case, suite: Suite) -> Record:
    active = suite.providers.active
    return {
        role: {"name": name, **active[name]}
        for role, name in case.provider_names.items()
        if name in active
    }


def _hash(suites: list[Suite]) -> str:
    """Covers the whole suite whatever is selected, and nothing that differs between checkouts."""
    digest = hashlib.sha256()
    for suite in suites:
        digest.update(jsontext.dumps([suite.providers.active, suite.settings], sort=True))
        for layer in suite.layers:
            digest.update(jsontext.dumps(_layer(layer), sort=True))
            for case in layer.cases:
                parts = [case.name, case.skipped, case.spec, case.row and case.row.values]
                digest.update(jsontext.dumps(parts, sort=True))
    return digest.hexdigest()[:16]
