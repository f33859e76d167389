"""What each session has been given, and the recent prompts that `cmh why` explains."""

import time
from collections.abc import Iterable

from claude_mem_hooks.state.database import Database

_KEPT_PROMPTS = 200


def given(db: Database, session: str, agent: str = "") -> set[str]:
    return set(db.column("SELECT card FROM given WHERE session = ? AND agent = ?", session, agent))


def give(db: Database, session: str, agent: str, cards: Iterable[str]) -> None:
    rows = [(session, agent, card, time.time()) for card in cards]
    db.run_many("INSERT OR REPLACE INTO given VALUES (?, ?, ?, ?)", rows)


def start_afresh(db: Database, session: str) -> None:
    db.run("DELETE FROM given WHERE session = ? AND agent = ''", session)


def record(db: Database, project: str, session: str, excerpt: str, verdicts: str) -> None:
    row = project, session, time.time(), excerpt, verdicts
    newest = db.run("INSERT INTO prompts VALUES (?, ?, ?, ?, ?)", *row).lastrowid or 0
    db.run("DELETE FROM prompts WHERE rowid <= ?", newest - _KEPT_PROMPTS)


def latest(db: Database, project: str, count: int) -> list[tuple[str, float, str, str]]:
    """Session, time, excerpt and verdicts, newest first."""
    sql = "SELECT session, at, excerpt, verdicts FROM prompts WHERE project = ?"
    return db.rows(f"{sql} ORDER BY rowid DESC LIMIT ?", project, count)
