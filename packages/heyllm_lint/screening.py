"""A quick yes or no on whether a value fits the suite schema.

jsonschema takes longer to import than a small suite takes to run, and is slow on a large one. So
it is asked only about values that fail here, to say why. A keyword that is not known here fails
everything, which is slow but safe.
"""

import operator
import re
from collections.abc import Callable
from typing import Any

from heyllm_core.matchers.match import as_list
from heyllm_core.suite import yaml12
from heyllm_core.text.jsontext import is_number

Test = Callable[[Any], bool]

_NO_CHECK = frozenset(
    "description errorMessage then else additionalProperties patternProperties".split()
)
_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict, yaml12.Map),
    "array": (list, yaml12.Seq),
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
}
_BOUNDS = {"minimum": operator.ge, "exclusiveMinimum": operator.gt, "maximum": operator.le}
_SIZES = {"minLength": str, "minItems": list, "minProperties": dict}


def compile_test(schema: Any) -> Test:
    """`schema` has its refs filled in."""
    if isinstance(schema, bool):
        return lambda _: schema
    tests = [
        _keyword(key, schema[key], schema) for key in schema.keys() - _NO_CHECK - {"properties"}
    ]
    if schema.keys() & {"properties", "additionalProperties", "patternProperties"}:
        tests.append(_members(schema))
    return _all_of(tests)


def _all_of(tests: list[Test]) -> Test:
    if len(tests) == 1:
        return tests[0]

    def test(value: Any) -> bool:
        for each in tests:  # noqa: SIM110, since a generator is several times slower
            if not each(value):
                return False
        return True

    return test


def _members(schema: dict[str, Any]) -> Test:
    named = {key: compile_test(inner) for key, inner in schema.get("properties", {}).items()}
    # A key that only a pattern admits is rare, and is left to jsonschema.
    other = compile_test(
        "patternProperties" not in schema and schema.get("additionalProperties", True)
    )

    def test(value: Any) -> bool:
        for key, item in value.items() if isinstance(value, dict) else ():
            if not named.get(key, other)(item):
                return False
        return True

    return test


def _keyword(key: str, operand: Any, schema: dict[str, Any]) -> Test:
    if key == "type":
        types = frozenset(each for name in as_list(operand) for each in _TYPES[name])
        return lambda v: type(v) in types
    if key in ("enum", "const"):
        return lambda v: any(type(v) is type(known) and v == known for known in as_list(operand))
    if key in _BOUNDS:
        return lambda v: not is_number(v) or _BOUNDS[key](v, operand)
    if key in _SIZES:
        return lambda v: not isinstance(v, _SIZES[key]) or len(v) >= operand
    if key == "maxProperties":
        return lambda v: not isinstance(v, dict) or len(v) <= operand
    if key == "pattern":
        return lambda v: not isinstance(v, str) or bool(re.search(operand, v))
    if key == "required":
        names = frozenset(operand)
        return lambda v: not isinstance(v, dict) or v.keys() >= names
    if key in ("items", "propertyNames"):
        holder, each = list if key == "items" else dict, compile_test(operand)
        return lambda v: not isinstance(v, holder) or all(map(each, v))
    if key == "allOf":
        return _all_of([compile_test(part) for part in operand])
    if key == "if" and operand.keys() == {"type"}:
        when, then, otherwise = (compile_test(schema.get(k, True)) for k in ("if", "then", "else"))
        return lambda v: then(v) if when(v) else otherwise(v)
    return lambda _: False
