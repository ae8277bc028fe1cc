"""The local store's tables. A change is a new entry at the end; released ones never change.

Every table has a column `at`, by which old rows are swept.
"""

import sqlite3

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
_MIGRATIONS = (_FORMAT_1, _FORMAT_2)
VERSION = len(_MIGRATIONS)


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
