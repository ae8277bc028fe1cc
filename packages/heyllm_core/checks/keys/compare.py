"""The `compare` check of static cases: two refs must yield the same text."""

import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from heyllm_core.checks.check import Aspect, Check, Remark
from heyllm_core.checks.problems import no_problems
from heyllm_core.errors import Failed
from heyllm_core.matchers.patterns import compile_pattern
from heyllm_core.model.observation import Observation, Source
from heyllm_core.model.status import Failure
from heyllm_core.text import encoding
from heyllm_core.text.display import count, show, some

_HEADING = r"^#{1,6}[ \t]+(.+?)[ \t]*$"
_SIDE = {
    "type": "string",
    "pattern": "^(file|exec):",
    "errorMessage": "must be a ref: file:PATH or exec:COMMAND",
}
_SCHEMA = {
    "type": "object",
    "required": ["left", "right"],
    "additionalProperties": False,
    "properties": {
        "left": _SIDE,
        "right": _SIDE,
        "mode": {"enum": ["normalized", "exact"]},
        "sections": {"type": "string", "minLength": 1},
    },
}


class _Side(NamedTuple):
    data: bytes
    text: str
    lines: list[tuple[int, str]]  # those that are compared, with their numbers


def _compare(spec: dict[str, Any], seen: Observation) -> Iterator[Failure | Remark]:
    assert seen.files
    exact = spec.get("mode") == "exact"
    sides = zip(("left", "right"), seen.files.found, strict=True)
    left, right = (_side(key, source, exact) for key, source in sides)
    if left.data == right.data:
        return
    if not exact and _texts(left.lines) == _texts(right.lines):
        if left.text.strip("\n") != right.text.strip("\n"):
            yield Remark("info", "the two sides are equal only once white space is normalized")
        return
    sizes = len(left.data), len(right.data)
    lengths = len(left.text.splitlines()), len(right.text.splitlines())
    message = (
        f"{spec['left']} and {spec['right']} differ: "
        f"{sizes[0]:,} against {count(sizes[1], 'byte')} ({sizes[1] - sizes[0]:+,}), "
        f"{lengths[0]:,} against {count(lengths[1], 'line')} ({lengths[1] - lengths[0]:+,})"
    )
    detail = [*_sections(spec.get("sections", _HEADING), left, right), *_divergence(left, right)]
    yield Failure("compare", message, detail="\n".join(detail))


def _side(key: str, source: Source, exact: bool) -> _Side:
    name, data = source
    try:
        text = encoding.decode(data, strict=not exact)
    except encoding.NotText as error:
        raise Failed(str(error), f"compare.{key}") from error
    if not text.strip():
        raise Failed(f"{name} yields nothing, so there is nothing to compare", f"compare.{key}")
    numbered = list(enumerate(text.split("\n"), 1))
    return _Side(data, text, numbered if exact else _normalized(numbered))


def _normalized(lines: list[tuple[int, str]]) -> list[tuple[int, str]]:
    kept: list[tuple[int, str]] = []
    for number, line in lines:
        if line.strip() or (kept and kept[-1][1]):
            # An exec: ref is trimmed, so the other side's first line must be too.
            kept.append((number, line.rstrip() if kept else line.strip()))
    return kept if kept[-1][1] else kept[:-1]


def _texts(lines: list[tuple[int, str]]) -> list[str]:
    return [text for _, text in lines]


def _sections(source: str, left: _Side, right: _Side) -> Iterator[str]:
    pattern = compile_pattern(source, "m")
    found = [
        [
            hit[1] if hit.groups() else hit[0]
            for hit in map(pattern.search, _texts(side.lines))
            if hit
        ]
        for side in (left, right)
    ]
    for name, own, other in (("left", *found), ("right", *reversed(found))):
        shared = set(other)
        if only := [show(title) for title in own if title not in shared]:
            yield f"sections only on the {name}: {some(only, 20)}"


def _divergence(left: _Side, right: _Side) -> Iterator[str]:
    texts = _texts(left.lines), _texts(right.lines)
    if texts[0] == texts[1]:
        at = len(os.path.commonprefix([left.data, right.data]))
        yield f"first divergence at byte {at}: the line endings or the encodings differ"
        return
    pairs = enumerate(zip(*texts, strict=False))
    index = next((i for i, (a, b) in pairs if a != b), min(map(len, texts)))
    column = len(os.path.commonprefix(["".join(side[index : index + 1]) for side in texts]))
    yield "first divergence:"
    for name, side in (("left ", left), ("right", right)):
        if index < len(side.lines):
            number, line = side.lines[index]
            yield f"  {name} line {number}: {show(line, around=column)}"
        else:
            yield f"  {name} ends here"
    if re.sub(r"\s+", "", left.text) == re.sub(r"\s+", "", right.text):
        yield "only white space differs (the output of an exec: ref is trimmed)"


CHECKS = (Check("compare", Aspect.FILES, _compare, _SCHEMA, no_problems),)
