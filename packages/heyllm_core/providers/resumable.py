"""A model whose replies go through the journal, for work that takes several calls."""

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any

from heyllm_core.identity.runs import journal_key
from heyllm_core.model.chat import Reply, Request, ToolCall
from heyllm_core.model.status import Finish
from heyllm_core.providers.budget import Meter
from heyllm_core.providers.model import Model
from heyllm_core.store.journal import Journal
from heyllm_core.text import jsontext, secrets


@dataclasses.dataclass
class _Progress:
    calls: int = 0
    is_replaying: bool = True  # once a reply is new, the stored ones after it no longer follow


class ResumableModel:
    def __init__(self, model: Model, journal: Journal, name: str, fingerprint: Any) -> None:
        """`name` is that of the attempt or ballot, and `fingerprint` covers all that it sends."""
        self._model = model
        self._journal = journal
        self._name = name
        self._fingerprint = journal_key(fingerprint)
        self._progress = _Progress()

    @property
    def settings(self) -> Mapping[str, Any]:
        return self._model.settings

    def beside(self, model: Model) -> "ResumableModel":
        """Another model of the same attempt. The two take turns in one sequence of replies."""
        other = copy.copy(self)
        other._model = model
        return other

    def ask(self, request: Request, meter: Meter) -> Reply:
        slot = f"{self._name}#{self._progress.calls}"
        stored = self._progress.is_replaying and self._journal.get(slot, self._fingerprint)
        if stored:
            reply = _reply_of(secrets.restore(stored, self._model.env_vars.get))
        else:
            self._progress.is_replaying = False
            reply = self._model.ask(request, meter)
            if secrets.is_restorable(record := dataclasses.asdict(reply)):
                self._journal.put(slot, self._fingerprint, jsontext.dumps(secrets.mask(record)))
        self._progress.calls += 1
        return reply

    def discard(self) -> None:
        """For replies that came to nothing, and must be asked afresh."""
        self._journal.forget(f"{self._name}#")


def _reply_of(stored: dict[str, Any]) -> Reply:
    reply = Reply(**stored)
    reply.calls = [ToolCall(**call) for call in stored["calls"]]
    reply.hosted = [ToolCall(**call) for call in stored.get("hosted", ())]
    reply.finish = Finish(stored["finish"])
    return reply
