"""Reads heyllm.yaml and its case files into a Suite, keeping whatever is sound.

Broken parts are reported and left out, so that later checks can go on and trust what they see.
"""

import math
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from heyllm_core import kinds
from heyllm_core.errors import suggest
from heyllm_core.kinds.kind import nested
from heyllm_core.kinds.shapes import bad_pattern
from heyllm_core.matchers.match import as_list
from heyllm_core.matchers.patterns import compile_pattern
from heyllm_core.matchers.validate import Problem
from heyllm_core.model.values import Spec
from heyllm_core.suite.finding import DEFAULT_CAPTURE_FILE, find_files
from heyllm_core.suite.overlay import merged
from heyllm_core.suite.templates import KeyPath
from heyllm_lint import files, providers, schema, services, variants
from heyllm_lint.model import METADATA, NOT_IN_SPEC, Layer, Subject, Suite, SuiteCase
from heyllm_lint.problems import Place, Problems
from heyllm_lint.schema import inherited_fields


class _Above(NamedTuple):
    """What a case's layer and its file say."""

    keys: Spec
    variants: Place | None


def load(
    file: Path, profile: str | None, problems: Problems, subject: Subject | None = None
) -> Suite:
    suite = Suite(file.parent, file.name, profile, subject)
    if config := files.read(file, problems):
        broken = load_settings(suite, config, None, problems)
        if isinstance(config.value, dict):
            _load_layers(suite, config, broken, problems)
    return suite


def load_settings(
    suite: Suite,
    config: Place | None,
    own: Place | None,
    problems: Problems,
    *,
    needs_layers: bool = True,
) -> set[KeyPath]:
    """Fill in providers and settings, and return what is broken. `own` is a test file."""
    if config and not isinstance(config.value, dict):
        problems.error(config, (), "a config must be a mapping with `layers`")
        config = None
    profile = suite.profile
    broken = schema.check("config", config, problems) if config else set()
    if config and needs_layers and not own and "layers" not in config.value and not broken:
        problems.error(config, ("layers",), "is missing; add it, or use `heyllm test`")
    config = config or Place(own.file if own else suite.root, {})
    profiles = {
        name: config.child("profiles", name)
        for name in _mapping(config.value.get("profiles"))
        if _is_sound(("profiles", name), broken)
    }
    if profile and profile not in (names := _mapping(config.value.get("profiles"))):
        problems.error(config, ("profiles",), f"no profile '{profile}'; {suggest(profile, names)}")
    suite.providers = providers.load([config, *filter(None, [own])], profiles, profile, problems)
    suite.services = services.load([config, *filter(None, [own])], profiles, profile, problems)
    suite.settings = base = sound_keys(config.value.get("settings"), ("settings",), broken)
    for name, place in profiles.items():
        settings = merged(base, place.value.get("settings", {}))
        faults = list(schema.violations("settings", settings))
        for path, message in faults:
            problems.error(place, ("settings", *path), message)
        if name == profile and not faults:
            suite.settings = settings
    if re.match(r"https://[^{]+$", suite.settings.get("gates", {}).get("alertWebhook", "")):
        message = "would appear in the stream, and is often a secret; write it as {{NAME}}"
        problems.warn(config, ("settings", "gates", "alertWebhook"), message)
    for number, source in enumerate(suite.settings.get("redact", ())):
        for path, message in _flaws_of_a_mask(source, ("settings", "redact", number)):
            problems.error(config, path, message)
    triage = suite.settings.get("triage", {})
    if triage.get("maxProbes", math.inf) < triage.get("repeat", 1):
        problems.error(config, ("settings", "triage", "maxProbes"), "must be at least `repeat`")
    return broken


def _flaws_of_a_mask(source: str, path: KeyPath) -> list[Problem]:
    found = list(bad_pattern(source, path))
    if not found and compile_pattern(source).matches_anything:
        found.append((path, f"/{source}/ matches the empty text; have it match the value itself"))
    return found


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _is_sound(path: KeyPath, broken: set[KeyPath]) -> bool:
    return not any(fault[: len(path)] == path for fault in broken)


def sound_keys(value: Any, path: KeyPath, broken: set[KeyPath]) -> dict[str, Any]:
    return {k: v for k, v in _mapping(value).items() if _is_sound((*path, k), broken)}


def _load_layers(suite: Suite, config: Place, broken: set[KeyPath], problems: Problems) -> None:
    listed = config.value.get("layers")
    seen: dict[str, SuiteCase] = {}
    for position, value in enumerate(listed if isinstance(listed, list) else ()):
        keys = sound_keys(value, ("layers", position), broken)
        if "kind" not in keys:
            continue
        place = config.child("layers", position)
        name = keys.get("name", f"#{position + 1}")
        layer = Layer(name, kinds.named(keys["kind"]), position, place, keys, suite)
        if any(other.name == layer.name for other in suite.layers):
            problems.error(place, ("name",), f"two layers are named '{layer.name}'; rename one")
            layer.name += f"#{position + 1}"
        load_cases(layer, seen, problems)
    if not suite.cases and not problems.errors:
        problems.error(config, ("layers",), "the suite has no cases, so it verifies nothing")


