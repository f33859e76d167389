"""The redacted session log. It is also the cursor: a turn with a job is never distilled again."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from claude_mem_hooks.db import Database, jobs
from claude_mem_hooks.transcripts import Turn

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
