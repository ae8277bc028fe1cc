"""Checks that each `{{NAME}}` has a source, and notes which cases need another's `save`."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from heyllm_core.errors import nearest
from heyllm_core.suite.templates import (
    LENIENT,
    PLACEHOLDER,
    KeyPath,
    Role,
    is_in_check,
    mentions,
    ref_at,
    role_at,
    saved_names,
    strings,
)
from heyllm_lint.model import Case, Layer, Providers
from heyllm_lint.problems import Problems
from heyllm_lint.providers import place_of

_RUNS_CODE = r"""(?:\beval|(?:sh|python[\d.]*|node|perl|ruby) +-\w*[ce]) +(?:"[^"]*|'[^']*)?"""


class Use(NamedTuple):
    path: KeyPath
    name: str
    role: Role
    is_whole: bool  # the placeholder is the whole value

    @property
    def is_check(self) -> bool:
        return is_in_check(self.path)


def uses_in(spec: dict[str, Any], kind: str, *, captured: bool = False) -> Iterator[Use]:
    for path, text in strings(spec) if mentions(spec, b"{{") else ():
        if "{{" in text:
            role = role_at(path, kind, ref_at(path, text, kind, captured=captured))
            is_whole = bool(PLACEHOLDER.fullmatch(text)) and path[-1] != text
            yield from (Use(path, name, role, is_whole) for name in PLACEHOLDER.findall(text))


def check_layer(layer: Layer, providers: Providers, problems: Problems) -> None:
    savers: dict[str, str] = {}
    declared = layer.names
    warned: set[str] = set()
    uses: list[Use] = []
    for case in layer.cases:
        if not case.is_repeat:
            uses = list(uses_in(case.spec, layer.kind, captured="capturedAt" in case.metadata))
            _warn_of_second_shells(
                case, uses, {*savers, *(case.row.values if case.row else ())}, problems
            )
        for path, name, role, _ in uses:
            if case.row and name in case.row.values:
                continue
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
        savers |= dict.fromkeys(case.saves, case.id)
    for provider in {name for case in layer.cases for name in case.provider_names.values()}:
        for path, name, role, _ in uses_in(providers.active.get(provider, {}), "provider"):
            if name not in declared:
                report = problems.warn if role in LENIENT else problems.error
                place = place_of(path[0], providers.places[provider])
                report(place, path, _unknown(name, layer, []))


def _warn_of_second_shells(
    case: Case, uses: list[Use], foreign: set[str], problems: Problems
) -> None:
    """We can quote for the shell that we start, but not for a program that it hands code to."""
    for use in (use for use in uses if use.role is Role.SHELL and use.name in foreign):
        script = dict(strings(case.spec))[use.path]
        if re.search(rf"{_RUNS_CODE}\{{\{{ *{re.escape(use.name)}", script):
            fix = "pass it as an argument of that code, or under `env`"
            problems.warn(case.place, use.path, f"{{{{{use.name}}}}} would be run as code; {fix}")


def _unknown(name: str, layer: Layer, saved: list[str]) -> str:
    if later := next((case for case in layer.cases if name in case.saves), None):
        fix = f"'{later.name}' saves it only later; move that up, or give a first value in `vars`"
    elif close := nearest(name, [*layer.names, *saved], cutoff=0.75):
        fix = f"did you mean {{{{{close}}}}}?"
    else:
        fix = f"declare it under `vars` or `env` of layer '{layer.name}', or use {{literal: TEXT}}"
    return f"{{{{{name}}}}} is not defined; {fix}"
