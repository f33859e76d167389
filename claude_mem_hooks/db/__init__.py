"""The state database: what one user keeps outside Git. Only this package holds SQL."""

import contextlib
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

from claude_mem_hooks import files, system
from claude_mem_hooks.errors import CmhError

# Step N takes a database from format N to N + 1. Released steps never change.
MIGRATIONS = [
    """
    CREATE TABLE meta (key TEXT PRIMARY KEY, value);
    INSERT INTO meta VALUES ('salt', randomblob(16));
    CREATE TABLE projects (
        id TEXT PRIMARY KEY, identity TEXT NOT NULL, root TEXT NOT NULL, token TEXT NOT NULL,
        capture INTEGER NOT NULL DEFAULT 0, paused INTEGER NOT NULL DEFAULT 0);
    CREATE TABLE sessions (
        project TEXT NOT NULL, id TEXT NOT NULL, transcript TEXT NOT NULL, root TEXT NOT NULL,
        account TEXT NOT NULL, patterns TEXT NOT NULL, seen REAL NOT NULL,
        pid INTEGER NOT NULL DEFAULT 0, pid_start TEXT NOT NULL DEFAULT '',
        due REAL NOT NULL DEFAULT 0, read_size INTEGER NOT NULL DEFAULT 0,
        outcome TEXT NOT NULL DEFAULT '', branch TEXT NOT NULL DEFAULT '',
        handoff TEXT NOT NULL DEFAULT '', PRIMARY KEY (project, id));
    CREATE INDEX sessions_open ON sessions (pid) WHERE pid > 0;
    CREATE INDEX sessions_due ON sessions (due) WHERE due > 0;
    CREATE TABLE turns (
        position INTEGER PRIMARY KEY, project TEXT NOT NULL, id TEXT NOT NULL,
        session TEXT NOT NULL, logged REAL NOT NULL, job TEXT, turn TEXT, UNIQUE (project, id));
    CREATE INDEX turns_of_session ON turns (project, session);
    CREATE INDEX turns_of_job ON turns (job);
    CREATE TABLE jobs (
        id TEXT PRIMARY KEY, project TEXT NOT NULL, account TEXT NOT NULL, state TEXT NOT NULL,
        attempts INTEGER NOT NULL DEFAULT 0, not_before REAL NOT NULL DEFAULT 0,
        plan TEXT NOT NULL DEFAULT '', stand_ins TEXT NOT NULL DEFAULT '',
        error TEXT NOT NULL DEFAULT '');
    CREATE TABLE marks (
        project TEXT NOT NULL, card TEXT NOT NULL,
        recalls INTEGER NOT NULL DEFAULT 0, used REAL NOT NULL DEFAULT 0,
        repeats INTEGER NOT NULL DEFAULT 0, doubts INTEGER NOT NULL DEFAULT 0,
        muted INTEGER NOT NULL DEFAULT 0, written TEXT NOT NULL DEFAULT '',
        PRIMARY KEY (project, card)) WITHOUT ROWID;
    CREATE INDEX marks_muted ON marks (project) WHERE muted;
    CREATE TABLE tombstones (project TEXT NOT NULL, hashes TEXT NOT NULL);
    CREATE TABLE given (
        session TEXT NOT NULL, agent TEXT NOT NULL, card TEXT NOT NULL, at REAL NOT NULL,
        digest TEXT NOT NULL, PRIMARY KEY (session, agent, card)) WITHOUT ROWID;
    CREATE TABLE prompts (
        project TEXT NOT NULL, session TEXT NOT NULL, at REAL NOT NULL, excerpt TEXT NOT NULL,
        verdicts TEXT NOT NULL);
    CREATE TABLE spending (
        day TEXT NOT NULL, project TEXT NOT NULL, input INTEGER NOT NULL, output INTEGER NOT NULL);
    CREATE TABLE surveys (root TEXT PRIMARY KEY, project TEXT NOT NULL, survey TEXT NOT NULL);
    CREATE TABLE notices (
        project TEXT NOT NULL, topic TEXT NOT NULL, text TEXT NOT NULL,
        PRIMARY KEY (project, topic));
    """,
    "CREATE INDEX sessions_handed_off ON sessions (project, branch, seen) WHERE handoff != ''",
    """
    ALTER TABLE marks ADD COLUMN told TEXT NOT NULL DEFAULT '';
    ALTER TABLE marks ADD COLUMN review TEXT NOT NULL DEFAULT '';
    CREATE INDEX marks_in_review ON marks (project, review) WHERE review != '';
    ALTER TABLE tombstones ADD COLUMN at REAL NOT NULL DEFAULT 0;
    ALTER TABLE tombstones ADD COLUMN session TEXT NOT NULL DEFAULT '';
    ALTER TABLE tombstones ADD COLUMN is_subject INTEGER NOT NULL DEFAULT 0;
    UPDATE tombstones SET at = strftime('%s', 'now');
    DROP INDEX sessions_handed_off;
    UPDATE sessions SET branch = '', handoff = '';
    """,
    """
    CREATE TABLE properties (
        name TEXT NOT NULL, subject TEXT NOT NULL, value, PRIMARY KEY (name, subject));
    WITH renamed (prefix, name) AS (VALUES
        ('salt', 'salt'), ('on a plan', 'on_a_plan'), ('tidied', 'last_cleanup'),
        ('reviewed ', 'last_review'), ('first commit of ', 'first_commit'),
        ('barred ', 'barred_bytes'), ('before ', 'settings_before_install'),
        ('told of the auto distiller', 'told_auto_distiller'),
        ('told of the home repository', 'told_home_repository'),
        ('told of submodule ', 'told_submodule'))
    INSERT INTO properties SELECT name, substr(key, length(prefix) + 1), value
        FROM meta JOIN renamed ON instr(key, prefix) = 1;
    INSERT INTO properties SELECT 'told_findings', id, value
        FROM meta JOIN projects ON key = 'told of ' || id;
    DROP TABLE meta;
    ALTER TABLE jobs RENAME TO old_jobs;
    CREATE TABLE jobs (
        id TEXT PRIMARY KEY, project TEXT NOT NULL, account TEXT NOT NULL, state TEXT NOT NULL,
        attempts INTEGER NOT NULL DEFAULT 0, not_before REAL NOT NULL DEFAULT 0,
        error TEXT NOT NULL DEFAULT '', failure TEXT NOT NULL DEFAULT '',
        plan TEXT NOT NULL DEFAULT '', fallback_cards TEXT);
    INSERT INTO jobs SELECT id, project, account,
        CASE WHEN state = 'failed' THEN 'failed' WHEN plan != '' THEN 'writing'
            WHEN stand_ins = '' THEN 'queued' WHEN state = 'waiting' THEN 'waiting'
            ELSE 'retrying' END,
        attempts, not_before, error,
        CASE WHEN error LIKE 'no usable account%' THEN 'no account' ELSE '' END,
        plan, nullif(stand_ins, '') FROM old_jobs ORDER BY rowid;
    DROP TABLE old_jobs;
    ALTER TABLE sessions ADD COLUMN result TEXT NOT NULL DEFAULT '';
    UPDATE sessions SET result = CASE WHEN outcome LIKE 'wrote%' THEN 'cards'
        WHEN outcome LIKE 'no card%' THEN 'no_card' WHEN outcome = 'forgotten' THEN 'forgotten'
        ELSE '' END;
    ALTER TABLE marks RENAME TO usage;
    ALTER TABLE given RENAME TO injected;
    CREATE TABLE scans (
        root TEXT NOT NULL, kind TEXT NOT NULL, project TEXT NOT NULL, scan TEXT NOT NULL,
        PRIMARY KEY (root, kind));
    INSERT INTO scans SELECT substr(root, instr(root, ' ') + 1),
        CASE WHEN root LIKE 'Names %' THEN 'identifiers' ELSE 'changes' END, project, survey
        FROM surveys;
    DROP TABLE surveys;
    """,
]
# Single values that need no table of their own. Some are kept for each subject.
Property = Literal[
    "salt",
    "on_a_plan",  # whether a plan paid for the latest model call
    "last_cleanup",
    "last_review",  # by project
    "first_commit",  # by project
    "barred_bytes",  # by transcript: how much was checked for turns said while memory was off
    "settings_before_install",  # by Claude Code settings file
    "told_findings",  # by project: the review's findings that the user has heard of
    "told_auto_distiller",
    "told_home_repository",
    "told_no_account",
    "told_submodule",  # by checkout
]
# The page cache is small because each of the daemon's threads has its own.
_PRAGMAS = "PRAGMA secure_delete=ON; PRAGMA cache_size=-256"
_LOCAL_JOURNAL = "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL"
# WAL needs memory that all its users share, which the machines of a network do not have.
_NETWORK_JOURNAL = "PRAGMA journal_mode=TRUNCATE"


