"""Checks that each `{{NAME}}` has a source, and notes which cases need another's `save`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from heyllm_core.errors import nearest
from heyllm_core.kinds.kind import Kind
from heyllm_core.model.values import Spec
from heyllm_core.suite import shell
from heyllm_core.suite.endpoints import is_endpoint
from heyllm_core.suite.templates import (
    LENIENT,
    PLACEHOLDER,
    KeyPath,
    Role,
    mentions,
    split_at,
    strings,
)
from heyllm_core.text.jsontext import as_text
from heyllm_lint.model import Layer, Providers, SuiteCase
from heyllm_lint.problems import Problems
from heyllm_lint.providers import place_of

_EXACT_IN_A_PROVIDER = (
    "baseUrl",
    "command",
    "args",
    "cwd",
    "env",
    "headers",
    "model",
    "region",
    "project",
    "url",
    "body",
)
_RUNS_CODE = r"""(?:\beval|(?:sh|python[\d.]*|node|perl|ruby) +-\w*[ce]) +(?:"[^"]*|'[^']*)?"""


class Use(NamedTuple):
    path: KeyPath
    name: str
    role: Role
    is_whole: bool  # the placeholder is the whole value
    is_check: bool


def uses_in(spec: Spec, kind: Kind, *, captured: bool = False) -> Iterator[Use]:
    for path, text in strings(spec) if mentions(spec, b"{{") else ():
        if "{{" in text:
            role = kind.role_at(path, kind.ref_at(path, text, captured=captured))
            is_whole = bool(PLACEHOLDER.fullmatch(text)) and path[-1] != text
            for name in PLACEHOLDER.findall(text):
                yield Use(path, name, role, is_whole, kind.is_in_check(path))


def check_layer(layer: Layer, providers: Providers, problems: Problems) -> None:
    savers: dict[str, str] = {}
    declared = layer.names
    warned: set[str] = set()
    uses: list[Use] = []
    for case in layer.cases:
        if not case.is_repeat:
            uses = list(uses_in(case.spec, layer.kind, captured="capturedAt" in case.metadata))
            foreign = {*savers, *(case.row.values if case.row else ())}
            _warn_of_second_shells(case, uses, foreign, problems)
            _check_scripts(case, uses, foreign, problems)
        for path, name, role, *_ in uses:
            if case.row and name in case.row.values:
                continue
            if name in layer.kind.saved_names(case.spec, before=path):
                continue
            if name in savers:
                case.needs[name] = savers[name]
            elif name in declared or case.skipped:
                continue
            elif role not in LENIENT or _is_forbidden(path, layer.kind):
                problems.error(case.place, path, _unknown(name, layer, [*savers]))
            elif name not in warned:
                warned.add(name)
                message = f"{_unknown(name, layer, [*savers])} (it is used as plain text)"
                problems.warn(case.place, path, message)
        savers |= dict.fromkeys(case.saves, case.id)
    for provider in {name for case in layer.cases for name in case.provider_names.values()}:
        settings = providers.active.get(provider, {})
        for path, text in strings(settings):
            for name in (name for name in PLACEHOLDER.findall(text) if name not in declared):
                if is_endpoint(settings) and name.startswith("request."):
                    continue
                report = problems.error if path[0] in _EXACT_IN_A_PROVIDER else problems.warn
                place = place_of(path[0], providers.places[provider])
                report(place, path, _unknown(name, layer, []))


def _is_forbidden(path: KeyPath, kind: Kind) -> bool:
    """A placeholder that stays as it is written is absent from any reply."""
    forbidding = ("$notContains", "$notPattern", "$not", "$ne", "$none", "notToolCalled")
    return kind.is_in_check(path) and any(step in forbidding for step in path)


def _warn_of_second_shells(
    case: SuiteCase, uses: list[Use], foreign: set[str], problems: Problems
) -> None:
    """We can quote for the shell that we start, but not for a program that it hands code to."""
    for use in (use for use in uses if use.role is Role.SHELL and use.name in foreign):
        script = dict(strings(case.spec))[use.path]
        if re.search(rf"{_RUNS_CODE}\{{\{{ *{re.escape(use.name)}", script):
            fix = "pass it as an argument of that code, or under `env`"
            problems.warn(case.place, use.path, f"{{{{{use.name}}}}} would be run as code; {fix}")


def _check_scripts(case: SuiteCase, uses: list[Use], foreign: set[str], problems: Problems) -> None:
    """Each cell and saved value must stand where the shell can pass it on unchanged."""
    own = case.layer.keys.get("vars", {})
    for path in {use.path for use in uses if use.role is Role.SHELL and use.name in foreign}:
        script = dict(strings(case.spec))[path]
        pieces, names = split_at(script, foreign)
        pieces = [PLACEHOLDER.sub(lambda m: as_text(own.get(m[1], "x")), each) for each in pieces]
        try:
            shell.script_of(pieces, ["V"] * len(names))
        except shell.NoPlace as error:
            problems.error(case.place, path, f"{{{{{names[error.gap]}}}}} {error}")


def _unknown(name: str, layer: Layer, saved: list[str]) -> str:
    if later := next((case for case in layer.cases if name in case.saves), None):
        fix = f"'{later.name}' saves it only later; move that up, or give a first value in `vars`"
    elif close := nearest(name, [*layer.names, *saved], cutoff=0.75):
        fix = f"did you mean {{{{{close}}}}}?"
    else:
        fix = f"declare it under `vars` or `env` of layer '{layer.name}', or use {{literal: TEXT}}"
    return f"{{{{{name}}}}} is not defined; {fix}"
