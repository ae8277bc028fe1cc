"""Recorded exchanges, to be played in place of a provider's answers.

cassette         is kept in                       finds a recording by      a miss
CaseCassette     frozen files, cache or journal   the request               is asked, or an error
FolderCassette   the folder of heyllm-tap         the request               is asked, or an error
AttemptCassette  the cache or the journal         its place in an attempt   is asked
OldReplies       a baseline; see `steering`       the likest request        is asked, or an error
"""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path

from heyllm_core import wire
from heyllm_core.errors import Obstacle, Refusal, Unverified
from heyllm_core.exchange import fresh_values
from heyllm_core.exchange.exchange import Exchange
from heyllm_core.exchange.recordings import masked_recording, recording_of, unmasked_answer
from heyllm_core.identity.requests import call_key, nearest_difference, stored_call_key
from heyllm_core.identity.runs import journal_key
from heyllm_core.model.calls import Recording
from heyllm_core.model.earlier_releases import upgraded_journal_entry
from heyllm_core.model.values import Spec
from heyllm_core.runtime.env_vars import EnvVars
from heyllm_core.store import files
from heyllm_core.store.cache import Journal
from heyllm_core.store.frozen import checked
from heyllm_core.text import jsontext, secrets


class Miss(Unverified):
    """Only replays are allowed, and this request has none."""

    obstacle = Obstacle.FROZEN


class Cassette:
    """It holds recordings with their secrets masked. Threads may share it."""

    def __init__(self, env_vars: EnvVars) -> None:
        self.played = self.withheld = 0
        self._env_vars = env_vars
        self._lock = threading.RLock()

    def play(self, exchange: Exchange) -> Recording | None:
        """None if the provider is to be asked. May raise Miss."""
        with self._lock:
            found = self._find(exchange)
            self.played += found is not None
        return found and unmasked_answer(found, exchange.request, self._env_vars)

    def record(self, exchange: Exchange) -> None:
        masked = self._masked(exchange)
        with self._lock:
            self.withheld += masked is None
            if masked:
                self._keep(masked)

    def _masked(self, exchange: Exchange) -> Recording | None:
        return masked_recording(recording_of(exchange))

    def _find(self, exchange: Exchange) -> Recording | None:
        raise NotImplementedError

    def _keep(self, masked: Recording) -> None:
        raise NotImplementedError


class _ByRequest(Cassette):
    """A request that is made several times gets its recordings in their order."""

    def __init__(self, spec: Spec, env_vars: EnvVars, fix: str) -> None:
        """With a `fix` to tell, a request that has no recording is a Miss."""
        super().__init__(env_vars)
        self._spec, self._fix = spec, fix
        self._asked: Counter[int] = Counter()

    def _find(self, exchange: Exchange) -> Recording | None:
        path, request = secrets.mask(exchange.path), secrets.mask(exchange.request)
        key = call_key(exchange.method, path, request, self._spec)
        held, times = self._under(key, path), self._asked[hash(key)]
        self._asked[hash(key)] += 1
        if times < len(held):
            return self._taken(held[times], request)
        if not self._fix:
            return None
        if held:
            raise Miss(f"this request is made more often than it was frozen; {self._fix}", "calls")
        lines = nearest_difference(path, request, self._candidates(), self._spec)
        how = "\n".join(["", "against the nearest frozen one:", *lines]) if lines else ""
        raise Miss(f"no frozen call has this request; {self._fix}{how}", "calls")

    def _key_of(self, recording: Recording) -> str:
        return stored_call_key(recording, self._spec, self._env_vars)

    def _taken(self, recording: Recording, request: object) -> Recording:
        return recording

    def _under(self, key: str, path: str) -> Sequence[Recording]:
        raise NotImplementedError

    def _candidates(self) -> Iterable[Recording]:
        """Those that a request which has none is shown beside."""
        raise NotImplementedError


