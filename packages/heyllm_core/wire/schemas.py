"""Fits a JSON Schema to what a vendor's structured output accepts."""

from collections.abc import Iterator, Mapping
from typing import Any

from heyllm_core.matchers.match import as_list
from heyllm_core.text.jsontext import as_text

_BY_NAME = ("properties", "$defs", "definitions")
_IN_A_LIST = ("anyOf", "oneOf", "allOf")

_NEVER_STRICT = frozenset(
    "allOf oneOf not if then else dependentRequired dependentSchemas patternProperties "
    "propertyNames unevaluatedProperties minProperties maxProperties prefixItems contains "
    "uniqueItems".split()
)
_SAYS_WHAT_IT_IS = frozenset(("type", "anyOf", "$ref", "enum", "const"))

_KEPT_BY_ANTHROPIC = ("type", "enum", "const", "$ref", "title", "description", "required")
_ANTHROPIC_FORMATS = "date-time time date duration email hostname uri ipv4 ipv6 uuid".split()


def fits_strict_mode(schema: Mapping[str, Any]) -> bool:
    """OpenAI rejects `strict` unless the root is an object, and every object is closed and full."""
    if schema.get("type") != "object" or "anyOf" in schema:
        return False
    return all(map(_is_strict, _all_within(schema)))


def _is_strict(schema: Any) -> bool:
    if not isinstance(schema, Mapping) or schema.keys() & _NEVER_STRICT:
        return False
    if not schema.keys() & _SAYS_WHAT_IT_IS or ("$ref" in schema and len(schema) > 1):
        return False
    if _is_for(schema, "array") and "items" not in schema:
        return False
    if not _is_for(schema, "object"):
        return True
    is_full = set(schema.get("required", ())) == set(schema.get("properties", ()))
    return is_full and schema.get("additionalProperties") is False


def _all_within(schema: Any) -> Iterator[Any]:
    yield schema
    for key, value in schema.items() if isinstance(schema, Mapping) else ():
        if key in _BY_NAME and isinstance(value, Mapping):
            inner = list(value.values())
        else:
            inner = as_list(value) if key in (*_IN_A_LIST, "items") else []
        for each in inner:
            yield from _all_within(each)


def for_anthropic(schema: Any) -> Any:
    """Every object is closed. A limit that the API would reject is told to the model in words."""
    if not isinstance(schema, Mapping):
        return schema
    fitted: dict[str, Any] = {}
    in_words = []
    for key, value in schema.items():
        if key in _BY_NAME and isinstance(value, Mapping):
            fitted[key] = {name: for_anthropic(inner) for name, inner in value.items()}
        elif key in _IN_A_LIST:
            fitted["anyOf" if key == "oneOf" else key] = list(map(for_anthropic, as_list(value)))
        elif key == "items" and isinstance(value, Mapping):
            fitted[key] = for_anthropic(value)
        elif (
            key in _KEPT_BY_ANTHROPIC
            or (key == "format" and value in _ANTHROPIC_FORMATS)
            or (key == "minItems" and value in (0, 1))
        ):
            fitted[key] = value
        elif key not in ("additionalProperties", "$schema"):
            in_words.append(f"{key}: {as_text(value)}")
    if _is_for(schema, "object"):
        fitted = {"type": "object", "properties": {}} | fitted | {"additionalProperties": False}
    if in_words:
        limits = "{" + ", ".join(in_words) + "}"
        fitted["description"] = "\n\n".join(filter(None, [fitted.get("description"), limits]))
    return fitted


def _is_for(schema: Mapping[str, Any], kind: str) -> bool:
    return kind in as_list(schema.get("type")) or (kind == "object" and "properties" in schema)
