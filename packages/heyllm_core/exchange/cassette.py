"""Recorded exchanges, to be played in place of a provider's answers.

cassette         is kept in                       finds a recording by      a miss
CaseCassette     the record, cache or journal     the request               is asked, or an error
FolderCassette   the folder of heyllm-tap         the request               is asked, or an error
AttemptCassette  the cache or the journal         its place in an attempt   is asked
OldReplies       a baseline; see `steering`       the likest request        is asked, or an error
LikestAnswers    a run or a baseline              the likest request        is asked, or an error
"""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

from heyllm_core import wire
from heyllm_core.errors import Obstacle, Unverified
from heyllm_core.exchange import fresh_values, varying
from heyllm_core.exchange.exchange import Exchange
from heyllm_core.exchange.recordings import masked_recording, recording_of, unmasked_answer
from heyllm_core.exchange.service_calls import ServiceExchange
from heyllm_core.identity.requests import call_key, nearest_difference, steady_form, stored_call_key
from heyllm_core.identity.runs import journal_key
from heyllm_core.model.calls import SERVICE, Recording, is_to_a_service
from heyllm_core.model.earlier_releases import upgraded_journal_entry
from heyllm_core.model.values import Spec
from heyllm_core.runtime.env_vars import EnvVars
from heyllm_core.store import personal
from heyllm_core.store.cache import Journal
from heyllm_core.text import jsontext, secrets

_LONGEST_PAUSE_MS, _SHORTEST_PAUSE_MS = 100, 10
_SLACK_SECONDS = 0.25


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
                self._keep(masked, exchange)

    def _masked(self, exchange: Exchange) -> Recording | None:
        if isinstance(exchange, ServiceExchange):
            return exchange.masked_recording()
        return masked_recording(recording_of(exchange))

    def _find(self, exchange: Exchange) -> Recording | None:
        raise NotImplementedError

    def _keep(self, masked: Recording, exchange: Exchange) -> None:
        raise NotImplementedError


class Asked(NamedTuple):
    """A request whose secrets are masked."""

    key: str
    path: str
    request: Any


class ByRequest(Cassette):
    """A request that is made several times gets its recordings in their order."""

    def __init__(self, spec: Spec, env_vars: EnvVars, fix: str) -> None:
        """With a `fix` to tell, a request that has no recording is a Miss."""
        super().__init__(env_vars)
        self._spec, self._fix = spec, fix
        self._asked: Counter[int] = Counter()

    def _find(self, exchange: Exchange) -> Recording | None:
        path, request = secrets.mask(exchange.path), secrets.mask(exchange.request)
        key = call_key(exchange.method, path, request, self._spec)
        held, times = self._under(Asked(key, path, request)), self._asked[hash(key)]
        self._asked[hash(key)] += 1
        if times < len(held):
            return self._taken(held[times], request)
        if not self._fix:
            return None
        if held:
            raise Miss(f"this request is made more often than it was frozen; {self._fix}", "calls")
        lines = nearest_difference(path, request, self._candidates(path, request), self._spec)
        how = "\n".join(["", "against the nearest frozen one:", *lines]) if lines else ""
        raise Miss(f"no frozen call has this request; {self._fix}{how}", "calls")

    def _key_of(self, recording: Recording) -> str:
        return stored_call_key(recording, self._spec, self._env_vars)

    def _taken(self, recording: Recording, request: object) -> Recording:
        return recording

    def _under(self, asked: Asked) -> Sequence[Recording]:
        raise NotImplementedError

    def _candidates(self, path: str, request: Any) -> Iterable[Recording]:
        """Those that a request which has none is shown beside."""
        raise NotImplementedError


def _is_loose(recording: Recording) -> bool:
    """Whether today's values may have to be put into its request."""
    sent = [recording["path"], recording["request"]]
    return varying.is_loose(recording) or personal.may_have_stand_ins(sent)


class Spares:
    """Answers that an app may have kept from another case, such as the embeddings of its index.

    They are read only as far as it takes to find one. Cassettes of one `spec` may share this.
    """

    def __init__(self, recordings: Iterator[Recording]) -> None:
        self._unread = (each for each in recordings if not wire.kind_at(each["path"]))
        self._by_key: dict[str, Recording] = {}
        self._loose: list[Recording] = []
        self._lock = threading.Lock()

    def find(
        self, key: str, key_of: Callable[[Recording], str], fit: Callable[[Recording], bool]
    ) -> Recording | None:
        with self._lock:
            if found := self._by_key.get(key) or next(filter(fit, self._loose), None):
                return found.copy()
            for each in self._unread:
                self._by_key.setdefault(key_of(each), each)
                self._loose += [each] * _is_loose(each)
                if key in self._by_key or (_is_loose(each) and fit(each)):
                    return each.copy()
        return None