def load_cases(layer: Layer, seen: dict[str, SuiteCase], problems: Problems) -> None:
    """Add the layer to its suite, with its cases. `seen` holds those before them, by id."""
    layer.suite.layers.append(layer)
    written = layer.place.value
    if written.keys().isdisjoint(("include", "cases")) and written.keys() <= layer.keys.keys():
        problems.error(layer.place, (), f"layer '{layer.name}' needs `include` or `cases`")
    for case_place, above in _case_places(layer.suite, layer, problems):
        for case in _cases_at(case_place, layer, above, problems):
            if (first := seen.setdefault(case.id, case)) is not case:
                where = f"{os.path.relpath(first.place.file)}:{first.place.at[0]}"
                message = f"repeated case name '{case.name}' (also at {where}); rename one"
                problems.error(case.place, ("name",), message)
            layer.cases.append(case)


def _case_places(suite: Suite, layer: Layer, problems: Problems) -> Iterator[tuple[Place, _Above]]:
    holders = [(layer.place, layer.keys)] if "cases" in layer.keys else []
    capture = suite.settings.get("capture", {}).get("file", DEFAULT_CAPTURE_FILE)
    capture = Path(os.path.normpath(suite.root / capture))
    included: dict[Path, None] = {}
    for index, pattern in enumerate(as_list(layer.keys.get("include", []))):
        found = find_files(layer.place.file.parent, pattern)
        if not found and Path(os.path.normpath(suite.root / pattern)) != capture:
            message = f"'{pattern}' matches no file; paths start at this file's folder"
            problems.error(layer.place, ("include", index), message)
        included |= dict.fromkeys(found)
    for file in included:
        holder = files.read(file, problems)
        if holder and (holder.value is not None or file != capture):
            holders += _case_file(holder, layer, problems)
    for holder, defaults in holders:
        nearest = holder if "variants" in holder.value else layer.place
        above = _Above(defaults, nearest.child("variants") if "variants" in defaults else None)
        for index in range(len(holder.value["cases"] or ())):
            yield holder.child("cases", index), above


def _case_file(holder: Place, layer: Layer, problems: Problems) -> list[tuple[Place, Spec]]:
    if not isinstance(holder.value, dict):
        problems.error(holder, (), "a case file must be a mapping; put its list under `cases:`")
        return []
    keys = sound_keys(holder.value, (), schema.check("caseFile", holder, problems))
    kind = layer.kind.name
    if keys.get("kind", kind) != kind:
        message = f"is {keys['kind']}, but layer '{layer.name}' is {kind}; fix its `include`"
        problems.error(holder, ("kind",), message)
        return []
    for key in sorted(keys.keys() & inherited_fields().keys() - layer.kind.layer_fields.keys()):
        problems.warn(holder, (key,), f"has no effect on {kind} cases; remove it")
    return [(holder, layer.keys | keys | nested(layer.keys, keys))] if "cases" in keys else []


def _cases_at(place: Place, layer: Layer, above: _Above, problems: Problems) -> Iterator[SuiteCase]:
    """What one written case stands for: itself, or one for each variant, row and provider."""
    if not isinstance(place.value, dict):
        problems.error(place, (), "a case must be a mapping with a `name`")
        return
    loaded = {}
    for name, each in variants.places_of(place, above.variants, layer.kind, problems).items():
        shaped = _open_places(each, layer)
        loaded[name] = _load_case(each, layer, above.keys, shaped, problems), shaped
    among = [label for name in loaded for label in variants.labels_of(loaded[name][0], name)]
    for name, (case, shaped) in loaded.items():
        met = False
        for row in _rows_of(case, shaped, problems):
            for made in variants.expand(row, name, among):
                made.is_repeat = met and row.spec is case.spec
                yield made
            met = row.spec is case.spec


def _has_rows(case: Place) -> bool:
    return "dataset" in case.value or "vars" in case.value


def _open_places(place: Place, layer: Layer) -> set[KeyPath]:
    if not _has_rows(place):
        return set()
    from heyllm_lint import datasets

    return datasets.open_places(layer.kind, place.value)


def _rows_of(case: SuiteCase, shaped: set[KeyPath], problems: Problems) -> Iterable[SuiteCase]:
    if not _has_rows(case.place):
        return [case]
    from heyllm_lint import datasets

    return datasets.expand(case, shaped, problems) if case.whole else ()


def _load_case(
    place: Place, layer: Layer, above: Spec, shaped: set[KeyPath], problems: Problems
) -> SuiteCase:
    broken = schema.check(f"{layer.kind.name}Case", place, problems, but=shaped)
    keys = sound_keys(place.value, (), broken) if broken else place.value
    defaults = layer.kind.defaults(above, keys)
    case = SuiteCase(
        name=str(keys.get("name", f"{place.file}:{place.at}")),
        layer=layer,
        place=place,
        metadata={key: keys[key] for key in METADATA if key in keys},
        spec=defaults | {key: value for key, value in keys.items() if key not in NOT_IN_SPEC},
        whole=not broken,
    )
    case.spec |= nested(above, keys)
    subject, role = layer.suite.subject, layer.kind.model_role
    is_replaced = subject and role and subject.in_place_of in (None, case.spec.get(role))
    if subject and role and is_replaced and not layer.kind.is_written(case.spec):
        case.spec[role] = subject.name
    # hey-llm-you-okay captures a message without a check, and without `skip`.
    if "capturedAt" in keys and case.whole and layer.kind.missing_check(case.spec):
        case.metadata.setdefault("skip", "captured, and has no check yet")
    return case
