"""The `$schema` matcher. jsonschema is slow to import, so that waits until it is used."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

from heyllm_core.errors import Unverified, nearest
from heyllm_core.matchers.paths import lookup, steps_in
from heyllm_core.matchers.patterns import BadPattern, compile_pattern
from heyllm_core.model.status import Failure
from heyllm_core.suite.templates import dotted
from heyllm_core.text.display import excerpt, show
from heyllm_core.text.trees import children

_MOST_VIOLATIONS = 10
_DEEPEST = 20  # A schema may refer to itself.
_ONE = ("items", "additionalProperties", "contains", "not", "if", "then", "else", "propertyNames")
_MANY = ("properties", "patternProperties", "$defs", "definitions", "allOf", "anyOf", "oneOf")
_OTHER_KEYWORDS = (
    "then else minContains maxContains title description default examples deprecated readOnly "
    "writeOnly definitions nullable example $schema $id $defs $anchor $comment"
).split()
_STANDARD_FORMATS = (
    "date-time date time duration email idn-email hostname idn-hostname ipv4 ipv6 uri "
    "uri-reference iri iri-reference uuid uri-template json-pointer relative-json-pointer regex"
).split()


def _dialect(schema: Any) -> Any:
    import jsonschema

    return jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)


@functools.cache
def _with_timed_patterns(dialect: Any) -> Any:
    """jsonschema would use `re`, which has no time limit and is not JavaScript's syntax."""
    import jsonschema

    def pattern(_: Any, source: str, value: Any, __: Any) -> Iterator[Any]:
        if isinstance(value, str) and not compile_pattern(source).search(value):
            yield jsonschema.ValidationError(f"{value!r} does not match {source!r}")

    def matching(validator: Any, patterns: Any, value: Any, _: Any) -> Iterator[Any]:
        for source, inner in patterns.items() if isinstance(value, dict) else ():
            for key in filter(compile_pattern(source).search, value):
                yield from validator.descend(value[key], inner, path=key)

    def others(validator: Any, allowed: Any, value: Any, schema: Any) -> Any:
        known = dict(schema.get("properties", {}))
        for source in schema.get("patternProperties", ()) if isinstance(value, dict) else ():
            known |= dict.fromkeys(filter(compile_pattern(source).search, value))
        check = dialect.VALIDATORS["additionalProperties"]
        return check(validator, allowed, value, {"properties": known})

    ours = {"pattern": pattern, "patternProperties": matching, "additionalProperties": others}
    return jsonschema.validators.extend(dialect, ours)  # type: ignore[no-untyped-call]


def problem(schema: Any) -> str | None:
    """Why `schema` cannot serve as a check, if it cannot."""
    import jsonschema

    if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
        return "must be a JSON Schema, written as a mapping"
    dialect, formats = _dialect(schema), jsonschema.FormatChecker()
    formats.checks("regex", BadPattern)(lambda source: bool(compile_pattern(str(source))))
    try:
        dialect.check_schema(schema, format_checker=formats)
    except jsonschema.SchemaError as error:
        return f"is not a valid JSON Schema at '{dotted(tuple(error.path))}': {error.message}"
    known = [*dialect.VALIDATORS, *_OTHER_KEYWORDS]
    for part in _subschemas(schema):
        if not str(part.get("$ref", "#")).startswith("#"):
            return f"refers to {part['$ref']}, but only local refs (#/...) are followed"
        # JSON Schema ignores keywords that it does not know, so a typo would check nothing.
        for key in part:
            if key not in known and (close := nearest(key, dialect.VALIDATORS)):
                return f"has the unknown keyword '{key}'; did you mean '{close}'?"
        name = part.get("format")
        if name in _STANDARD_FORMATS and name not in dialect.FORMAT_CHECKER.checkers:
            fix = "install jsonschema[format-nongpl] beside heyllm, or use `pattern`"
            return f"has the format '{name}', which would go unchecked; {fix}"
    if not any(key in dialect.VALIDATORS for key in schema):
        return "accepts every value, so it checks nothing; add `type` or `required`"
    return None


def _subschemas(schema: Any) -> Iterator[dict[str, Any]]:
    if not isinstance(schema, dict):
        return
    yield schema
    for key in _ONE:
        yield from _subschemas(schema.get(key))
    for key in (*_MANY, "prefixItems"):
        for _, inner in children(schema.get(key)):
            yield from _subschemas(inner)


def may_have(schema: Any, path: str) -> bool:
    """False only if the schema shows that no value that fits it has this dotted path."""
    return _may_have(schema, steps_in(path), schema, 0)


def _may_have(schema: Any, steps: list[str], root: Any, depth: int) -> bool:
    if not steps or not isinstance(schema, dict) or depth > _DEEPEST:
        return True
    if isinstance(ref := schema.get("$ref"), str):
        return _may_have(lookup(root, ref[2:].replace("/", ".")), steps, root, depth + 1)
    listed, kind = schema.get("properties"), str(schema.get("type", "")).lower()
    if options := [each for key in ("anyOf", "oneOf", "allOf") for each in schema.get(key) or ()]:
        options += [{"properties": listed}] if listed else []
        return any(_may_have(each, steps, root, depth + 1) for each in options)
    if kind in ("number", "integer", "boolean", "null", "string"):
        return kind == "string" and steps == ["length"]
    if not listed or not isinstance(listed, dict):
        return not steps[0].isdigit() or _may_have(schema.get("items"), steps[1:], root, depth + 1)
    if steps[0] in listed:
        return _may_have(listed[steps[0]], steps[1:], root, depth + 1)
    is_open = schema.get("additionalProperties", False) is not False
    return is_open or "patternProperties" in schema or any("." in key for key in listed)


def violations(schema: Any, value: Any, path: str) -> list[Failure]:
    import referencing
    import referencing.exceptions

    if not isinstance(schema, dict):
        raise Unverified("$schema must be a mapping; a row cannot name a file", path)
    dialect = _dialect(schema)
    schema = {k: v for k, v in schema.items() if k != "$schema"}  # which would undo our changes
    # An empty registry, so that nothing is ever fetched.
    validator = _with_timed_patterns(dialect)(
        schema, registry=referencing.Registry(), format_checker=dialect.FORMAT_CHECKER
    )
    try:
        errors = list(itertools.islice(validator.iter_errors(value), _MOST_VIOLATIONS))
    except BadPattern as error:
        raise Unverified(f"$schema has a bad pattern: {error}", path) from error
    except (referencing.exceptions.Unresolvable, RecursionError) as error:
        raise Unverified(f"$schema has a ref that leads nowhere: {error}", path) from error
    return [
        Failure(
            dotted((path, *error.absolute_path)),
            "does not fit the schema: "
            + excerpt(error.message.replace(repr(error.instance), show(error.instance), 1), 300),
        )
        for error in errors
    ]
