"""Lists the names that users' programs rely on, so that two versions can be compared."""

import dataclasses
import inspect
import re

import heyllm


def flags_in(help_text):
    lines = re.findall(r"(?m)^  (-\S.*?)(?:  |$)", help_text)
    return sorted({flag for line in lines for flag in re.findall(r"(?<!\S)--?[a-z][\w-]*", line)})


def yaml_keys(schema):
    """Every key and fixed value that a suite may hold, as a dotted path from a kind of file."""
    definitions = schema["$defs"]

    def below(part, path):
        if not isinstance(part, dict):
            return
        if "$ref" in part:
            yield from below(definitions[part["$ref"].rpartition("/")[2]], path)
        for value in part.get("enum", ()):
            yield f"{path}={value}"
        for key, inner in part.get("properties", {}).items():
            yield f"{path}.{key}"
            yield from below(inner, f"{path}.{key}")
        for keyword in ("items", "additionalProperties", "then", "else"):
            yield from below(part.get(keyword), path)
        for inner in part.get("allOf", ()):
            yield from below(inner, path)

    kinds = [f"{kind}Case" for kind in definitions["kind"]["enum"]]
    roots = ["config", "caseFile", "testFile", *kinds]
    return sorted({key for root in roots for key in below(definitions[root], root)})


def record_fields(value, path=""):
    """The dotted path of every field within a record, with no index for a list."""
    if isinstance(value, list):
        return {field for item in value for field in record_fields(item, path)}
    if not isinstance(value, dict):
        return set()
    own = {f"{path}.{key}" for key in value}
    return own.union(*(record_fields(item, f"{path}.{key}") for key, item in value.items()))


def python_names():
    names = set(heyllm.__all__)
    for name in heyllm.__all__:
        value = getattr(heyllm, name)
        if dataclasses.is_dataclass(value):
            members = [*(field.name for field in dataclasses.fields(value)), *vars(value)]
            names |= {f"{name}.{member}" for member in members if not member.startswith("_")}
        elif callable(value):
            names |= {f"{name}({parameter})" for parameter in inspect.signature(value).parameters}
    return sorted(names)
