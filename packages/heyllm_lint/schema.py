"""Validates against the suite's JSON Schema, and words its errors for people."""

import functools
import re
from collections.abc import Collection, Iterator
from typing import Any

from heyllm_core import kinds
from heyllm_core.errors import nearest, suggest
from heyllm_core.matchers.match import as_list
from heyllm_core.matchers.validate import Problem
from heyllm_core.suite.templates import KeyPath
from heyllm_core.text import jsontext
from heyllm_core.text.display import show
from heyllm_lint import screening
from heyllm_lint.definitions import definition
from heyllm_lint.problems import Place, Problems

_NOUNS = {
    "object": "a mapping",
    "array": "a list",
    "string": "text",
    "number": "a number",
    "integer": "a whole number",
    "boolean": "true or false",
    "null": "empty",
}
_BOUNDS = {"minimum": "at least", "exclusiveMinimum": "above", "maximum": "at most"}


@functools.cache
def _quick_test(name: str) -> screening.Test:
    return screening.compile_test(definition(name))


@functools.cache
def _validator(name: str) -> Any:
    import jsonschema

    return jsonschema.Draft202012Validator(definition(name))


def check(
    name: str, place: Place, problems: Problems, but: Collection[KeyPath] = ()
) -> set[KeyPath]:
    """Report how a value breaks the definition `name`. Returns the paths of the broken parts."""
    broken: set[KeyPath] = set()
    for path, message in violations(name, place.value):
        if path not in but:
            problems.error(place, path, message)
            broken.add(path)
    return broken


def violations(name: str, value: Any) -> Iterator[Problem]:
    if _quick_test(name)(value):
        return
    for error in _validator(name).iter_errors(value):
        path = tuple(error.absolute_path)
        if "errorMessage" in error.schema:
            yield path, error.schema["errorMessage"]
        elif error.validator == "additionalProperties":
            for key in _unknown_keys(error.instance, error.schema):
                yield (*path, key), _unknown_key(key, error.schema["properties"], path)
        elif error.validator == "required":
            unknown = [key for key in error.instance if key not in error.schema["properties"]]
            for key in error.validator_value:
                if key not in error.instance and not nearest(key, unknown):
                    yield (*path, key), "is missing; add it"
        else:
            yield path, _message(error.validator, error.validator_value, error.instance, path)


def _unknown_keys(value: dict[str, Any], schema: dict[str, Any]) -> list[str]:
    patterns = schema.get("patternProperties", ())
    return [
        key
        for key in value
        if key not in schema["properties"] and not any(re.search(p, key) for p in patterns)
    ]


def _unknown_key(key: str, known: dict[str, Any], path: KeyPath) -> str:
    if "apiKeyEnv" in known and re.fullmatch(r"(?i)(api[-_]?)?(key|token|secret)", key):
        return "never write an API key in YAML; name its environment variable under `apiKeyEnv`"
    if key in known.get("expect", {}).get("properties", ()):
        return f"unknown key '{key}'; it belongs under `expect`"
    if path[-1:] == ("expect",) and (able := _kinds_that_check(key)):
        return f"only {' or '.join(able)} cases can check '{key}'; use one of: {', '.join(known)}"
    return f"unknown key '{key}'; {suggest(key, known)}"


def _kinds_that_check(key: str) -> list[str]:
    return [
        kind
        for kind in definition("kind")["enum"]
        if key in definition(f"{kind}Case")["properties"].get("expect", {}).get("properties", ())
    ]


def _message(keyword: str, wanted: Any, value: Any, path: KeyPath) -> str:
    if keyword == "type":
        types = [name for name in as_list(wanted) if name != "null"]
        hint = ""
        if "boolean" in types and isinstance(value, str):
            hint = "; in YAML 1.2, yes, no, on and off are text"
        elif "string" in types and isinstance(value, int | float):
            hint = "; put it in quotes"
        elif isinstance(value, str) and re.fullmatch(r"[\d.]+", value):
            hint = "; remove the quotes"
        found = _NOUNS[jsontext.type_name(value)] if not isinstance(value, bool) else show(value)
        return f"must be {' or '.join(_NOUNS[name] for name in types)}, not {found}{hint}"
    if keyword in ("enum", "const"):
        return f"{show(value, 40)} is not known; {suggest(str(value), map(str, as_list(wanted)))}"
    if keyword in _BOUNDS:
        return f"must be {_BOUNDS[keyword]} {wanted}, not {show(value)}"
    if keyword == "pattern":
        return "as text it must be a ref: file:PATH or exec:COMMAND"
    checks = ", so it checks nothing" if _is_in_check(path) else ""
    return f"is empty{checks}; fill it in or remove it"


def _is_in_check(path: KeyPath) -> bool:
    return any(kind.is_in_check(path) for kind in kinds.cheapest_first())
