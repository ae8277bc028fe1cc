"""Decides when a call to one provider may start. All threads of a process share it.

a 429                    all wait, and from then on only as many calls run as were admitted
a calm stretch           one more may run; an attempt that is refused makes the next wait longer
one fault, over and over calls go one at a time; if those meet it too, they all but stop
"""

import contextlib
import math
import os
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from heyllm_core.model.provider_error import ProviderError
from heyllm_core.store.limits import claim_turn
from heyllm_core.store.local import StoreError, store_at

LONGEST_WAIT = 120.0
_SHORT_PAUSE, _PAUSE_IF_ALONE = 0.05, 0.25
_SUSPICIOUS, _SUSPICIOUS_IF_BARRED = 5, 2  # faults in a row
_SCOUTS = 2
_SCOUTS_IF_ONCE_ALIVE, _SCOUTS_IF_BUSY, _SCOUTS_FOR_A_MINUTE = 5, 7, 12
_DEAD_SECONDS = 30.0


def backoff(tries: int) -> float:
    return float(min(8.0, 0.5 * 2 ** min(tries - 1, 4)))


@dataclass
class _Streak:
    """Faults of one kind, with no answer between them."""

    error: ProviderError
    length: int = 0
    scouts: int = 0
    dead_until: float = 0.0
    deaths: int = 0
    refusals_left: float = math.inf  # then one more request is tried

    @property
    def is_suspicious(self) -> bool:
        return self.length >= (_SUSPICIOUS_IF_BARRED if self.error.is_barred else _SUSPICIOUS)

    def give_up(self) -> None:
        """An answer with an error may be about a run of odd requests, so some later ones are tried.

        They are picked at random, so that resuming does not pass over the same ones again.
        """
        self.dead_until = time.monotonic() + _DEAD_SECONDS
        if self.error.status not in (None, 429) and not self.error.is_barred:
            self.refusals_left = 3**self.deaths * (256 + os.urandom(1)[0]) // 512
        self.deaths += 1


class Throttle:
    def __init__(self, *, is_patient: bool) -> None:
        """`is_patient` is false under `retries: 0`, which asks for no waiting on a fault."""
        self._is_patient = is_patient
        self._changed = threading.Condition(threading.Lock())
        self._active = 0
        self._limit = math.inf
        self._paused_until = self._grows_at = 0.0
        self._calm = 0.25  # seconds between a 429 and the next rise
        self._has_grown = self._was_alive = False
        self._answers = 0  # since the limit last moved
        self._streak: _Streak | None = None

    @contextlib.contextmanager
    def slot(self) -> Iterator[None]:
        """Raises ProviderError in place of a call that is sure to fail."""
        is_scout, fault = self._enter(), None
        try:
            yield
        except ProviderError as error:
            fault = error
            raise
        except BaseException:  # such as the budget, which says nothing of the provider
            fault = ProviderError("")
            raise
        finally:
            with self._changed:
                self._active -= 1
                if fault is None:
                    self._answered()
                else:
                    self._faulted(fault, is_scout)
                self._changed.notify(2)

    def vouch(self) -> None:
        """Another tool is being answered there, and may be what crowds us out."""
        self._was_alive = True

    def _enter(self) -> bool:
        with self._changed:
            try:
                while True:
                    streak, now = self._streak, time.monotonic()
                    if streak and now < streak.dead_until and streak.refusals_left > 0:
                        streak.refusals_left -= 1
                        message = f"{streak.error.said} (not asked, since every call ends so)"
                        refusal = ProviderError(message, status=streak.error.status)
                        refusal.obstacle = streak.error.obstacle
                        raise refusal
                    is_scout = bool(streak and streak.is_suspicious)
                    if now < self._paused_until:
                        self._changed.wait(self._paused_until - now)
                    elif self._active >= (1 if is_scout else self._limit):
                        self._changed.wait()
                    else:
                        self._active += 1
                        return is_scout
            finally:
                if self._active < self._limit:
                    self._changed.notify()

    def _answered(self) -> None:
        self._streak, self._was_alive = None, True
        self._answers += 1
        if self._answers >= 2 * self._limit and time.monotonic() >= self._grows_at:
            self._calm = max(0.25, self._calm / 2) if self._has_grown else self._calm
            self._limit, self._answers = self._limit + max(1, self._limit // 4), 0
            self._has_grown = True

    def _faulted(self, error: ProviderError, is_scout: bool) -> None:
        if error.status == 429 and error.retry and (error.delay or 0) <= LONGEST_WAIT:
            error.was_crowded = self._active > 0 or self._was_alive
            least = _SHORT_PAUSE if self._active else _PAUSE_IF_ALONE
            self._slow_down(max(least, error.delay or 0))
        if not error.may_be_general:
            return
        if self._streak is None or self._streak.error.kind != error.kind:
            self._streak = _Streak(error)
        streak, waits = self._streak, error.retry and self._is_patient
        streak.length += 1
        streak.scouts += is_scout
        patience = _SCOUTS_IF_ONCE_ALIVE
        if error.status == 429:  # without a hint, the limit is most likely one for a minute
            patience = _SCOUTS_FOR_A_MINUTE if error.delay is None else _SCOUTS_IF_BUSY
        if streak.scouts >= (patience if waits and self._was_alive else _SCOUTS):
            streak.give_up()
            self._changed.notify_all()
        elif streak.is_suspicious and waits and (error.delay or 0) <= LONGEST_WAIT:
            self._pause(max(error.delay or 0, backoff(streak.scouts + 1)))

    def _slow_down(self, pause: float) -> None:
        self._pause(pause if self._is_patient else 0)
        self._limit, self._answers = max(1, min(self._limit, self._active)), 0
        self._calm = min(60.0, self._calm * 2) if self._has_grown else self._calm
        self._grows_at, self._has_grown = self._paused_until + max(self._calm, 4 * pause), False

    def _pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)


class Pace:
    """Holds a provider to `requestsPerMinute`, across all the tools and runs of a project."""

    def __init__(self, provider: str, per_minute: float, root: Path) -> None:
        self._provider = provider
        self._gap = 60 / per_minute
        self._store = store_at(root)
        self.turn = threading.Lock()  # to be held for `wait`
        self._last = 0.0  # enough for this process, if the store cannot be used

    def wait(self) -> None:
        while (left := self._claim()) > 0:
            time.sleep(left)

    def _claim(self) -> float:
        """The time still to wait. With none, the turn is ours."""
        with contextlib.suppress(StoreError):
            return claim_turn(self._store, self._provider, self._left)
        return self._left(self._last)

    def _left(self, last: float) -> float:
        now = time.time()
        if last <= now < last + self._gap:  # a clock that was set back must not stall the run
            return last + self._gap - now
        self._last = now
        return 0
