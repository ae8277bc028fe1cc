"""What each case made of each mutant, for `--changed-only`. It holds no prompt and no reply."""

import contextlib
import time

from heyllm_core.store import snapshots
from heyllm_core.store.cache import Policy
from heyllm_core.store.local import StoreError, store_at
from heyllm_core.text.jsontext import digest
from heyllm_mutate.options import Options
from heyllm_mutate.prompts import GreenCase


class Memory:
    def __init__(self, green: GreenCase, options: Options) -> None:
        self._store = store_at(green.environment.root)
        self._policy = Policy.of(green.environment.case, options.changed_only, None, options.always)
        setup = snapshots.setup_of(green.result, green.environment)
        self._case = green.id, green.path, snapshots.setup_hash(setup, green.result["resolved"])

    def recall(self, removed: object) -> bool | None:
        """Whether the case was red without that part of its prompt, if that is known."""
        if not self._policy.replay:
            return None
        with contextlib.suppress(StoreError), self._store.transaction(write=False) as db:
            query = "SELECT red, at FROM mutants WHERE key = ?"
            row = db.execute(query, (self._key(removed),)).fetchone()
            return bool(row[0]) if row and not self._policy.objection(row[1]) else None
        return None

    def keep(self, removed: object, red: bool) -> None:
        with contextlib.suppress(StoreError):
            row = self._key(removed), red, time.time()
            self._store.write("INSERT OR REPLACE INTO mutants VALUES (?, ?, ?)", row)

    def _key(self, removed: object) -> str:
        return digest([self._case, removed])[:32]
