"""Reads and validates a mock script."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from heyllm_core.errors import Refusal, suggest
from heyllm_core.matchers.validate import Problem, spec_problems
from heyllm_core.suite import yaml12
from heyllm_core.suite.templates import KeyPath, dotted
from heyllm_core.text.jsontext import is_number, type_name

PROSE_FACTS = ("user", "system", "history", "toolResults")
_FACTS = (*PROSE_FACTS, "model", "mode", "tools", "turn")
_ANSWER = {
    "reply": "string",
    "toolCalls": "array",
    "finish": "string",
    "model": "string",
    "latencyMs": "number",
    "status": "number",
    "error": "string",
    "headers": "object",
    "disconnect": "boolean",
    "metered": "boolean",
    **dict.fromkeys(("chunkMs", "cutAfter", "stallAfter", "errorAfter"), "number"),
}
_CHOICES = ("sequence", "oneOf")
_RULE = _ANSWER | {"when": "object", **dict.fromkeys(_CHOICES, "array")}
_SCRIPT = {"rules": "array", "seed": "number", "mode": "string"} | {
    key: _ANSWER[key] for key in ("model", "latencyMs", "chunkMs", "metered")
}
_FINISHES = ("stop", "length", "refused")


def load(path: Path) -> dict[str, Any]:
    try:
        loaded = yaml12.load(path.read_bytes())
    except OSError as error:
        raise Refusal(f"cannot read {path}: {error.strerror}") from error
    except yaml12.YamlError as error:
        loaded = yaml12.Loaded([], [error])
    script: dict[str, Any] = next(iter(loaded.documents), {})
    problems = [(problem.at, problem.message) for problem in loaded.problems] or [
        (yaml12.locate(script, where), f"{dotted(where)}: {message}".lstrip(": "))
        for where, message in _problems(script)
    ]
    if problems:
        raise Refusal("\n".join(f"{path}:{at[0]}:{at[1]}: {text}" for at, text in problems))
    return script


def _problems(script: Any) -> Iterator[Problem]:
    if found := list(_fields(script, _SCRIPT, ())):
        yield from found
    elif not script.get("rules"):
        yield (), "a script needs `rules`, such as [{reply: Hello}]"
    else:
        for index, rule in enumerate(script["rules"]):
            yield from _answer(rule, _RULE, ("rules", index))


def _fields(value: Any, types: Mapping[str, str | None], path: KeyPath) -> Iterator[Problem]:
    if not isinstance(value, dict):
        yield path, "must be a mapping"
        return
    for key, item in value.items():
        if key not in types:
            yield (*path, key), f"unknown key '{key}'; {suggest(key, types)}"
        elif types[key] not in (None, type_name(item)):
            yield (*path, key), f"must be of type {types[key]}, not {type_name(item)}"
        elif types[key] and is_number(item) and item < 0:
            yield (*path, key), "cannot be negative"


def _answer(answer: Any, types: Mapping[str, str], path: KeyPath) -> Iterator[Problem]:
    if found := list(_fields(answer, types, path)):
        yield from found
        return
    if not any(
        answer.get(k) not in (None, [])
        for k in ("reply", "toolCalls", "status", "error", "disconnect", "finish", *_CHOICES)
    ):
        yield path, "says nothing; add reply, toolCalls, status, sequence or oneOf"
    if answer.get("finish", "stop") not in _FINISHES:
        yield (*path, "finish"), f"unknown finish; {suggest(answer['finish'], _FINISHES)}"
    if answer.get("status", 200) not in range(200, 600):
        yield (*path, "status"), "must be from 200 to 599"
    for index, call in enumerate(answer.get("toolCalls", ())):
        yield from _fields(call, {"name": "string", "args": None}, (*path, "toolCalls", index))
        if isinstance(call, dict) and "name" not in call:
            yield (*path, "toolCalls", index), "needs a name"
    yield from _fields(answer.get("when", {}), dict.fromkeys(_FACTS), (*path, "when"))
    for fact, spec in answer.get("when", {}).items():
        yield from spec_problems(spec, (*path, "when", fact), prose=fact in PROSE_FACTS)
    for key in _CHOICES:
        for index, choice in enumerate(answer.get(key, ())):
            weight = {"weight": "number"} if key == "oneOf" else {}
            yield from _answer(choice, _ANSWER | weight, (*path, key, index))
