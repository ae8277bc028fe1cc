"""Prints the stream's JSON Schema, made from the record types. A test keeps the shipped one equal.

.venv/bin/python scripts/stream_schema.py > packages/heyllm_core/stream/stream.schema.json
"""

import json

import msgspec

from heyllm_core.model.records import RECORD_TYPES
from heyllm_core.model.steps import STEP_TYPES


def by_type(types: dict, refs: dict) -> list:
    return [
        {"if": {"properties": {"type": {"const": name}}}, "then": refs[each]}
        for name, each in types.items()
    ]


def main() -> None:
    types = [*RECORD_TYPES.values(), *STEP_TYPES.values()]
    schemas, definitions = msgspec.json.schema_components(types)
    refs = dict(zip(types, schemas, strict=True))
    definitions["Step"]["allOf"] = by_type(STEP_TYPES, refs)
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "heyllm stream record",
        "description": "One line of the stream. Unknown types and fields are passed on.",
        "type": "object",
        "required": ["type"],
        "properties": {"type": {"type": "string"}},
        "allOf": by_type(RECORD_TYPES, refs),
        "$defs": definitions,
    }
    print(json.dumps(schema, indent=2))


if __name__ == "__main__":
    main()
