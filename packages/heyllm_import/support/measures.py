"""The promptfoo assertions for which heyllm has no matcher."""

from __future__ import annotations

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from .calling import as_text

_WORD = re.compile(r"\w+(?:[-.,:/]\w+)*|[^\w\s]")


def word_count(output: Any, least: float, most: float | None) -> dict[str, Any]:
    count = len(as_text(output).split())
    holds = least <= count and (most is None or count <= most)
    return {"pass": holds, "reason": f"it has {count} words"}


def levenshtein(output: Any, wanted: str, most: float) -> dict[str, Any]:
    # JavaScript counts UTF-16 units, so an emoji is two edits.
    text, other = (
        memoryview(each.encode("utf-16-le")).cast("H") for each in (as_text(output), wanted)
    )
    row = list(range(len(other) + 1))
    for number, letter in enumerate(text, 1):
        above, row = row, [number]
        for index, theirs in enumerate(other):
            row.append(min(row[-1] + 1, above[index + 1] + 1, above[index] + (letter != theirs)))
    return {"pass": row[-1] <= most, "reason": f"it is {row[-1]} edits away"}


def rouge_n(output: Any, reference: str) -> float:
    """The F-measure of single words."""
    ours, theirs = (_WORD.findall(each.lower()) for each in (as_text(output), reference))
    shared = sum((Counter(ours) & Counter(theirs)).values())
    return 2 * shared / (len(ours) + len(theirs)) if shared else 0


def bleu(output: Any, references: list[str]) -> float:
    words, others = as_text(output).lower().split(), [each.lower().split() for each in references]
    logs = []
    for size in range(1, min(4, len(words)) + 1):
        ours = _runs(words, size)
        shared = max(sum((ours & _runs(other, size)).values()) for other in others)
        logs.append(math.log(shared / sum(ours.values()) or 1e-7))
    if not logs:
        return 0
    nearest = min(sorted(map(len, others)), key=lambda length: abs(length - len(words)))
    return math.exp(min(0, 1 - nearest / len(words)) + sum(logs) / len(logs))


def is_json(output: Any, schema: Any = None) -> bool:
    try:
        value = json.loads(as_text(output), parse_constant=int)  # int() refuses NaN, as JSON does.
    except ValueError:
        return False
    return _fits(value, schema)


def contains_json(output: Any, schema: Any = None) -> bool:
    found = _objects_in(as_text(output))
    return any(value is not None and _fits(value, schema) for value in found)


def may_contain_json(output: Any, schema: Any = None) -> bool:
    """promptfoo would mend a broken object, so here it counts whatever the schema says."""
    found = _objects_in(as_text(output))
    return any(value is None or _fits(value, schema) for value in found)


def _runs(words: list[str], size: int) -> Counter[tuple[str, ...]]:
    return Counter(tuple(words[start : start + size]) for start in range(len(words) - size + 1))


def _objects_in(text: str) -> Iterator[Any]:
    """None stands for a brace that begins no valid object."""
    decoder, end = json.JSONDecoder(parse_constant=int), 0
    while (start := text.find("{", end)) >= 0:
        try:
            value, end = decoder.raw_decode(text, start)
        except ValueError:
            value, end = None, start + 1
        yield value


def _fits(value: Any, schema: Any) -> bool:
    if schema is None:
        return True
    import jsonschema  # Only a suite with a schema needs this package.

    validator = jsonschema.validators.validator_for(schema, jsonschema.Draft7Validator)
    return validator(schema, format_checker=jsonschema.FormatChecker()).is_valid(value)
