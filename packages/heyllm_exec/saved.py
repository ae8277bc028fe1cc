"""Values that one case saves for later ones."""

import threading
from dataclasses import dataclass, field
from typing import Any

from heyllm_core.errors import Unverified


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
