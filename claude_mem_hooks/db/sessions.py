"""The sessions of projects that are logged, and their redacted turns.

The log is also the cursor: a turn with a job is never distilled again.
"""

import time
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Literal

import msgspec

from claude_mem_hooks.db import Database, jobs
from claude_mem_hooks.transcripts import Turn

Result = Literal["", "cards", "no_card", "forgotten"]  # of distilling a session


@dataclass(frozen=True)
class Session:
    project: str
    id: str
    transcript: str
    root: str  # the checkout that it ran in
    account: str  # the fingerprint of its key and endpoint
    patterns: str = "[]"  # its `redact_patterns` as JSON: their file may be gone when it is read
    seen: float = 0
    pid: int = 0  # 0 once its client has gone
    pid_start: str = ""
    due: float = 0  # when it was queued; 0 once it has been read
    read_size: int = 0  # of its transcript, when it was last read
    outcome: str = ""  # its `Result`, in words for the user


_SELECT = f"SELECT {', '.join(field.name for field in fields(Session))} FROM sessions"


def _select(db: Database, condition: str, *parameters: object) -> list[Session]:
    return [Session(*row) for row in db.rows(f"{_SELECT} WHERE {condition}", *parameters)]


def get(db: Database, project: str, session_id: str) -> Session | None:
    return next(iter(_select(db, "project = ? AND id = ?", project, session_id)), None)


def of_project(db: Database, project: str) -> list[Session]:
    """Oldest first."""
    return _select(db, "project = ? ORDER BY seen", project)


def latest(db: Database, project: str, limit: int) -> list[Session]:
    return _select(db, "project = ? ORDER BY seen DESC LIMIT ?", project, limit)


def count(db: Database, project: str) -> int:
    return int(db.value("SELECT count(*) FROM sessions WHERE project = ?", project))


def running(db: Database, project: str) -> list[Session]:
    return _select(db, "project = ? AND pid > 0", project)


def due(db: Database, project: str, account: str) -> list[Session]:
    return _select(db, "due > 0 AND project = ? AND account = ? ORDER BY seen", project, account)


def overdue(db: Database, project: str, before: float) -> list[Session]:
    """Those that were queued before that time, and are still unread."""
    return _select(db, "project = ? AND due > 0 AND due < ?", project, before)


def due_queues(db: Database) -> list[tuple[str, str]]:
    """Each project and account that has a session to read."""
    return db.rows("SELECT DISTINCT project, account FROM sessions WHERE due > 0")


def still_open(db: Database) -> list[Session]:
    return _select(db, "pid > 0")


def unfinished(db: Database, project: str) -> list[Session]:
    """Those whose transcripts may hold turns that are not logged."""
    return _select(db, "project = ? AND (pid > 0 OR due > 0)", project)


def passed_over(db: Database, project: str) -> list[Session]:
    """Those that are unread, or that left no card."""
    return _select(db, "project = ? AND (due > 0 OR result = 'no_card')", project)


def record(db: Database, session: Session) -> None:
    db.run(
        """INSERT INTO sessions
            (project, id, transcript, root, account, patterns, seen, pid, pid_start)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (project, id) DO UPDATE SET
            transcript = excluded.transcript, root = excluded.root, account = excluded.account,
            patterns = excluded.patterns, seen = excluded.seen,
            pid = CASE WHEN excluded.pid THEN excluded.pid ELSE pid END,
            pid_start = CASE WHEN excluded.pid THEN excluded.pid_start ELSE pid_start END""",
        *(session.project, session.id, session.transcript, session.root, session.account),
        *(session.patterns, session.seen or time.time(), session.pid, session.pid_start),
    )


def set_read_size(db: Database, session: Session, size: int) -> None:
    sql = "UPDATE sessions SET read_size = ? WHERE project = ? AND id = ?"
    db.run(sql, size, session.project, session.id)


def set_outcome(db: Database, project: str, session_id: str, result: Result, text: str) -> None:
    """A part that leaves no card does not hide the cards of an earlier part."""
    db.run(
        "UPDATE sessions SET result = ?1, outcome = ?2 WHERE project = ?3 AND id = ?4"
        " AND NOT (?1 = 'no_card' AND result = 'cards')",
        *(result, text, project, session_id),
    )


