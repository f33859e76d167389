"""The sessions of projects that are logged: whose client lives, and which are due to be read."""

import time
from dataclasses import dataclass, fields
from typing import Literal

from claude_mem_hooks.db import Database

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
