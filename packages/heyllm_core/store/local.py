"""The local store: one SQLite file that git ignores, and that is always safe to delete."""

import contextlib
import functools
import itertools
import os
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from heyllm_core.errors import Refusal

# A change to the tables is a new entry at the end; released ones never change. Every table has a
# column `at`, by which old rows are swept.
_FORMAT_1 = """
CREATE TABLE spend (budget TEXT PRIMARY KEY, tokens INTEGER NOT NULL, at REAL);
CREATE TABLE ledger (
    case_id TEXT, item TEXT, inputs TEXT, run TEXT, output TEXT,
    score REAL, max_spread REAL, split INTEGER, at REAL
);
CREATE INDEX ledger_by_item ON ledger (case_id, item);
CREATE TABLE replies (
    case_id TEXT PRIMARY KEY, parts BLOB, replies BLOB, checks TEXT, passed BLOB, at REAL
);
CREATE TABLE votes (
    case_id TEXT, slot TEXT, fingerprint TEXT, votes BLOB, at REAL, PRIMARY KEY (case_id, slot)
);
CREATE TABLE history (
    case_id TEXT, run TEXT, at REAL, status TEXT, cached INTEGER, passes INTEGER, attempts INTEGER,
    tokens INTEGER, model TEXT, score REAL, setup TEXT, PRIMARY KEY (case_id, run)
);
CREATE TABLE mutants (key TEXT PRIMARY KEY, red INTEGER, at REAL);
CREATE TABLE journal (
    case_id TEXT, slot TEXT, fingerprint TEXT, value BLOB, at REAL, PRIMARY KEY (case_id, slot)
);
CREATE TABLE runs (
    lane TEXT, at REAL, since REAL, changed_only INTEGER, selection BLOB, PRIMARY KEY (lane, at)
);
CREATE TABLE pace (provider TEXT PRIMARY KEY, at REAL);
CREATE TABLE sweeps (at REAL);
"""
_FORMAT_2 = """
CREATE TABLE verdicts (case_id TEXT PRIMARY KEY, key TEXT, passed BLOB, at REAL);
ALTER TABLE history ADD COLUMN files TEXT;
ALTER TABLE runs ADD COLUMN layers BLOB;
ALTER TABLE runs ADD COLUMN finished INTEGER NOT NULL DEFAULT 0;
UPDATE runs SET finished = 1 WHERE at < (SELECT max(at) FROM runs AS r WHERE r.lane = runs.lane);
"""
_FORMAT_3 = "ALTER TABLE replies ADD COLUMN calls BLOB"
_FORMAT_4 = "CREATE TABLE code (entry TEXT PRIMARY KEY, hashes BLOB, at REAL)"
_MIGRATIONS = (_FORMAT_1, _FORMAT_2, _FORMAT_3, _FORMAT_4)
VERSION = len(_MIGRATIONS)
_DAYS_KEPT = 180
_MAX_BYTES = 512 * 1024 * 1024
_DAYS_RESUMABLE = 7
_WAIT_SECONDS = 30
_GATHER_SECONDS = 0.004  # under load, for more rows to join a transaction
_BATCHES_WATCHED, _BUSY_RATE = 200, 600  # rows a second
_MANY_THREADS = 32  # With fewer, all would be waiting, and none working.
_MISSED_A_WRITE = 0  # as the date of the store's .gitignore


