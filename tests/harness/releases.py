"""Sets a project up with what a release stored."""

import sqlite3
import time
from contextlib import closing

from heyllm_core.identity.runs import verdict_key


def environment_of(release, server):
    """The model's address is part of every fingerprint, so it must stay as it was recorded.

    Our own server takes the calls as a proxy, and nothing is sent to that old port.
    """
    recorded = (release / "model-url.txt").read_text().strip()
    return {"MODEL_URL": recorded, "HTTP_PROXY": server.url, "NO_PROXY": "", "no_proxy": ""}


def restore_store(project, dump):
    """Its times move up to now, so that the cache is not too old to replay."""
    path = project.write(".heyllm/local/store.sqlite", b"")
    with closing(sqlite3.connect(path)) as store, store:
        store.executescript("PRAGMA journal_mode = WAL;" + dump.read_text())
        shift = time.time() - store.execute("SELECT max(at) FROM history").fetchone()[0] - 60
        tables = store.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        if ("verdicts",) in tables:  # Each is kept under the time of its replies.
            for checks, at in store.execute("SELECT checks, at FROM replies").fetchall():
                keys = verdict_key(checks, at + shift), verdict_key(checks, at)
                store.execute("UPDATE verdicts SET key = ? WHERE key = ?", keys)
        for (table,) in tables:
            store.execute(f"UPDATE {table} SET at = at + ?", (shift,))
        store.execute("UPDATE runs SET since = since + ?", (shift,))
