"""Erasing what the database holds of cards and sessions.

The functions that the viewer can undo return the statements that would put the rows back.
"""

import json
from collections.abc import Iterable, Sequence

import msgspec

from claude_mem_hooks.db import Database, jobs
from claude_mem_hooks.db.log import Logged
from claude_mem_hooks.db.tombstones import Tombstones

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
    db.run(f"DELETE FROM given WHERE card IN {_LISTED}", json.dumps(ids))
    db.run("DELETE FROM surveys WHERE project = ?", project)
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
    db.run("DELETE FROM given WHERE card IN (SELECT card FROM marks WHERE project = ?)", project)
    for table in "tombstones", "marks", "notices":
        db.run(f"DELETE FROM {table} WHERE project = ?", project)
