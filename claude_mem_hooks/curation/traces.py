"""What the state database holds of cards and sessions, and its erasure."""

import contextlib
import json
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from claude_mem_hooks import dates
from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.db import sessions
from claude_mem_hooks.distill.kin import statement_of
from claude_mem_hooks.distill.tombstones import Tombstones
from claude_mem_hooks.text.similarity import Statement
from claude_mem_hooks.transcripts.log import Log
from claude_mem_hooks.transcripts.reader import read_transcript
from claude_mem_hooks.workspace import Workspace

_TURN_TIME = "coalesce(strftime('%s', json_extract(turn, '$.at')) + 0, logged)"
_LISTED = "(SELECT value FROM json_each(?))"


def logged(workspace: Workspace, session_ids: Iterable[str]) -> list[str]:
    """Those of these sessions that have text in any project's log."""
    sql = f"SELECT DISTINCT session FROM turns WHERE turn IS NOT NULL AND session IN {_LISTED}"
    return sorted(workspace.db.column(sql, json.dumps(list(session_ids))))


def erase_cards(workspace: Workspace, cards: Sequence[StoredCard], *, for_good: bool) -> None:
    """An id holds words of its card. `for_good` keeps later sessions from bringing them back."""
    db, tombstones, ids = workspace.db, Tombstones(workspace), [stored.id for stored in cards]
    for stored in cards:
        workspace.usage.erase(stored.id)
        if for_good:
            tombstones.add(stored)
    db.run(f"DELETE FROM given WHERE card IN {_LISTED}", json.dumps(ids))
    verdicts = f"SELECT 1 FROM json_each(verdicts) WHERE json_extract(value, '$.card') IN {_LISTED}"
    db.run(f"DELETE FROM prompts WHERE EXISTS ({verdicts})", json.dumps(ids))
    db.run("DELETE FROM surveys WHERE project = ?", workspace.project.id)
    handed_off = sessions.where(db, "handoff != ''")
    sources = {stored.card.source for stored in cards}
    said = [statement_of(stored.card) for stored in cards] if handed_off and for_good else []
    for session in handed_off:  # another session may have said it again
        lines = session.handoff.split("\n") if session.project == workspace.project.id else []
        if session.id in sources or any(Statement.of(line).retells(said) for line in lines):
            sessions.update(db, session.project, session.id, handoff="")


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
        self._session, self._before = session, before
        self._log = Log(self._db, self._project)
        self._condition = "session = ?" if session else f"{_TURN_TIME} < ?"
        self._turns = f"turns WHERE project = ? AND turn IS NOT NULL AND {self._condition}"
        self._values = self._project, session or before

    def count(self) -> int:
        return int(self._db.value(f"SELECT count(*) FROM {self._turns}", *self._values))

    def erase(self) -> None:
        db, values = self._db, self._values
        self._pass_over_unread_turns()
        touched = f"SELECT job FROM {self._turns}"
        db.run(f"UPDATE jobs SET plan = '', stand_ins = '' WHERE id IN ({touched})", *values)
        self._log.erase(self._condition, values[1])
        self._log.drop_empty_jobs()
        by_prompt, by_session = (
            ("session = ?", "id = ?") if self._session else ("at < ?", "seen < ?")
        )
        db.run(f"DELETE FROM prompts WHERE project = ? AND {by_prompt}", *values)
        forgotten = "handoff = '', branch = '', outcome = 'forgotten'"
        db.run(f"UPDATE sessions SET {forgotten} WHERE project = ? AND {by_session}", *values)

    def _pass_over_unread_turns(self) -> None:
        """Or a session that is still open would log them when it ends."""
        limit = dates.iso(min(self._before, time.time() + dates.DAY))
        for session in sessions.unfinished(self._db, self._project):
            if self._session in ("", session.id):
                with contextlib.suppress(OSError):
                    turns = read_transcript(Path(session.transcript)).turns
                    self._log.skip(session.id, [turn for turn in turns if turn.at < limit])