class CaseCassette(ByRequest):
    def __init__(
        self,
        stored: Sequence[Recording],
        spec: Spec,
        env_vars: EnvVars,
        fix: str = "",
        patterns: Sequence[str] = (),
    ) -> None:
        """`patterns` are those by which personal data was masked in what is stored."""
        super().__init__(spec, env_vars, fix)
        self.stored = stored
        self.used: list[Recording] = []  # in the order in which they were answered
        self.was_interrupted = False  # a call got no answer, or the app broke off
        self.has_played_a_stand_in = False
        self.fresh_values: set[str] = set()  # today's, which were put in place of frozen ones
        self.spares: Spares | None = None
        self.on_new: Callable[[Recording], None] = lambda _: None
        self._patterns = patterns
        self._bindings: personal.Bindings = {}
        self._ids: dict[str, varying.Change] = {}  # the fresh ones so far, by their old value
        self._answered = threading.Condition(self._lock)
        self._began: dict[Exchange, int] = {}  # how many had been answered then
        self._by_key: dict[str, list[Recording]] = defaultdict(list)
        self._loose: list[Recording] = []
        for recording in stored:
            self._by_key[self._key_of(recording)].append(recording)
            if _is_loose(recording):
                self._loose.append(recording)

    def unplayed(self) -> list[Recording]:
        used = set(map(id, self.used))
        return [each for each in self.stored if id(each) not in used]

    def _find(self, exchange: Exchange) -> Recording | None:
        found = super()._find(exchange) if self.stored or self._fix else None
        if found is None:
            self._began[exchange] = len(self.used)
        return found

    def _under(self, asked: Asked) -> Sequence[Recording]:
        held = self._by_key[asked.key]
        if self._asked[hash(asked.key)] < len(held):
            return held
        fit = partial(self._fits, asked)
        found = next(filter(fit, self._loose), None)
        if not found and self._fix and self.spares and not wire.kind_at(asked.path):
            found = self.spares.find(asked.key, self._key_of, fit)
        if found:
            bindings = self._bindings_for(found, asked.path, asked.request)
            # The stand-ins of another case's entry mean nothing in this one.
            self._bindings |= bindings if any(each is found for each in self.stored) else {}
            found.update(personal.replaced(found, self._bindings | bindings))
            self._loose = [each for each in self._loose if each is not found]
            held.append(found)
        return held

    def _fits(self, asked: Asked, recording: Recording) -> bool:
        """Whether it is of this request, once today's values stand in it."""
        return self._key_of(self._as_asked(recording, asked.path, asked.request)) == asked.key

    def _as_asked(self, recording: Recording, path: str, request: Any) -> Recording:
        sent = {"path": recording["path"], "request": recording["request"]}
        bindings = self._bindings_for(recording, path, request)
        own = cast(Recording, recording | personal.replaced(sent, bindings))
        if not varying.is_loose(own):
            return own
        adapted, changes = varying.adapted(own, request)
        # Where the app sent one id twice, it must still do so.
        is_consistent = all(self._ids.get(each.old, each).new == each.new for each in changes)
        return own | {"request": adapted} if is_consistent else own

    def _bindings_for(self, recording: Recording, path: str, request: Any) -> personal.Bindings:
        then = [recording["path"], steady_form(recording["path"], recording["request"])]
        return personal.between(then, [path, steady_form(path, request)], self._patterns)

    def _taken(self, recording: Recording, request: object) -> Recording:
        self._loose = [each for each in self._loose if each is not recording]
        self._wait_for_its_turn(recording)
        self.used.append(recording)
        self._answered.notify_all()
        # Where the provider keeps the history, a reply may quote what an earlier request held.
        recording.update(personal.replaced(recording, self._bindings))
        self.has_played_a_stand_in |= bool(personal.stand_ins_in(recording | {"request": None}))
        changes = varying.adapted(recording, request)[1] if "fresh" in recording else []
        if self._spec.get("fingerprintIgnore") and is_to_a_service(recording):
            changes = varying.changes_between(recording["request"], request)
        elif self._spec.get("fingerprintIgnore"):
            values = fresh_values.between(recording["request"], request)
            recording = fresh_values.bound(recording, values)
        self.fresh_values.update(each.new for each in changes)
        self._ids |= {each.old: each for each in changes if each.is_an_id}
        return varying.bound(recording, [*self._ids.values(), *changes])

    def _wait_for_its_turn(self, recording: Recording) -> None:
        """An app may use the answers to parallel calls in the order in which they came."""
        if "follows" not in recording:
            return
        number, pause_ms = recording["follows"]
        place = next(n for n, each in enumerate(self.stored) if each is recording)
        earlier = set(map(id, self.stored[max(0, place - number) : place]))
        longest = recording.get("latencyMs", 0) / 1000 + _SLACK_SECONDS
        if self._answered.wait_for(lambda: earlier <= set(map(id, self.used)), longest):
            self._answered.wait_for(lambda: False, pause_ms / 1000)

    def _candidates(self, path: str, request: Any) -> Iterable[Recording]:
        unplayed = self.unplayed() or self.stored
        if path.startswith(SERVICE):  # One that is sent twice is best shown beside the first.
            own = [each for each in self.stored if each["path"] == path]
            unplayed = [each for each in unplayed if each["path"] == path] or own
        return (self._as_asked(each, path, request) for each in unplayed)

    def _keep(self, masked: Recording, exchange: Exchange) -> None:
        new = masked | {"at": time.time()}
        overlaps = len(self.used) - self._began.pop(exchange, len(self.used))
        if overlaps and exchange.kind:
            gap = round(1000 * (new["at"] - self.used[-1].get("at", 0)))
            new["follows"] = [overlaps, max(_SHORTEST_PAUSE_MS, min(gap, _LONGEST_PAUSE_MS))]
        self.used.append(new)
        self.on_new(new)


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

    def _keep(self, masked: Recording, exchange: Exchange) -> None:
        if self._journal:
            self._journal.put(self._slot, self._fingerprint, jsontext.dumps(masked))
        self.used.append(masked)

    @property
    def _place(self) -> int:
        return len(self.used) + self.withheld

    @property
    def _slot(self) -> str:
        return f"{self._name}#{self._place}"