def queue(db: Database, session: Session, *, ended: bool) -> None:
    db.run(
        # A session that has been resumed meanwhile belongs to its new client.
        "UPDATE sessions SET due = ?, pid = CASE WHEN ? AND pid = ? THEN 0 ELSE pid END"
        " WHERE project = ? AND id = ?",
        *(time.time(), ended, session.pid, session.project, session.id),
    )


def end_everywhere(db: Database, session_id: str, pid: int) -> None:
    """In every project that the session has visited."""
    sql = "UPDATE sessions SET due = ?, pid = 0 WHERE pid > 0 AND pid = ? AND id = ?"
    db.run(sql, time.time(), pid, session_id)


def mark_read(db: Database, session: Session) -> None:
    """A session that was queued again meanwhile stays due."""
    sql = "UPDATE sessions SET due = 0 WHERE project = ? AND id = ? AND due = ?"
    db.run(sql, session.project, session.id, session.due)


EVERY_PROJECT = ""  # a turn that is skipped in this log enters no other
_SKIPPED = "skipped"


@dataclass(frozen=True)
class Logged:
    position: int  # in the whole log
    session: str
    turn: Turn


class Log:
    """One project's turns."""

    def __init__(self, db: Database, project: str) -> None:
        self._db, self._project = db, project

    def unseen(self, turns: Iterable[Turn]) -> list[Turn]:
        sql = "SELECT 1 FROM turns WHERE project IN (?, ?) AND id = ?"
        return [t for t in turns if not self._db.value(sql, self._project, EVERY_PROJECT, t.id)]

    def append(self, session: str, turns: Iterable[Turn]) -> None:
        self._insert(session, ((t.id, None, msgspec.json.encode(t).decode()) for t in turns))

    def skip(self, session: str, turns: Iterable[Turn]) -> None:
        """Move the cursor past turns without keeping their text."""
        self._insert(session, ((turn.id, _SKIPPED, None) for turn in turns))

    def withdraw(self, turns: Iterable[Turn]) -> None:
        """Keep turns that were taken back from being distilled."""
        sql = "UPDATE turns SET job = ? WHERE project = ? AND id = ? AND job IS NULL"
        self._db.run_many(sql, ((_SKIPPED, self._project, turn.id) for turn in turns))

    def _insert(self, session: str, rows: Iterable[tuple[str, str | None, str | None]]) -> None:
        now = time.time()
        self._db.run_many(
            "INSERT OR IGNORE INTO turns (project, session, logged, id, job, turn)"
            " VALUES (?, ?, ?, ?, ?, ?)",
            [(self._project, session, now, *row) for row in rows],
        )

    def of_session(self, session: str) -> list[Logged]:
        return self._select("project = ? AND session = ?", self._project, session)

    def not_rewound(self, session: str) -> list[Logged]:
        condition = "project = ? AND session = ? AND job IS NOT ?"
        return self._select(condition, self._project, session, _SKIPPED)

    def undistilled(self, session: str) -> list[Logged]:
        return self._select("project = ? AND session = ? AND +job IS NULL", self._project, session)

    def of_job(self, job: str) -> list[Logged]:
        return self._select("job = ?", job)

    def every(self) -> list[Logged]:
        return self._select("project = ?", self._project)

    def _select(self, condition: str, *parameters: object) -> list[Logged]:
        sql = f"SELECT position, session, turn FROM turns WHERE {condition} AND turn IS NOT NULL"
        rows = self._db.run(f"{sql} ORDER BY position", *parameters)
        return [
            Logged(n, session, msgspec.json.decode(turn, type=Turn)) for n, session, turn in rows
        ]

    def expire(self, before: float) -> None:
        """Erase the text of old turns, unless their job has yet to write its cards.

        Their ids stay, so they are not read again.
        """
        unfinished = "SELECT id FROM jobs WHERE state IN ('queued', 'writing')"
        self._db.run(
            "UPDATE turns SET turn = NULL, job = coalesce(job, ?) WHERE project = ?"
            f" AND turn IS NOT NULL AND logged < ? AND coalesce(job, '') NOT IN ({unfinished})",
            *(_SKIPPED, self._project, before),
        )
        jobs.drop_empty(self._db, self._project)
