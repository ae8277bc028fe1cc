"""Checks that each `{{NAME}}` has a source, and notes which cases need another's `save`."""

from collections.abc import Iterator
from typing import Any

from heyllm_core.errors import nearest
from heyllm_core.suite.templates import (
    LENIENT,
    PLACEHOLDER,
    KeyPath,
    Role,
    ref_at,
    role_at,
    saved_names,
    strings,
)
from heyllm_lint.model import Layer, Providers
from heyllm_lint.problems import Problems
from heyllm_lint.providers import place_of


def check_layer(layer: Layer, providers: Providers, problems: Problems) -> None:
    savers: dict[str, str] = {}
    declared = layer.names
    warned: set[str] = set()
    for case in layer.cases:
        captured = "capturedAt" in case.metadata
        for path, name, role in _uses(case.spec, layer.kind, captured):
            if path[0] == "turns" and name in saved_names({"turns": case.spec["turns"][: path[1]]}):
                continue
            if name in savers:
                case.needs[name] = savers[name]
            elif name in declared or case.skipped:
                continue
            elif role not in LENIENT:
                problems.error(case.place, path, _unknown(name, layer, [*savers]))
            elif name not in warned:
                warned.add(name)
                message = f"{_unknown(name, layer, [*savers])} (it is used as plain text)"
                problems.warn(case.place, path, message)
        savers |= dict.fromkeys(saved_names(case.spec), case.id)
    for provider in {name for case in layer.cases for name in case.provider_names.values()}:
        for path, name, role in _uses(providers.active.get(provider, {}), "provider"):
            if name not in declared:
                report = problems.warn if role in LENIENT else problems.error
                place = place_of(path[0], providers.places[provider])
                report(place, path, _unknown(name, layer, []))


def _uses(
    spec: dict[str, Any], kind: str, captured: bool = False
) -> Iterator[tuple[KeyPath, str, Role]]:
    for path, text in strings(spec):
        if "{{" in text:
            role = role_at(path, kind, ref_at(path, text, kind, captured=captured))
            for name in PLACEHOLDER.findall(text):
                yield path, name, role


def _unknown(name: str, layer: Layer, saved: list[str]) -> str:
    if later := next((case for case in layer.cases if name in saved_names(case.spec)), None):
        fix = f"'{later.name}' saves it only later; move that up, or give a first value in `vars`"
    elif close := nearest(name, [*layer.names, *saved], cutoff=0.75):
        fix = f"did you mean {{{{{close}}}}}?"
    else:
        fix = f"declare it under `vars` or `env` of layer '{layer.name}', or use {{literal: TEXT}}"
    return f"{{{{{name}}}}} is not defined; {fix}"
