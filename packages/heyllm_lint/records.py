"""Turns a valid suite into stream records. Each case carries all that it needs to run alone."""

import functools
import hashlib
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import cast

from heyllm_core.kinds.unseen import is_an_app
from heyllm_core.model.cases import MOVED, Case, LayerRecord, OfSuite, SuiteRecord, SuiteSettings
from heyllm_core.model.recorded import CASE
from heyllm_core.model.records import Record, Start, new_start, notice
from heyllm_core.model.values import JsonObject
from heyllm_core.store.record import record_at
from heyllm_core.suite.endpoints import is_endpoint, is_relative
from heyllm_core.text import jsontext
from heyllm_lint import functions
from heyllm_lint.model import Layer, Suite, SuiteCase
from heyllm_lint.selection import Scope
from heyllm_lint.services import settings_of

_MOVED = ("name", "tags", "dataset")
_OUTLINE = ("name", "kind", "position", "gate", "auto", "recorded")  # of a layer, in `start`
_RENAMED = {"source": "provenance"}
_relative = functools.cache(os.path.relpath)


def stream(
    suites: list[Suite],
    selected: list[SuiteCase],
    warnings: list[str],
    scope: Scope,
    reports: Sequence[str],
    ref: str | None,
) -> Iterator[Record]:
    """`reports` are the paths of the files that this run writes, and `ref` is `--against`."""
    counts = Counter(case.layer.name for case in selected)
    chosen = [layer for suite in suites for layer in suite.layers if counts[layer.name]]
    layers = {layer.name: _layer(layer) for layer in chosen}
    total = sum(len(suite.cases) for suite in suites)
    whole: SuiteRecord = {"hash": _hash(suites), "cases": total, "pairs": _pairs(selected)}
    start: Start = {**new_start(), "suite": whole["hash"]}
    if profile := suites[0].profile:
        start["profile"] = whole["profile"] = profile
    if scope.selection:
        start["selection"] = scope.selection
    if scope.shard:
        start["shard"] = whole["shard"] = scope.shard
    start |= {"cases": len(selected), "total": total, "pairs": whole["pairs"], "layers": []}
    if ref is not None:
        from heyllm_lint import against

        start["against"], commits = against.of(ref, suites, chosen)
        for name, commit in commits.items():
            layers[name]["against"] = commit
    for layer in chosen:
        record = layers[layer.name]
        if "auto" in record:
            record["recorded"] = "against" in record or record_at(layer.suite.root).has_any(
                CASE, layer.name
            )
        outline = {key: value for key, value in record.items() if key in _OUTLINE}
        sizes = {"cases": counts[layer.name], "total": sum(not c.skipped for c in layer.cases)}
        start["layers"].append(cast(LayerRecord, outline | sizes))
    yield start
    for warning in warnings:
        yield notice("warning", warning, tool="heyllm-lint")
    # A command of one file may print the key of another.
    names = sorted({name for suite in suites for name in suite.secrets})
    shared = {id(suite): _shared_fields(suite, whole, names, reports) for suite in suites}
    for number, case in enumerate(selected, 1):
        yield _case(case, number, layers[case.layer.name], shared[id(case.layer.suite)])
    yield {"type": "end", "run": start["run"], "cases": len(selected)}


def _shared_fields(
    suite: Suite, whole: SuiteRecord, names: list[str], reports: Sequence[str]
) -> OfSuite:
    own: SuiteRecord = {"discovered": True} if suite.discovered else {"config": suite.config}
    has_app = any(layer.kind.may_hide_a_model for layer in suite.layers)
    checks = functions.files_of(suite)
    if has_app or checks or any(map(is_an_app, suite.providers.active.values())):
        files = {case.place.file for case in suite.cases}
        files |= functions.only_datasets({c.row.file for c in suite.cases if c.row}, suite)
        files |= {suite.root / suite.config} if suite.config else set()
        files |= functions.only_for_checks(checks, suite)
        own["files"] = sorted(_relative(file, suite.root) for file in files)
        gates = suite.settings.get("gates", {})
        kept = [str(suite.root / gates[key]) for key in ("baseline", "evalLog") if key in gates]
        real_root = os.path.realpath(suite.root)
        own["reports"] = [
            _relative(os.path.realpath(path), real_root) for path in [*reports, *kept]
        ]
    return {
        "root": str(suite.root),
        "settings": cast(SuiteSettings, {**suite.settings, "envFile": suite.env_files}),
        "secrets": names,
        "suite": whole | own,
    }


def _case(case: SuiteCase, number: int, layer: LayerRecord, shared: OfSuite) -> Case:
    suite = case.layer.suite
    metadata = {_RENAMED.get(k, k): v for k, v in case.metadata.items() if k not in _MOVED}
    record: Case = {
        "type": "case",
        "id": case.id,
        "name": case.name,
        "number": number,
        "tags": case.tags,
        "source": {"file": _relative(case.place.file, suite.root), "line": case.place.at[0]},
        "kind": case.layer.kind.name,
        "layer": layer,
        "spec": case.spec,
        "providers": _providers(case, suite),
    }
    record.update(cast(Case, metadata))
    if suite.services and case.is_tapped:
        record["services"] = settings_of(suite)
    if case.needs:
        record["needs"] = case.needs
    if row := case.row:
        file = _relative(row.file, suite.root)
        record["row"] = {"file": file, "line": row.line, "vars": row.values, "typed": row.typed}
    if case.variant:
        record["variant"] = case.variant
    return {**record, **shared}


def _pairs(selected: list[SuiteCase]) -> int:
    """One, and one more for each gate that waits for a judge while later layers wait for it."""
    live = [case for case in selected if not case.skipped]
    gates = {
        case.layer.position
        for case in live
        if case.layer.gate
        and (("judge" in case.spec and case.is_judged) or "embedder" in case.spec)
    }
    return 1 + sum(position < live[-1].layer.position for position in gates)


def _layer(layer: Layer) -> LayerRecord:
    record: LayerRecord = {
        "name": layer.name,
        "kind": layer.kind.name,
        "position": layer.position,
        "gate": layer.gate,
        "concurrency": layer.concurrency,
    }
    if "auto" in layer.gating:
        record["auto"] = True
    for key in ("env", "vars", "inputs", "app", "serve"):
        if key in layer.keys:
            record[key] = layer.keys[key]
    if layer.tap:
        record["tap"] = layer.tap
    return record


def _providers(case: SuiteCase, suite: Suite) -> JsonObject:
    providers = {}
    for role, name in case.provider_names.items():
        if settings := suite.providers.active.get(name):
            providers[role] = {"name": name, **settings}
            if role == MOVED and suite.subject:
                providers[role]["inPlaceOf"] = suite.subject.in_place_of
            if is_endpoint(settings) and is_relative(settings["url"]):
                providers[role] |= {
                    k: v for k, v in case.layer.keys.items() if k in ("app", "serve")
                }
    return providers


def _hash(suites: list[Suite]) -> str:
    """Covers the whole suite whatever is selected, and nothing that differs between checkouts."""
    digest = hashlib.sha256()
    for suite in suites:
        digest.update(jsontext.dumps([suite.providers.active, suite.settings], sort=True))
        digest.update(jsontext.dumps(settings_of(suite), sort=True) if suite.services else b"")
        for layer in suite.layers:
            digest.update(jsontext.dumps(_layer(layer), sort=True))
            for case in layer.cases:
                parts = [case.name, case.skipped, case.spec, case.row and case.row.values]
                digest.update(jsontext.dumps(parts, sort=True))
    return digest.hexdigest()[:16]
