"""When each provider was last called, for `requestsPerMinute`."""

import time
from collections.abc import Callable

from heyllm_core.store.local import LocalStore


def claim_turn(store: LocalStore, provider: str, wait_after: Callable[[float], float]) -> float:
    """The time still to wait, by `wait_after` the last call. With none, the turn is taken."""
    with store.transaction() as db:
        row = db.execute("SELECT at FROM pace WHERE provider = ?", (provider,)).fetchone()
        left = wait_after(row[0] if row else 0)
        if left <= 0:
            db.execute("INSERT OR REPLACE INTO pace VALUES (?, ?)", (provider, time.time()))
    return left
