"""Counts tokens for each case, and holds a run to `--max-spend`."""

import threading
from pathlib import Path

from heyllm_core.errors import Obstacle, Unverified
from heyllm_core.model.records import Start
from heyllm_core.model.usage import Usage
from heyllm_core.store.limits import SharedCounter

SPENT = "not asked: the --max-spend budget"
UNCOUNTED = (
    "--max-spend cannot count calls that come without usage figures, and took a token for every "
    "four characters of their text"
)

_adding = threading.Lock()


class OutOfBudget(Unverified):
    obstacle = Obstacle.BUDGET


class Budget:
    """Calls in flight may overshoot the limit, since their cost is known only afterwards."""

    def __init__(self, limit: int | None, start: Start) -> None:
        """`start.budget`, which the first heyllm-exec writes, names the counter to share."""
        shared = start.get("budget", {})
        self.limit: int | None = shared.get("limit") if limit is None else limit
        self.shared_as: str | None = shared.get("id")
        self._counter: SharedCounter | None = None
        self._spent = 0
        self.has_blind_spots = False
        self._lock = threading.Lock()

    def attach(self, root: Path) -> None:
        """Call before the first case that may spend."""
        if self.shared_as and not self._counter:
            self._counter = SharedCounter(root, self.shared_as)

    def check(self) -> None:
        if self.limit is None:
            return
        if (self._counter.total() if self._counter else self._spent) >= self.limit:
            raise OutOfBudget(f"{SPENT} of {self.limit:,} tokens ran out")

    def charge(self, tokens: int) -> None:
        with self._lock:
            self._spent += tokens
        if self._counter:
            self._counter.add(tokens)


class Meter:
    """One case's share of the spending."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.usage = Usage()

    def charge(self, usage: Usage) -> None:
        with _adding:  # An app may make its calls side by side.
            self.usage += usage
        self.budget.charge(usage.tokens)
        if usage.unmetered and self.budget.limit is not None:
            self.budget.has_blind_spots = True
