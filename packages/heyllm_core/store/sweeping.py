"""Keeps the local store small, and free of what can no longer be trusted."""

import sqlite3
import time

_DAYS_KEPT = 180
_MAX_BYTES = 512 * 1024 * 1024
_DAYS_RESUMABLE = 7


def sweep(connection: sqlite3.Connection) -> None:
    """At most once an hour: drop old rows, and the older half of all if there are too many."""
    now = time.time()
    if connection.execute("SELECT 1 FROM sweeps WHERE at > ?", (now - 3600,)).fetchone():
        return
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        pages, free, size = (
            connection.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        # What an unfinished run has paid for stays, however large it is.
        (keep_from,) = connection.execute(
            "SELECT coalesce(min(since), ?) FROM runs WHERE NOT finished AND at > ?",
            (now, now - _DAYS_RESUMABLE * 86400),
        ).fetchone()
        tables = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        for (table,) in tables.fetchall():
            connection.execute(f"DELETE FROM {table} WHERE at < ?", (now - _DAYS_KEPT * 86400,))
            if (pages - free) * size > _MAX_BYTES:
                connection.execute(
                    f"DELETE FROM {table} WHERE at < ? AND rowid IN (SELECT rowid FROM {table} "
                    f"ORDER BY at LIMIT (SELECT count(*) / 2 FROM {table}))",
                    (keep_from,),
                )
        connection.execute("DELETE FROM sweeps")
        connection.execute("INSERT INTO sweeps VALUES (?)", (now,))


def forget_what_may_be_replayed(connection: sqlite3.Connection) -> None:
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for table in ("replies", "votes", "verdicts", "journal", "mutants"):
            connection.execute(f"DELETE FROM {table}")
