"""The suite's JSON Schema, with what each kind says of its cases, and its errors in plain words."""

import functools
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import jsonschema_rs

from heyllm_core import kinds
from heyllm_core.errors import nearest, suggest
from heyllm_core.kinds.shapes import Fields
from heyllm_core.matchers.match import as_list
from heyllm_core.matchers.validate import Problem
from heyllm_core.model.values import JsonObject
from heyllm_core.suite.templates import KeyPath
from heyllm_core.text import jsontext
from heyllm_core.text.display import show
from heyllm_lint.problems import Place, Problems

_FILE = Path(__file__).with_name("config.schema.json")
_Kind = jsonschema_rs.ValidationErrorKind
_LAYERS = ("layer", "testFile")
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


def whole_schema() -> JsonObject:
    """For editors."""
    derived = ["kind", "casesByKind", *(f"{name}Case" for name in kinds.names())]
    names = [name for name in _written()["$defs"] if name not in ("layerKeys", "case")]
    defined = {name: _define(name) for name in [*names, *derived]}
    # Lint fills these in before it validates, so only an editor ever meets them.
    for name in ("text", "message"):
        defined[name] = {"if": {"type": "object", "required": ["include"]}, "else": defined[name]}
    return {**_written(), "$defs": defined}


@functools.cache
def definition(name: str) -> JsonObject:
    """One definition with its refs filled in, which validates several times faster."""
    inlined: JsonObject = _inline(_define(name))
    return inlined


@functools.cache
def inherited_fields() -> Fields:
    """The keys of a layer that are defaults for the cases of some kind."""
    return {
        key: shape for kind in kinds.cheapest_first() for key, shape in kind.layer_fields.items()
    }


@functools.cache
def _written() -> JsonObject:
    schema: JsonObject = jsontext.loads(_FILE.read_bytes())
    return schema


def _define(name: str) -> JsonObject:
    written: dict[str, JsonObject] = _written()["$defs"]
    if name == "kind":
        return {"enum": [kind.name for kind in kinds.cheapest_first()]}
    if name == "casesByKind":
        return {"allOf": [_cases_of(kind) for kind in kinds.names()]}
    if name in _LAYERS:
        defaults = {key: shape.schema for key, shape in inherited_fields().items()}
        own = written[name].get("properties", {})
        return written[name] | {"properties": written["layerKeys"]["properties"] | defaults | own}
    if name == "caseFile":
        defaults = {key: shape.schema for key, shape in inherited_fields().items()}
        return written[name] | {"properties": written[name]["properties"] | defaults}
    if name in written:
        return written[name]
    shared, of_kind = written["case"], kinds.named(name.removesuffix("Case")).shape.schema
    return of_kind | {
        "required": shared["required"] + of_kind.get("required", []),
        "properties": shared["properties"] | of_kind["properties"],
    }


def _cases_of(kind: str) -> JsonObject:
    return {
        "if": {"required": ["kind"], "properties": {"kind": {"const": kind}}},
        "then": {"properties": {"cases": {"items": {"$ref": f"#/$defs/{kind}Case"}}}},
    }


def _inline(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_inline(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    inlined = {key: _inline(value) for key, value in schema.items() if key != "$ref"}
    return definition(schema["$ref"].rpartition("/")[2]) | inlined if "$ref" in schema else inlined


@functools.cache
def _validator(name: str) -> jsonschema_rs.Draft202012Validator:
    """The jsonschema package takes longer to import than a small suite takes to run."""
    return jsonschema_rs.Draft202012Validator(definition(name))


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
    try:
        errors: list[Any] = list(_validator(name).iter_errors(value))
    except UnicodeEncodeError as half:
        yield (), f"{show(half.object, 40)} holds half of a surrogate pair; write the whole of it"
        return
    for error in errors:
        *place, keyword = error.schema_path
        rule = definition(name)
        for step in place:
            rule = rule[step]
        path, found = tuple(error.instance_path), error.instance
        if "errorMessage" in rule:
            yield path, rule["errorMessage"]
        elif isinstance(error.kind, _Kind.AdditionalProperties):
            for key in error.kind.unexpected:
                yield (*path, key), _unknown_key(key, rule["properties"], path)
        elif isinstance(error.kind, _Kind.Required):
            if not nearest(error.kind.property, found.keys() - rule["properties"].keys()):
                yield (*path, error.kind.property), "is missing; add it"
        else:
            yield path, _message(keyword, rule[keyword], found, path)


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
