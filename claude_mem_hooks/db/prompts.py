"""What each session has been given, and the recent prompts that `cmh why` explains."""

import time
from collections.abc import Mapping
from types import MappingProxyType

from claude_mem_hooks import files
from claude_mem_hooks.db.database import Database
from claude_mem_hooks.views import Recollection

_KEPT_PROMPTS = 1000
HIDDEN = "[redacted:private]"

Given = Mapping[str, str]  # the digest of each card's text, by id; empty if it was only named
NOTHING: Given = MappingProxyType({})


def given(db: Database, session: str, agent: str = "") -> Given:
    sql = "SELECT card, digest FROM given WHERE session = ? AND agent = ?"
    return dict(db.rows(sql, session, agent))


def given_by(recollection: Recollection) -> Given:
    named = {card.id: "" for card in recollection.named}
    return named | {card.id: files.digest(card.text) for card in recollection.cards}


def give(db: Database, session: str, agent: str, cards: Given) -> None:
    rows = [(session, agent, card, time.time(), digest) for card, digest in cards.items()]
    db.run_many("INSERT OR REPLACE INTO given VALUES (?, ?, ?, ?, ?)", rows)


def start_afresh(db: Database, session: str) -> None:
    db.run("DELETE FROM given WHERE session = ? AND agent = ''", session)


def record(db: Database, project: str, session: str, excerpt: str, verdicts: str) -> None:
    row = project, session, time.time(), excerpt, verdicts
    newest = db.run("INSERT INTO prompts VALUES (?, ?, ?, ?, ?)", *row).lastrowid or 0
    db.run("DELETE FROM prompts WHERE rowid <= ?", newest - _KEPT_PROMPTS)


def hide_session(db: Database, session: str) -> None:
    db.run("UPDATE prompts SET excerpt = ? WHERE session = ?", HIDDEN, session)
    db.flush()


def is_hidden(db: Database, session: str) -> bool:
    """Once one prompt of a session has gone without its words, the later ones do too."""
    return bool(
        db.value("SELECT 1 FROM prompts WHERE session = ? AND excerpt = ?", session, HIDDEN)
    )


def add_verdict(db: Database, project: str, session: str, verdict: str) -> None:
    """To the session's last prompt, in whose turn a tool call brought the card."""
    db.run(
        "UPDATE prompts SET verdicts = json_insert(verdicts,"
        " '$[' || json_array_length(verdicts) || ']', json(?))"
        " WHERE rowid = (SELECT max(rowid) FROM prompts WHERE project = ? AND session = ?)",
        *(verdict, project, session),
    )


def latest(db: Database, project: str, count: int) -> list[tuple[str, float, str, str]]:
    """Session, time, excerpt and verdicts, newest first."""
    sql = "SELECT session, at, excerpt, verdicts FROM prompts WHERE project = ?"
    return db.rows(f"{sql} ORDER BY rowid DESC LIMIT ?", project, count)
