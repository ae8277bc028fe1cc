"""The suite's JSON Schema: config.schema.json, with what each kind says of its own cases."""

import functools
from pathlib import Path
from typing import Any

from heyllm_core import kinds
from heyllm_core.kinds.shapes import Fields
from heyllm_core.model.values import JsonObject
from heyllm_core.text import jsontext

_FILE = Path(__file__).with_name("config.schema.json")
_LAYERS = ("layer", "testFile")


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
