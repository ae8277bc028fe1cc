"""Counts tokens for each case, and holds a run to `--max-spend`."""

import threading

from heyllm_core.errors import Unverified
from heyllm_core.providers.types import Usage


class OutOfBudget(Unverified):
    pass


class Budget:
    """Calls in flight may overshoot the limit, since their cost is known only afterwards."""

    def __init__(self, limit: int | None) -> None:
        self.limit = limit
        self._spent = 0
        self._lock = threading.Lock()

    def check(self) -> None:
        if self.limit is not None and self._spent >= self.limit:
            raise OutOfBudget(f"not asked: the --max-spend budget of {self.limit:,} tokens ran out")

    def charge(self, tokens: int) -> None:
        with self._lock:
            self._spent += tokens


class Meter:
    """One case's share of the spending."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.usage = Usage()

    def charge(self, usage: Usage) -> None:
        self.usage += usage
        self.budget.charge(usage.tokens)