class _Closer:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def __del__(self) -> None:
        self._connection.close()


class Database:
    """One connection per thread, so a reader never waits behind a writer."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._local = threading.local()

    def run(self, sql: str, *parameters: object) -> sqlite3.Cursor:
        return self._connection().execute(sql, parameters)

    def run_many(self, sql: str, rows: Iterable[tuple[object, ...]]) -> None:
        with self.transaction():
            self._connection().executemany(sql, rows)

    def rows(self, sql: str, *parameters: object) -> list[Any]:
        return self.run(sql, *parameters).fetchall()

    def column(self, sql: str, *parameters: object) -> list[Any]:
        return [row[0] for row in self.run(sql, *parameters)]

    def value(self, sql: str, *parameters: object) -> Any:
        return next(iter(self.column(sql, *parameters)), None)

    def get(self, name: Property, subject: str = "") -> Any:
        sql = "SELECT value FROM properties WHERE name = ? AND subject = ?"
        return self.value(sql, name, subject)

    def put(self, name: Property, value: object, subject: str = "") -> None:
        self.run("INSERT OR REPLACE INTO properties VALUES (?, ?, ?)", name, subject, value)

    def delete(self, name: Property, subject: str = "") -> None:
        self.run("DELETE FROM properties WHERE name = ? AND subject = ?", name, subject)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        connection = self._connection()
        if connection.in_transaction:
            yield
            return
        connection.execute("BEGIN IMMEDIATE")
        with connection:
            yield

    def flush(self) -> None:
        """Put all that is committed on disk, and leave no deleted text in the write-ahead log."""
        self.run("PRAGMA wal_checkpoint(TRUNCATE)")

    def _connection(self) -> sqlite3.Connection:
        if not hasattr(self._local, "connection"):
            self._local.connection = self._open()
            # A connection is part of a cycle, so it would outlive its thread until a collection.
            self._local.closer = _Closer(self._local.connection)
        connection: sqlite3.Connection = self._local.connection
        return connection

    def _open(self) -> sqlite3.Connection:
        # Switching to WAL does not wait for other connections, so first opens take turns.
        with files.locked(self.path.with_suffix(".lock")):
            connection = sqlite3.connect(
                self.path, timeout=30, isolation_level=None, check_same_thread=False
            )
            version = connection.execute("PRAGMA user_version").fetchone()[0]
            if version > len(MIGRATIONS):
                raise CmhError(f"{self.path} was written by a newer release; upgrade to open it")
            journal = _NETWORK_JOURNAL if system.is_on_a_network(self.path) else _LOCAL_JOURNAL
            connection.executescript(f"{journal}; {_PRAGMAS}")
            for number, step in enumerate(MIGRATIONS[version:], version + 1):
                connection.executescript(f"BEGIN; {step}; PRAGMA user_version={number}; COMMIT")
        return connection