class CaseCassette(_ByRequest):
    def __init__(
        self, stored: Sequence[Recording], spec: Spec, env_vars: EnvVars, fix: str = ""
    ) -> None:
        super().__init__(spec, env_vars, fix)
        self.stored = stored
        self.used: list[Recording] = []
        self.was_interrupted = False  # a call got no answer, or the app broke off
        # Answers that the app may have kept from another case, such as the embeddings of its index.
        self.spare: Callable[[], Iterable[Recording]] = list
        self.on_new: Callable[[Recording], None] = lambda _: None
        self._by_key: dict[str, list[Recording]] = defaultdict(list)
        for recording in stored:
            self._by_key[self._key_of(recording)].append(recording)

    def unplayed(self) -> list[Recording]:
        used = set(map(id, self.used))
        return [each for each in self.stored if id(each) not in used]

    def _find(self, exchange: Exchange) -> Recording | None:
        return super()._find(exchange) if self.stored or self._fix else None

    def _under(self, key: str, path: str) -> Sequence[Recording]:
        held = self._by_key.get(key, [])
        if self._fix and not wire.kind_at(path) and self._asked[hash(key)] >= len(held):
            spare = next((each for each in self.spare() if self._key_of(each) == key), None)
            held = self._by_key[key] = [*held, spare] if spare else held
        return held

    def _taken(self, recording: Recording, request: object) -> Recording:
        self.used.append(recording)
        if not self._spec.get("fingerprintIgnore"):
            return recording
        return fresh_values.bound(recording, fresh_values.between(recording["request"], request))

    def _candidates(self) -> Iterable[Recording]:
        return self.unplayed() or self.stored

    def _keep(self, masked: Recording) -> None:
        self.used.append(masked | {"at": time.time()})
        self.on_new(self.used[-1])


class FolderCassette(_ByRequest):
    """It has a file for each distinct request, so that memory stays flat."""

    def __init__(self, folder: Path, env_vars: EnvVars, *, is_frozen: bool) -> None:
        super().__init__({}, env_vars, f"record it with --record {folder}" if is_frozen else "")
        self._folder = folder

    def _under(self, key: str, path: str) -> Sequence[Recording]:
        return _read(self._file(key))

    def _candidates(self) -> Iterable[Recording]:
        return (each for file in sorted(self._folder.glob("*.json")) for each in _read(file))

    def _keep(self, masked: Recording) -> None:
        file = self._file(call_key(masked["method"], masked["path"], masked["request"], {}))
        files.write(file, {"calls": [*_read(file), masked]}, sort=False)

    def _file(self, key: str) -> Path:
        file = self._folder / f"{key[:20]}.json"
        return file if file.exists() else self._under_other_names.get(key, file)

    @cached_property
    def _under_other_names(self) -> dict[str, Path]:
        """The files that were named on a machine with other secrets, by their key here."""
        firsts = ((each, file) for file in self._folder.glob("*.json") for each in _read(file)[:1])
        keys = ((self._key_of(each), file) for each, file in firsts)
        return {key: file for key, file in keys if key[:20] != file.stem}


def _read(file: Path) -> list[Recording]:
    try:
        return checked(files.read(file, calls=list)["calls"], file) if file.exists() else []
    except Refusal as error:
        raise Unverified(str(error)) from error


class AttemptCassette(Cassette):
    """The calls of one attempt or ballot, in order. Its owner knows that nothing sent has changed.

    It compares no requests, so it can hold the replies of the user's own code too.
    """

    def __init__(self, env_vars: EnvVars, stored: Sequence[Recording] = ()) -> None:
        super().__init__(env_vars)
        self.used: list[Recording] = []
        self.has_ended = False  # its owner made every call that it meant to
        self._stored = stored
        self._journal: Journal | None = None

    def note_in(self, journal: Journal, name: str, sent: object) -> None:
        """So that `--resume` pays for no call twice. `sent` covers all that the attempt sends."""
        self._journal, self._name, self._fingerprint = journal, name, journal_key(sent)

    def discard(self) -> None:
        """For replies that came to nothing, and must be asked afresh."""
        if self._journal:
            self._journal.forget(f"{self._name}#")

    def _find(self, exchange: Exchange) -> Recording | None:
        if self._place != self.played:  # Once a reply is new, the stored ones no longer follow.
            return None
        if self._place < len(self._stored):
            self.used.append(self._stored[self._place])
        elif self._journal and (noted := self._journal.get(self._slot, self._fingerprint)):
            self.used.append(upgraded_journal_entry(noted))
        else:
            return None
        return self.used[-1]

    def _masked(self, exchange: Exchange) -> Recording | None:
        # Under `fingerprintIgnore`, it may be played to a request with another secret.
        masked = masked_recording(recording_of(exchange), refills=False)
        if masked and len(exchange.usages) > 1:
            masked["retried"] = True
        return masked and masked | {"request": None}

    def _keep(self, masked: Recording) -> None:
        if self._journal:
            self._journal.put(self._slot, self._fingerprint, jsontext.dumps(masked))
        self.used.append(masked)

    @property
    def _place(self) -> int:
        return len(self.used) + self.withheld

    @property
    def _slot(self) -> str:
        return f"{self._name}#{self._place}"
