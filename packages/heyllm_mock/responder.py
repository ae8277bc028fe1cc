"""Chooses the answer to each request, and follows changes to the script."""

import random
from collections import Counter
from pathlib import Path
from typing import Any

from heyllm_core.cli import lifecycle
from heyllm_core.errors import Refusal
from heyllm_core.matchers.match import match
from heyllm_core.text import jsontext
from heyllm_core.text.display import show
from heyllm_mock import script


class Responder:
    def __init__(self, path: Path, seed: int | None) -> None:
        self._path = path
        self._seed = seed
        self._version = self._stamp()
        self._adopt(script.load(path))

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
                self._adopt(script.load(self._path))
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
                match(spec, known[fact], fact, prose=fact in script.PROSE_FACTS)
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
