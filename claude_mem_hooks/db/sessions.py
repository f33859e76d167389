"""The sessions of projects that are logged: whose client lives, and which are due to be read."""

import time
from dataclasses import dataclass, fields

from claude_mem_hooks.db import Database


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
    read_size: int = 0
    outcome: str = ""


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


def update(db: Database, project: str, session_id: str, **values: object) -> None:
    assignments = ", ".join(f"{name} = ?" for name in values)
    sql = f"UPDATE sessions SET {assignments} WHERE project = ? AND id = ?"
    db.run(sql, *values.values(), project, session_id)


def note_no_card(db: Database, project: str, session_id: str, reason: str) -> None:
    """Unless an earlier part of the session left some."""
    db.run(
        "UPDATE sessions SET outcome = ? WHERE project = ? AND id = ?"
        " AND outcome NOT LIKE 'wrote%'",
        *(f"no card: {reason}", project, session_id),
    )


def queue(db: Database, session: Session, *, ended: bool) -> None:
    db.run(
        # A session that has been resumed meanwhile belongs to its new client.
        "UPDATE sessions SET due = ?, pid = CASE WHEN ? AND pid = ? THEN 0 ELSE pid END"
        " WHERE project = ? AND id = ?",
        *(time.time(), ended, session.pid, session.project, session.id),
    )


def end_everywhere(db: Database, session_id: str, pid: int) -> None:
    sql = "UPDATE sessions SET due = ?, pid = 0 WHERE pid > 0 AND pid = ? AND id = ?"
    db.run(sql, time.time(), pid, session_id)


def mark_read(db: Database, session: Session) -> None:
    """A session that was queued again meanwhile stays due."""
    sql = "UPDATE sessions SET due = 0 WHERE project = ? AND id = ? AND due = ?"
    db.run(sql, session.project, session.id, session.due)
