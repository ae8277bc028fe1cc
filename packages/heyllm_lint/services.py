"""Merges a profile over `services`, and checks them and what cases say of their calls."""

import re
from collections.abc import Iterator
from typing import Any

from heyllm_core.checks.check import Aspect
from heyllm_core.checks.elements import element_specs
from heyllm_core.checks.service_requests import (
    KEYS,
    header_problems,
    services_named,
    spelling_problems,
)
from heyllm_core.errors import suggest
from heyllm_core.matchers.match import is_matcher
from heyllm_core.matchers.validate import Problem, spec_problems
from heyllm_core.model.faults import TOOL
from heyllm_core.model.values import JsonObject
from heyllm_core.suite.overlay import merged
from heyllm_core.suite.templates import PLACEHOLDER, strings, without_literals
from heyllm_core.text.key_shapes import KEY_IN_YAML, KEY_SHAPE, looks_random
from heyllm_core.text.origins import is_under, origin_of, prefix_of
from heyllm_lint import schema
from heyllm_lint.model import Suite, SuiteCase
from heyllm_lint.problems import Place, Problems

_OF_A_REQUEST = [key for key in KEYS if key not in ("service", "status", "repeated")]
_OF_THE_TAP = re.compile(r"HEYLLM_TAP_URL|HTTPS?_PROXY|(OPENAI|ANTHROPIC)_(BASE_URL|API_BASE)")
_LOGIN = re.compile(r"//[^/@]*:[^/@{]+@")


def load(
    holders: list[Place], profiles: dict[str, Place], chosen: str | None, problems: Problems
) -> dict[str, Place]:
    """Only those that are sound. Each profile is checked, whether it is chosen or not."""
    base = {name: place for holder in holders for name, place in _places(holder).items()}
    active = {name: place for name, place in base.items() if _is_sound(place, problems)}
    for profile, holder in profiles.items():
        for name, place in _places(holder).items():
            if place.value is not None:
                below = base[name].value if name in base else {}
                place = Place(place.file, merged(below, place.value), place.at)
                for path, message in schema.violations("service", place.value):
                    problems.error(holder.child("services", name), path, message)
            is_sound = place.value is not None and _is_sound(place, problems)
            if profile == chosen:
                active = {key: each for key, each in active.items() if key != name}
                active |= {name: place} if is_sound else {}
    return active


def settings_of(suite: Suite) -> dict[str, JsonObject]:
    return {name: place.value for name, place in suite.services.items()}


def _places(holder: Place) -> dict[str, Place]:
    listed = holder.value.get("services")
    return {
        name: holder.child("services", name) for name in (isinstance(listed, dict) and listed) or ()
    }


def _is_sound(place: Place, problems: Problems) -> bool:
    if any(schema.violations("service", place.value)):
        return False  # The schema has said so.
    found = list(_problems_of(place.value))
    for path, message in found:
        problems.error(place, path, message)
    return not found


def _problems_of(service: JsonObject) -> Iterator[Problem]:
    url = service["url"]
    if _LOGIN.search(url) or KEY_SHAPE.search(url) or looks_random(url.partition("?")[2]):
        yield ("url",), f"{KEY_IN_YAML}: write {{{{NAME}}}}, and declare NAME in the layer's `env`"
    try:
        origin_of("http://host" if "{{" in url else url)
    except ValueError as error:
        yield ("url",), f"is no URL: {error}"
    if _OF_THE_TAP.fullmatch(service.get("urlEnv", "")):
        yield ("urlEnv",), "leads the app to its model or its proxy; name a variable of its own"
    if service.get("stub") == []:
        yield ("stub",), "is empty, so it would answer nothing; add an entry, or remove it"
    for number, entry in enumerate(service.get("stub", ())):
        yield from _entry_problems(entry, ("stub", number))


def _entry_problems(entry: JsonObject, path: tuple[Any, ...]) -> Iterator[Problem]:
    if entry["reply"].keys() >= {"json", "text"}:
        yield (*path, "reply", "text"), "cannot stand beside `json`; keep one"
    yield from header_problems(entry["reply"], (*path, "reply"))
    if when := entry.get("when"):
        for key in () if is_matcher(when) else when:
            if key.partition(".")[0] not in _OF_A_REQUEST:
                yield (
                    (*path, "when", key),
                    f"a request has no '{key}'; {suggest(key, _OF_A_REQUEST)}",
                )
        yield from spec_problems(when, (*path, "when"))
        yield from spelling_problems(when, (*path, "when"))


def check_suite(suite: Suite, problems: Problems) -> None:
    tapped = [layer for layer in suite.layers if layer.tap]
    first_with: dict[tuple[str, str], str] = {}
    for name, place in suite.services.items():
        if not tapped and not suite.discovered:
            problems.warn(place, (), "has no effect, since no layer has a `tap`")
        for key in place.value.keys() & {"url", "urlEnv"}:
            if (other := first_with.setdefault((key, place.value[key].rstrip("/")), name)) != name:
                problems.error(place, (key,), f"is that of the service '{other}' too; keep one")
        used = ((path, n) for path, text in strings(place.value) for n in PLACEHOLDER.findall(text))
        for path, used_name in used:
            for layer in (layer for layer in tapped if used_name not in layer.names):
                fix = f"declare it under `vars` or `env` of layer '{layer.name}'"
                problems.error(place, path, f"{{{{{used_name}}}}} is not defined; {fix}")


def check_case(case: SuiteCase, problems: Problems) -> None:
    """A check on a service that is not listed would never see a call."""
    listed, kind = case.layer.suite.services, case.layer.kind
    if not case.is_tapped or not kind.places_of_checks(case.spec, Aspect.SERVICES):
        return
    for block in (block for block in kind.blocks(case.spec) if "serviceCalls" in block.expect):
        place = (*block.path, "serviceCalls")
        if not listed and not problems.errors:
            problems.error(case.place, place, "sees only listed services; add `services`")
        for path, name in services_named(block.expect["serviceCalls"], place) if listed else ():
            if name not in listed:
                problems.error(
                    case.place, path, f"no service is named '{name}'; {suggest(name, listed)}"
                )
        for element in element_specs(block.expect["serviceCalls"], place):
            if prefix := _missing_prefix(element.spec, listed):
                fix = f"fits no call, since it is the whole path; start it with {prefix}"
                problems.error(case.place, (*element.path, "path"), fix)


def unknown_places(case: SuiteCase) -> Iterator[Problem]:
    """A fault there would never fire."""
    known = [*case.layer.tap.get("providers", ()), *case.layer.suite.services]
    for number, fault in enumerate(without_literals(case.spec.get("faults", []))):
        at, path = fault["at"], ("faults", number, "at")
        if known.count(at) > 1:
            yield path, f"'{at}' is both a provider and a service; rename one"
        elif at not in known and not re.match(rf"{TOOL}\S", at) and "{{" not in at:
            fix = suggest(at, [*known, f"{TOOL}NAME"])
            yield path, f"'{at}' is no tapped provider, service or tool; {fix}"


def _missing_prefix(spec: Any, listed: dict[str, Place]) -> str:
    """The path in a service's `url`, if this call lies under that of none."""
    path = spec.get("path") if isinstance(spec, dict) else None
    if not isinstance(path, str) or "{{" in path:
        return ""
    named = spec.get("service")
    urls = [p.value["url"] for n, p in listed.items() if n == named or not isinstance(named, str)]
    prefixes = ["" if "{{" in url else prefix_of(url) for url in urls]
    return "" if any(is_under(each, path) for each in prefixes) else " or ".join(prefixes)
