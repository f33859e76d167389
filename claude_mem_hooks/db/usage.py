"""How one user has used the cards: counts, mutes, and what each session and prompt was given.

It is kept here so that using a card never changes its file.
"""

import json
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Literal

import msgspec

from claude_mem_hooks.dates import DAY
from claude_mem_hooks.db import Database
from claude_mem_hooks.views import Verdict

PERSONAL_PREFIX = "personal:"
# A draft that the user has not heard of, or keeps private; a card that they asked to forget.
Review = Literal["", "new", "kept", "retracted"]


@dataclass(frozen=True)
class Usage:
    recalls: int = 0
    used: float = 0  # when it was last recalled or repeated
    repeats: int = 0
    muted: bool = False
    written: str = ""  # the digest of the file as this user's copy of the product wrote it
    told: str = ""  # the digest of the card's text as this user stated it
    review: Review = ""


UNUSED = Usage()


class UsageTable:
    def __init__(self, db: Database, project: str) -> None:
        self._db, self._project = db, project

    def _key(self, card: str) -> tuple[str, str]:
        return "" if card.startswith(PERSONAL_PREFIX) else self._project, card

    def of(self, card: str) -> Usage:
        rows = self._db.rows(f"SELECT {_FIELDS} FROM usage WHERE {_KEY}", *self._key(card))
        return Usage(*rows[0]) if rows else UNUSED

    def every(self) -> dict[str, Usage]:
        return self._where("1")

    def of_each(self, cards: Sequence[str]) -> list[Usage]:
        marked = self._where("card IN (SELECT value FROM json_each(?))", json.dumps(cards))
        return [marked.get(card, UNUSED) for card in cards]

    def _where(self, condition: str, *parameters: object) -> dict[str, Usage]:
        sql = f"SELECT card, {_FIELDS} FROM usage WHERE project IN (?, '') AND {condition}"
        rows = self._db.rows(sql, self._project, *parameters)
        return {card: Usage(*values) for card, *values in rows}

    def muted(self) -> list[str]:
        sql = "SELECT card FROM usage INDEXED BY marks_muted WHERE muted AND project IN (?, '')"
        return self._db.column(sql, self._project)

    def in_review(self, review: Review) -> list[str]:
        sql = "SELECT card FROM usage WHERE project IN (?, '') AND review = ? AND review != ''"
        return self._db.column(sql, self._project, review)

    def recalled(self, cards: Iterable[str]) -> None:
        for card in cards:
            self._update(card, "recalls = recalls + 1, used = ?", time.time())

    def repeated(self, card: str) -> None:
        self._update(card, "repeats = repeats + 1, used = ?", time.time())

    def update(self, card: str, **values: object) -> None:
        self._update(card, ", ".join(f"{name} = ?" for name in values), *values.values())

    def erase(self, card: str) -> None:
        self._db.run(f"DELETE FROM usage WHERE {_KEY}", *self._key(card))

    def _update(self, card: str, assignments: str, *values: object) -> None:
        with self._db.transaction():
            key = self._key(card)
            self._db.run("INSERT OR IGNORE INTO usage (project, card) VALUES (?, ?)", *key)
            self._db.run(f"UPDATE usage SET {assignments} WHERE {_KEY}", *values, *key)


_FIELDS = "recalls, used, repeats, muted, written, told, review"
_KEY = "project = ? AND card = ?"


_KEPT_PROMPTS = 1000
_KEPT_INJECTED_DAYS = 90
HIDDEN_PROMPT = "[redacted:private]"

Injected = Mapping[str, str]  # the digest of each card's text, by id; empty if it was only named
NONE_INJECTED: Injected = MappingProxyType({})


def injected(db: Database, session: str, agent: str = "") -> Injected:
    sql = "SELECT card, digest FROM injected WHERE session = ? AND agent = ?"
    return dict(db.rows(sql, session, agent))


def record_injected(db: Database, session: str, agent: str, cards: Injected) -> None:
    rows = [(session, agent, card, time.time(), digest) for card, digest in cards.items()]
    db.run_many("INSERT OR REPLACE INTO injected VALUES (?, ?, ?, ?, ?)", rows)


def clear_injected(db: Database, session: str) -> None:
    db.run("DELETE FROM injected WHERE session = ? AND agent = ''", session)


def record_prompt(
    db: Database, project: str, session: str, excerpt: str, verdicts: list[Verdict]
) -> None:
    row = project, session, time.time(), excerpt, msgspec.json.encode(verdicts).decode()
    newest = db.run("INSERT INTO prompts VALUES (?, ?, ?, ?, ?)", *row).lastrowid or 0
    db.run("DELETE FROM prompts WHERE rowid <= ?", newest - _KEPT_PROMPTS)


def hide_prompts(db: Database, session: str) -> None:
    db.run("UPDATE prompts SET excerpt = ? WHERE session = ?", HIDDEN_PROMPT, session)
    db.flush()


def are_prompts_hidden(db: Database, session: str) -> bool:
    """Once one prompt of a session has gone without its words, the later ones do too."""
    return bool(
        db.value("SELECT 1 FROM prompts WHERE session = ? AND excerpt = ?", session, HIDDEN_PROMPT)
    )


def add_verdict(db: Database, project: str, session: str, verdict: Verdict) -> None:
    """To the session's last prompt, in whose turn a tool call brought the card."""
    db.run(
        "UPDATE prompts SET verdicts = json_insert(verdicts,"
        " '$[' || json_array_length(verdicts) || ']', json(?))"
        " WHERE rowid = (SELECT max(rowid) FROM prompts WHERE project = ? AND session = ?)",
        *(msgspec.json.encode(verdict).decode(), project, session),
    )


def latest_prompts(db: Database, project: str, count: int) -> list[tuple[str, float, str, str]]:
    """Session, time, excerpt and verdicts, newest first."""
    sql = "SELECT session, at, excerpt, verdicts FROM prompts WHERE project = ?"
    return db.rows(f"{sql} ORDER BY rowid DESC LIMIT ?", project, count)


def expire(db: Database, prompts_before: float) -> None:
    db.run("DELETE FROM prompts WHERE at < ?", prompts_before)
    db.run("DELETE FROM injected WHERE at < ?", time.time() - _KEPT_INJECTED_DAYS * DAY)
