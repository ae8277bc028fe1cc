"""Recorded calls, to be played in place of a provider's answers."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol

from heyllm_core import wire
from heyllm_core.errors import Unverified
from heyllm_core.identity.calls import call_key, nearest_difference, stored_call_key
from heyllm_core.model.calls import Recording
from heyllm_core.providers.recordings import masked_recording, unmasked_answer
from heyllm_core.runtime.env_vars import EnvVars
from heyllm_core.text import secrets


class Miss(Unverified):
    """Only replays are allowed, and this request has none."""


class Player(Protocol):
    def play(self, method: str, path: str, request: Any) -> Recording | None:
        """None if the provider is to be asked. May raise Miss."""

    def add(self, recording: Recording) -> None: ...


class Tape:
    """One case's recordings, with their secrets masked. Threads may share it."""

    def __init__(
        self,
        stored: Sequence[Recording],
        spec: Mapping[str, Any],
        env_vars: EnvVars,
        fix: str = "",
    ) -> None:
        """With a `fix` to tell, a request that is not among the `stored` is a Miss."""
        self.stored = stored
        self.used: list[Recording] = []
        self.played = self.added = self.withheld = 0
        self.was_interrupted = False  # a call got no answer, or the app broke off
        # Answers that the app may have kept from another case, such as the embeddings of its index.
        self.spare: Callable[[], Iterable[Recording]] = list
        self.on_new: Callable[[Recording], None] = lambda _: None
        self._spec, self._env_vars, self._fix = spec, env_vars, fix
        self._lock = threading.Lock()
        self._unplayed: dict[str, deque[Recording]] = defaultdict(deque)
        for recording in stored:
            self._unplayed[self._key_of(recording)].append(recording)

    def play(self, method: str, path: str, request: Any) -> Recording | None:
        if not self.stored and not self._fix:
            return None
        path, masked = secrets.mask(path), secrets.mask(request)
        key = call_key(method, path, masked, self._spec)
        with self._lock:
            waiting = self._unplayed.get(key)
            found = waiting.popleft() if waiting else self._from_another_case(key, path)
            if found:
                self.used.append(found)
                self.played += 1
        if found:
            return unmasked_answer(found, request, self._env_vars)
        if not self._fix:
            return None
        if waiting is not None:
            raise Miss(f"this request is made more often than it was frozen; {self._fix}", "calls")
        raise miss(path, masked, self.unplayed() or self.stored, self._spec, self._fix)

    def unplayed(self) -> list[Recording]:
        return [each for queue in self._unplayed.values() for each in queue]

    def add(self, recording: Recording) -> None:
        if masked := masked_recording(recording):
            masked = {**masked, "at": time.time()}
            self.on_new(masked)
        with self._lock:
            self.added += 1
            self.withheld += masked is None
            self.used += [masked] if masked else []

    def _from_another_case(self, key: str, path: str) -> Recording | None:
        if not self._fix or wire.kind_at(path):
            return None
        return next((each for each in self.spare() if self._key_of(each) == key), None)

    def _key_of(self, recording: Recording) -> str:
        return stored_call_key(recording, self._spec, self._env_vars)


def miss(
    path: str, request: Any, stored: Iterable[Recording], spec: Mapping[str, Any], fix: str
) -> Miss:
    lines = nearest_difference(path, request, stored, spec)
    how = "\n".join(["", "against the nearest frozen one:", *lines]) if lines else ""
    return Miss(f"no frozen call has this request; {fix}{how}", "calls")
