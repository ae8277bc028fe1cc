"""What a case takes from earlier ones: saved values, and the prompts behind `inputs.sentBy`."""

import difflib
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from heyllm_core.errors import Failed, Unverified
from heyllm_core.identity.changes import without_ignored
from heyllm_core.model.records import Result
from heyllm_core.model.results import layer_of
from heyllm_core.model.values import Spec
from heyllm_core.text import secrets
from heyllm_core.text.display import excerpt
from heyllm_core.text.words import changed_lines

_MOST_KEPT = 10_000  # distinct prompts of a layer
_MOST_LINES = 30


@dataclass
class _Slot:
    values: dict[str, Any] = field(default_factory=dict)
    done: threading.Event = field(default_factory=threading.Event)


class Saved:
    """Cases start in order, so waiting for an earlier one cannot deadlock at any concurrency."""

    def __init__(self) -> None:
        self._slots: dict[str, _Slot] = {}
        self._sources: dict[str, dict[str, _Slot | None]] = {}

    def admit(self, case_id: str, needs: dict[str, str]) -> None:
        """Call in stream order, before the case starts. Only earlier cases can serve it."""
        self._sources[case_id] = {saver: self._slots.get(saver) for saver in needs.values()}

    def expect_from(self, case_id: str) -> None:
        self._slots[case_id] = _Slot()

    def publish(self, case_id: str, values: dict[str, Any]) -> None:
        if slot := self._slots.get(case_id):
            slot.values = values
            slot.done.set()

    def collect(self, case_id: str, needs: dict[str, str]) -> dict[str, Any]:
        sources = self._sources.pop(case_id, {})
        values = {}
        for name, saver in needs.items():
            slot = sources.get(saver)
            if slot is None:
                raise Unverified(f"needs {{{{{name}}}}} from {saver}, which did not run; select it")
            slot.done.wait()
            if name not in slot.values:
                raise Unverified(f"needs {{{{{name}}}}} from {saver}, which did not save it")
            values[name] = slot.values[name]
        return values


class SentPrompts:
    def __init__(self) -> None:
        self._by_layer: dict[str, dict[str, None]] = defaultdict(dict)  # with secrets masked

    def add(self, result: Result, *, is_masked: bool) -> None:
        layer = layer_of(result)
        for attempt in result.get("attempts", ()) if "tap" in layer else ():
            for step in attempt.get("steps", ()):
                if step["type"] == "call" and len(self._by_layer[layer["name"]]) < _MOST_KEPT:
                    system = step["system"] if is_masked else secrets.mask(step["system"])
                    self._by_layer[layer["name"]][system] = None

    def require(self, layer: str, system: str, spec: Spec) -> None:
        """A file ends in a line break that a prompt may lack, so outer space does not count."""
        sent = [text.strip() for text in without_ignored(list(self._by_layer[layer]), spec)]
        if not sent:
            why = (
                f"layer '{layer}' has sent no prompt in this run, so there is none to compare with"
            )
            raise Unverified(f"{why}; select it too", "system")
        own = without_ignored(secrets.mask(system), spec).strip()
        if own in sent:
            return
        lines = own.split("\n")
        nearest = max(
            sent, key=lambda text: difflib.SequenceMatcher(None, text.split("\n"), lines).ratio()
        )
        changed = [excerpt(line, 400) for line in changed_lines(nearest, own) if line[:2] != "@@"]
        head = f"is no prompt that layer '{layer}' sent; against the nearest one:"
        raise Failed("\n".join([head, *changed[:_MOST_LINES]]), "system")
