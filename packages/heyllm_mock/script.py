"""A mock's script: reads and validates it, and chooses the answer to each request."""

import random
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from heyllm_core.cli import lifecycle
from heyllm_core.errors import Refusal, suggest
from heyllm_core.matchers.match import match
from heyllm_core.matchers.validate import Problem, spec_problems
from heyllm_core.suite import yaml12
from heyllm_core.suite.templates import KeyPath, dotted
from heyllm_core.text import jsontext
from heyllm_core.text.display import show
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


class Responder:
    def __init__(self, path: Path, seed: int | None) -> None:
        self._path = path
        self._seed = seed
        self._version = self._stamp()
        self._adopt(load(path))

    def _adopt(self, loaded: dict[str, Any]) -> None:
        self._script = loaded
        self._error = ""
        self._uses: Counter[object] = Counter()
        self.mode: str = loaded.get("mode", "default")

    def _stamp(self) -> object:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_mtime_ns, status.st_size, status.st_ino

    def refresh(self) -> None:
        if (version := self._stamp()) != self._version:
            self._version = version
            try:
                self._adopt(load(self._path))
            except Refusal as error:
                self._error = str(error)
                lifecycle.say(self._error)

    def answer(self, facts: dict[str, Any]) -> dict[str, Any]:
        """What the first matching rule says. With no such rule it is an error, never a guess."""
        if self._error:
            return {"status": 400, "error": f"the mock's script is invalid: {self._error}"}
        known = facts | {"mode": self.mode}
        for index, rule in enumerate(self._script["rules"]):
            if not any(
                match(spec, known[fact], fact, prose=fact in PROSE_FACTS)
                for fact, spec in rule.get("when", {}).items()
            ):
                return {**self._script, **rule, **self._choose(rule, index, facts)}
        return {"status": 400, "error": f"no rule of the mock matches {show(facts['user'])}"}

    def _choose(self, rule: dict[str, Any], index: int, facts: dict[str, Any]) -> dict[str, Any]:
        choices: list[dict[str, Any]] = rule.get("sequence") or rule.get("oneOf") or []
        if not choices:
            return {}
        # Each distinct request has its own count and dice, so concurrency changes no outcome.
        key = f"{index}:{jsontext.digest(facts)[:16]}"
        use, self._uses[key] = self._uses[key], self._uses[key] + 1
        if rule.get("sequence"):
            return choices[min(use, len(choices) - 1)]
        seed = self._script.get("seed", 0) if self._seed is None else self._seed
        weights = [choice.get("weight", 1) for choice in choices]
        dice = random.Random(f"{seed}:{key}:{use}")
        return dice.choices(choices, weights if any(weights) else None)[0]
