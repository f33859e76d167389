"""Forgetting in the database: tombstones, and erasing what it holds of cards and sessions.

The functions that the viewer can undo return the statement that would put the rows back.
"""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import msgspec

from claude_mem_hooks import dates
from claude_mem_hooks.db import Database, jobs
from claude_mem_hooks.db.sessions import Logged
from claude_mem_hooks.text import split_sentences
from claude_mem_hooks.text.similarity import Statement
from claude_mem_hooks.text.tokens import concept
from claude_mem_hooks.transcripts import Turn

# The words in common that make a match: as shares of the shorter text's, and of the tombstone's.
Shares = tuple[float, float]
_FOR_A_CARD, _FOR_A_SENTENCE = (0.6, 0.5), (0.7, 0.6)
_SHARE_IN_ITS_SESSION = 0.6
_ONE_EXCHANGE_SECONDS = 60
_NO_NUMBER = "-"  # among the hashes of a text that had no number


@dataclass(frozen=True)
class Tombstone:
    project: str  # empty for a personal card
    hashes: frozenset[str]
    at: float  # when it was forgotten
    session: str = ""  # that the card came from
    is_subject: bool = False  # of "forget what I told you about…", which covers only the past
    said_at: float = 0  # the time of the card's own turn; not stored


@dataclass
class Tombstones:
    salt: bytes
    items: list[Tombstone] = field(default_factory=list)

    @classmethod
    def load(cls, db: Database, project: str) -> "Tombstones":
        rows = db.rows("SELECT * FROM tombstones WHERE project IN (?, '')", project)
        items = [Tombstone(owner, frozenset(text.split()), *rest) for owner, text, *rest in rows]
        return cls(db.get("salt"), items)

    def hashes(self, text: str) -> frozenset[str]:
        said = Statement(text)
        hashes = frozenset(_hash(concept(word), self.salt) for word in said.topic)
        return hashes if said.numbers else hashes | {_NO_NUMBER}

    def since(self, moment: float) -> "Tombstones":
        return Tombstones(self.salt, [t for t in self.items if int(t.at) > moment])

    def matching(self, text: str, session: str, shares: Shares = _FOR_A_CARD) -> list[Tombstone]:
        if not self.items:
            return []
        said = Statement(text)
        # Format 2 hashed the words themselves, and not their concepts.
        words = [{_hash(w, self.salt), _hash(concept(w), self.salt)} for w in said.topic]
        numbers = {_hash(number, self.salt) for number in said.numbers}
        return [t for t in self.items if _matches(words, numbers, t, session, shares)]

    def removed_from(self, text: str, session: str) -> str:
        """The text without the sentences that say what was forgotten."""
        pieces = split_sentences(text) if self.items else [text]
        return "".join(s for s in pieces if not self.matching(s, session, _FOR_A_SENTENCE))

    def removed_from_turn(self, turn: Turn, session: str) -> Turn:
        if turn.kind == "edit" or not self.items:  # an edit's text is only a path
            return turn
        # The looser match for a card's own session applies only near the card's own turn.
        moment = dates.time_of(turn.at)
        items = [
            t if abs(t.said_at - moment) <= _ONE_EXCHANGE_SECONDS else replace(t, session="")
            for t in self.items
        ]
        clean = Tombstones(self.salt, items).removed_from
        text, error = clean(turn.text, session), clean(turn.error, session)
        return msgspec.structs.replace(turn, text=text, error=error)


def _matches(
    words: list[set[str]], numbers: set[str], tombstone: Tombstone, session: str, shares: Shares
) -> bool:
    forgotten = tombstone.hashes - {_NO_NUMBER}
    shared = sum(not word.isdisjoint(forgotten) for word in words)
    if not shared or shared < min(2, len(forgotten)):
        return False
    if tombstone.is_subject:
        return shared > len(forgotten) * 2 / 3
    if numbers and numbers.isdisjoint(forgotten) and _NO_NUMBER not in tombstone.hashes:
        return False  # another number corrects a forgotten card, and does not bring it back
    shorter = min(len(words), len(forgotten))
    if session and session == tombstone.session:
        # The rest of that session is on the same subject, and shares a few words with any card.
        return shared >= max(_SHARE_IN_ITS_SESSION * shorter, min(len(forgotten) / 2, 4))
    of_shorter, of_forgotten = shares[0] * shorter, shares[1] * len(forgotten)
    return shared >= max(of_shorter, min(of_forgotten, 6), min(len(words) / 3, 3))


@lru_cache(maxsize=20_000)
def _hash(word: str, salt: bytes) -> str:
    return hashlib.blake2b(word.encode(), key=salt, digest_size=4).hexdigest()