def migrate(connection: sqlite3.Connection) -> None:
    """Bring a store of any earlier format up to date, all or nothing."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        # Read under the lock, since another tool of the same pipe may just have done this.
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        for number, script in enumerate(_MIGRATIONS[version:], version + 1):
            for statement in script.split(";"):
                connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {number}")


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


def local_folder(root: Path) -> Path:
    """Makes it if need be."""
    return _ignored(root / ".heyllm" / "local")


def _ignored(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    if not (ignore := folder / ".gitignore").exists() or not ignore.stat().st_size:
        ignore.write_text("*\n")
    return folder


class StoreError(Refusal):
    """The store cannot be used. Callers that can do without it say so, and go on."""


class _Batch:
    def __init__(self) -> None:
        self.rows: list[tuple[str, Sequence[object]]] = []
        self.done = threading.Event()
        self.failure: str | None = None


class LocalStore:
    def __init__(self, root: Path, folder: str = "") -> None:
        self.path = root / ".heyllm" / "local" / folder / "store.sqlite"
        self._lock, self._writing = threading.Lock(), threading.Lock()
        self._joining, self._batch = threading.Lock(), _Batch()
        self._batches: deque[tuple[float, int]] = deque(maxlen=_BATCHES_WATCHED)
        self._is_busy, self._written = False, 0
        self._connection: sqlite3.Connection | None = None

    def exists(self) -> bool:
        return self.path.exists()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """All or nothing, and safe beside other threads and other runs."""
        try:
            with self._lock:
                self._connection = connection = self._connection or self._connect()
                with connection:
                    connection.execute("BEGIN IMMEDIATE")
                    yield connection
        except (sqlite3.Error, OSError) as error:
            raise self._unusable(error) from error

    def read(self, query: str, values: Sequence[object] = ()) -> list[Any]:
        try:
            with self._lock:
                self._connection = self._connection or self._connect()
                return self._connection.execute(query, values).fetchall()
        except (sqlite3.Error, OSError) as error:
            raise self._unusable(error) from error

    def read_one(self, query: str, values: Sequence[object]) -> Any:
        """The first row, or None."""
        rows = self.read(query, values)
        return rows[0] if rows else None

    def write(self, statement: str, values: Sequence[object]) -> None:
        """Committed on return. Threads that write at the same time share one transaction."""
        with self._joining:
            batch = self._batch
            batch.rows.append((statement, values))
            is_first = len(batch.rows) == 1
        if not is_first:
            batch.done.wait()
            if batch.failure:
                raise StoreError(batch.failure)
            return
        try:
            if self._is_busy:
                time.sleep(_GATHER_SECONDS)
            with self._writing:
                with self._joining:
                    self._batch = _Batch()
                with self.transaction() as db:
                    for text, rows in itertools.groupby(batch.rows, key=lambda pair: pair[0]):
                        db.executemany(text, [row for _, row in rows])
                self._note_load(len(batch.rows))
        except StoreError as error:
            batch.failure = str(error)  # The other threads have lost their rows too.
            raise
        finally:
            batch.done.set()

    def write_evidence(self, statement: str, values: Sequence[object]) -> None:
        """For a row that replaces what may be replayed. If that fails, the old one must not be."""
        try:
            self.write(statement, values)
        except StoreError:
            # A file's date can be set even on a full disk, or without the right to write it.
            with contextlib.suppress(OSError):
                os.utime(self.path.with_name(".gitignore"), (_MISSED_A_WRITE, _MISSED_A_WRITE))
            raise

    def _unusable(self, error: Exception) -> StoreError:
        fix = "deleting its folder is safe" if self.path.exists() else "is it writable?"
        return StoreError(f"cannot use {os.path.relpath(self.path)} ({error}); {fix}")

    def _note_load(self, rows: int) -> None:
        """Waiting pays only while CPU time, and not the provider, is what holds a run back."""
        self._written += rows
        self._batches.append((now := time.monotonic(), self._written))
        then, written = self._batches[0]
        seconds, rows = now - then, self._written - written
        is_fast = rows > max(_BATCHES_WATCHED, _BUSY_RATE * seconds)
        self._is_busy = is_fast and threading.active_count() > _MANY_THREADS

    def _connect(self) -> sqlite3.Connection:
        ignore = _ignored(self.path.parent) / ".gitignore"
        connection = sqlite3.connect(
            self.path, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise Refusal(
                f"{os.path.relpath(self.path)} has format {version}, and this heyllm knows only "
                f"{VERSION}; upgrade heyllm, or delete that folder"
            )
        if version < VERSION:
            _use_write_ahead_log(connection)
            migrate(connection)
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute("PRAGMA secure_delete = ON")  # for replies that must no longer be kept
        # A large run writes all over its indexes.
        connection.execute("PRAGMA cache_size = -16000")
        connection.execute("PRAGMA wal_autocheckpoint = 8000")
        if ignore.stat().st_mtime == _MISSED_A_WRITE:
            forget_what_may_be_replayed(connection)
            ignore.touch()
        sweep(connection)
        return connection


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:  # this one statement does not wait for a lock
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


class NullStore(LocalStore):
    """Keeps nothing, and so knows nothing. Probes and dry runs get this one."""

    def exists(self) -> bool:
        return False

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            if self._connection is None:
                self._connection = sqlite3.connect(
                    ":memory:", isolation_level=None, check_same_thread=False
                )
                migrate(self._connection)
            self._connection.execute("BEGIN")
            try:
                yield self._connection
            finally:
                self._connection.rollback()

    def read(self, query: str, values: Sequence[object] = ()) -> list[Any]:
        return []

    def write(self, statement: str, values: Sequence[object]) -> None:
        pass


Stores = Callable[[Path], LocalStore]  # by a project's root


@functools.cache
def store_at(root: Path) -> LocalStore:
    return LocalStore(root)


@functools.cache
def unrecorded_store_at(root: Path) -> LocalStore:
    """What `heyllm record` has paid for and not yet written, apart from the cache of the runs."""
    return LocalStore(root, "unrecorded")


@functools.cache
def null_store_at(root: Path) -> LocalStore:
    return NullStore(root)


def stores_for(*, keeps_no_state: bool, for_record: bool) -> Stores:
    if for_record:
        return unrecorded_store_at
    return null_store_at if keeps_no_state else store_at


def storable(text: str) -> str:
    """SQLite cannot hold a lone surrogate."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
