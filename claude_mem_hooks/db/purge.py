"""Erasing what the database holds of cards and sessions."""

import contextlib
import json
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from claude_mem_hooks import dates
from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.db import jobs, projects, sessions
from claude_mem_hooks.db.log import Log, Logged
from claude_mem_hooks.db.tombstones import Tombstones
from claude_mem_hooks.transcripts import Turn
from claude_mem_hooks.transcripts.turns import locate, read_transcript
from claude_mem_hooks.workspace import Workspace

_TURN_TIME = "coalesce(strftime('%s', json_extract(turn, '$.at')) + 0, logged)"
_LISTED = "(SELECT value FROM json_each(?))"


def logged(workspace: Workspace, session_ids: Iterable[str]) -> list[str]:
    """Those of these sessions that have text in any project's log."""
    sql = f"SELECT DISTINCT session FROM turns WHERE turn IS NOT NULL AND session IN {_LISTED}"
    return sorted(workspace.db.column(sql, json.dumps(list(session_ids))))


def without_forgotten(workspace: Workspace, tombstones: Tombstones) -> Iterator[Logged]:
    """The logged turns that say what was forgotten, each without those sentences."""
    if not tombstones.items:
        return
    is_personal = any(not tombstone.project for tombstone in tombstones.items)
    every = [project.id for project in projects.every(workspace.db)]
    for project in every if is_personal else [workspace.project.id]:
        for logged in Log(workspace.db, project).every():
            later = tombstones.since(dates.time_of(logged.turn.at) - 1)
            if (turn := scrubbed(logged.turn, logged.session, later)) != logged.turn:
                yield Logged(logged.position, logged.session, turn)


def scrubbed(turn: Turn, session: str, tombstones: Tombstones) -> Turn:
    if turn.kind == "edit" or not tombstones.items:  # a path says nothing by itself
        return turn
    tombstones = tombstones.for_turn(dates.time_of(turn.at))
    text, error = (tombstones.removed_from(text, session) for text in (turn.text, turn.error))
    return replace(turn, text=text, error=error)


def erase_passages(workspace: Workspace, turns: Sequence[Logged], tombstones: Tombstones) -> None:
    """From the log, from the plans that were made of it, and from what else quotes it."""
    db, project = workspace.db, workspace.project.id
    for logged in turns:
        kept = msgspec.json.encode(logged.turn).decode() if logged.turn.text.strip() else None
        job = "SELECT job FROM turns WHERE position = ?"
        jobs.cancel_plans(db, db.column(job, logged.position))
        db.run("UPDATE turns SET turn = ? WHERE position = ?", kept, logged.position)
    quoted = "SELECT rowid, session, excerpt FROM prompts WHERE project = ?"
    for row, session, excerpt in db.rows(quoted, project):
        if tombstones.removed_from(excerpt, session) != excerpt:
            db.run("DELETE FROM prompts WHERE rowid = ?", row)


def erase_cards(workspace: Workspace, cards: Sequence[StoredCard]) -> None:
    """An id holds words of its card."""
    db, ids = workspace.db, json.dumps([stored.id for stored in cards])
    for stored in cards:
        workspace.usage.erase(stored.id)
    db.run(f"DELETE FROM given WHERE card IN {_LISTED}", ids)
    verdicts = f"SELECT 1 FROM json_each(verdicts) WHERE json_extract(value, '$.card') IN {_LISTED}"
    db.run(f"DELETE FROM prompts WHERE EXISTS ({verdicts})", ids)
    db.run("DELETE FROM surveys WHERE project = ?", workspace.project.id)
    jobs.forget_fallback_cards(db, [stored.id for stored in cards])


def erase_the_rest(workspace: Workspace, project: str) -> None:
    """Also of cards that were deleted by hand. The empty `project` holds the personal cards'."""
    db = workspace.db
    db.run("DELETE FROM given WHERE card IN (SELECT card FROM marks WHERE project = ?)", project)
    for table in "tombstones", "marks", "notices":
        db.run(f"DELETE FROM {table} WHERE project = ?", project)


class Logs:
    """A project's logged turns: one session's, or else all that were said before a moment."""

    def __init__(self, workspace: Workspace, session: str, before: float) -> None:
        self._db, self._project = workspace.db, workspace.project.id
        self.session, self._before = session, before
        self._log = Log(self._db, self._project)
        self._condition = "session = ?" if session else f"{_TURN_TIME} < ?"
        self._turns = f"turns WHERE project = ? AND turn IS NOT NULL AND {self._condition}"
        self._values = self._project, session or before

    def count(self) -> int:
        return int(self._db.value(f"SELECT count(*) FROM {self._turns}", *self._values))

    def erase(self) -> None:
        db, values = self._db, self._values
        self._pass_over_unread_turns()
        touched = f"SELECT DISTINCT job FROM {self._turns}"
        jobs.start_over(db, db.column(touched, *values))
        erased = "turn = NULL, job = coalesce(job, 'skipped')"
        db.run(
            f"UPDATE turns SET {erased} WHERE rowid IN (SELECT rowid FROM {self._turns})", *values
        )
        jobs.drop_empty(db, self._project)
        by_prompt, by_session = (
            ("session = ?", "id = ?") if self.session else ("at < ?", "seen < ?")
        )
        db.run(f"DELETE FROM prompts WHERE project = ? AND {by_prompt}", *values)
        forgotten = "outcome = 'forgotten'"
        db.run(f"UPDATE sessions SET {forgotten} WHERE project = ? AND {by_session}", *values)

    def _pass_over_unread_turns(self) -> None:
        """Or a session that is still open would log them when it ends."""
        limit = dates.iso(min(self._before, time.time() + dates.DAY))
        for session in sessions.unfinished(self._db, self._project):
            if self.session in ("", session.id):
                with contextlib.suppress(OSError):
                    turns = read_transcript(locate(session.transcript) or Path()).turns
                    self._log.skip(session.id, [turn for turn in turns if turn.at < limit])