# The functions that the viewer can undo return the statements that would put the rows back.
Reversal = tuple[str, list[tuple[object, ...]]]  # a statement, and its parameters for each row
_LISTED = "(SELECT value FROM json_each(?1))"
_TURN_TIME = "coalesce(strftime('%s', json_extract(turn, '$.at')) + 0, logged)"
_TURNS = f"project = ?1 AND turn IS NOT NULL AND ?2 IN ('', session) AND {_TURN_TIME} < ?3"


def restore(db: Database, reversals: Sequence[Reversal]) -> None:
    for sql, rows in reversed(reversals):
        db.run_many(sql, rows)


def save_tombstones(db: Database, tombstones: Tombstones) -> Reversal:
    rows: list[tuple[object, ...]] = [
        (t.project, " ".join(t.hashes), t.at, t.session, t.is_subject) for t in tombstones.items
    ]
    db.run_many("INSERT INTO tombstones VALUES (?, ?, ?, ?, ?)", rows)
    columns = "project, hashes, at, session, is_subject"
    return f"DELETE FROM tombstones WHERE ({columns}) = (?, ?, ?, ?, ?)", rows


def replace_turns(db: Database, turns: Sequence[Logged]) -> Reversal:
    """Store what is left of these turns, and drop the plans that jobs made of them."""
    changes = []
    for logged in turns:
        old, job = db.rows("SELECT turn, job FROM turns WHERE position = ?", logged.position)[0]
        new = msgspec.json.encode(logged.turn).decode() if logged.turn.text.strip() else None
        changes.append((new, logged.position, old))
        jobs.cancel_plans(db, [job])
    sql = "UPDATE turns SET turn = ? WHERE position = ? AND turn IS ?"
    db.run_many(sql, changes)
    return sql, [(old, position, new) for new, position, old in changes]


def erase_quotes(db: Database, project: str, tombstones: Tombstones) -> Reversal:
    """Delete the recorded prompts that say what was forgotten."""
    rows = db.rows("SELECT rowid, session, excerpt FROM prompts WHERE project = ?", project)
    quoting = [row for row, session, text in rows if tombstones.removed_from(text, session) != text]
    return _delete_prompts(db, f"rowid IN {_LISTED}", quoting)


def erase_ids(db: Database, project: str, ids: list[str]) -> Reversal:
    """Remove every mention of these cards, because an id holds words of its card."""
    db.run(f"DELETE FROM injected WHERE card IN {_LISTED}", json.dumps(ids))
    db.run("DELETE FROM scans WHERE project = ?", project)
    jobs.forget_fallback_cards(db, ids)
    verdict = f"SELECT 1 FROM json_each(verdicts) WHERE json_extract(value, '$.card') IN {_LISTED}"
    return _delete_prompts(db, f"EXISTS ({verdict})", ids)


def _delete_prompts(db: Database, condition: str, listed: Sequence[object]) -> Reversal:
    columns = "rowid, project, session, at, excerpt, verdicts"
    rows = db.rows(f"SELECT {columns} FROM prompts WHERE {condition}", json.dumps(listed))
    db.run_many("DELETE FROM prompts WHERE rowid = ?", [row[:1] for row in rows])
    return f"INSERT OR IGNORE INTO prompts ({columns}) VALUES (?, ?, ?, ?, ?, ?)", rows


def logged_sessions(db: Database, ids: Iterable[str]) -> list[str]:
    """Those of these sessions that have text in any project's log."""
    sql = f"SELECT DISTINCT session FROM turns WHERE turn IS NOT NULL AND session IN {_LISTED}"
    return sorted(db.column(sql, json.dumps(list(ids))))


def count_turns(db: Database, project: str, session: str, before: float) -> int:
    return int(db.value(f"SELECT count(*) FROM turns WHERE {_TURNS}", project, session, before))


def erase_log(db: Database, project: str, session: str, before: float) -> None:
    """Erase what a session said before a moment. An empty `session` means every session."""
    values = project, session, before
    jobs.start_over(db, db.column(f"SELECT DISTINCT job FROM turns WHERE {_TURNS}", *values))
    # The turns' ids stay, so that they are not read from the transcript again.
    db.run(f"UPDATE turns SET turn = NULL, job = coalesce(job, 'skipped') WHERE {_TURNS}", *values)
    jobs.drop_empty(db, project)
    db.run("DELETE FROM prompts WHERE project = ?1 AND ?2 IN ('', session) AND at < ?3", *values)
    sessions = "project = ?1 AND ?2 IN ('', id) AND seen < ?3"
    forgotten = "result = 'forgotten', outcome = 'forgotten'"
    db.run(f"UPDATE sessions SET {forgotten} WHERE {sessions}", *values)


def erase_usage(db: Database, project: str) -> None:
    """Also of cards that were deleted by hand. The empty `project` means the personal cards."""
    db.run("DELETE FROM injected WHERE card IN (SELECT card FROM usage WHERE project = ?)", project)
    for table in "tombstones", "usage", "notices":
        db.run(f"DELETE FROM {table} WHERE project = ?", project)
