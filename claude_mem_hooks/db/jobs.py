"""The queue of distilling jobs, and the model tokens that they spend."""

import json
import time
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import Literal, NamedTuple

from claude_mem_hooks import dates
from claude_mem_hooks.db import Database

# A job is `waiting` while nobody holds the key that its session used.
State = Literal["queued", "waiting", "failed"]


@dataclass
class Job:
    id: str
    project: str
    account: str
    state: State = "queued"
    attempts: int = 0
    not_before: float = 0
    plan: str = ""  # JSON: the changes to make, saved before the first is made
    stand_ins: str = ""  # JSON: the `local` cards written while the model could not be had
    error: str = ""


def _select(db: Database, condition: str, *parameters: object) -> list[Job]:
    sql = f"SELECT * FROM jobs WHERE {condition} ORDER BY rowid"
    return [Job(*row) for row in db.rows(sql, *parameters)]


def add(db: Database, job: Job) -> None:
    db.run("INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", *astuple(job))


def save(db: Database, job: Job) -> bool:
    """False when the job was cancelled meanwhile."""
    saved = db.run(
        "UPDATE jobs SET state = ?, attempts = ?, not_before = ?, plan = ?, stand_ins = ?,"
        " error = ? WHERE id = ?",
        *astuple(job)[3:],
        job.id,
    )
    return saved.rowcount > 0


def remove(db: Database, job: Job) -> None:
    db.run("DELETE FROM jobs WHERE id = ?", job.id)


def ready(db: Database, project: str, account: str) -> list[Job]:
    """Those that are half applied come first, then those with no cards at all."""
    condition = "project = ? AND account = ? AND state != 'failed' AND not_before <= ?"
    due = _select(db, condition, project, account, time.time())
    return sorted(due, key=lambda job: (not job.plan, bool(job.stand_ins)))


class Queue(NamedTuple):
    project: str
    account: str
    is_waiting: bool
    due_at: float


def queues(db: Database) -> list[Queue]:
    sql = "SELECT project, account, state = 'waiting', min(not_before) FROM jobs"
    return [Queue(*row) for row in db.rows(f"{sql} WHERE state != 'failed' GROUP BY 1, 2, 3")]


def of_project(db: Database, project: str) -> list[Job]:
    return _select(db, "project = ?", project)


def cancel_plans(db: Database, job_ids: Iterable[str]) -> None:
    db.run_many("UPDATE jobs SET plan = '' WHERE id = ?", zip(job_ids))


def start_over(db: Database, job_ids: Iterable[str]) -> None:
    db.run_many("UPDATE jobs SET plan = '', stand_ins = '' WHERE id = ?", zip(job_ids))


def forget_fallback_cards(db: Database, card_ids: list[str]) -> None:
    db.run(
        "UPDATE jobs SET stand_ins = (SELECT json_group_array(value) FROM json_each(stand_ins)"
        " WHERE value NOT IN (SELECT value FROM json_each(?))) WHERE stand_ins != ''",
        json.dumps(card_ids),
    )


def drop_empty(db: Database, project: str) -> None:
    db.run(
        "DELETE FROM jobs WHERE project = ? AND plan = '' AND NOT EXISTS"
        " (SELECT 1 FROM turns WHERE job = jobs.id AND turn IS NOT NULL)",
        project,
    )


def of_session(db: Database, project: str, session: str) -> list[Job]:
    condition = "id IN (SELECT job FROM turns WHERE project = ? AND session = ?)"
    return _select(db, condition, project, session)


def retry_now(db: Database, project: str) -> None:
    db.run("UPDATE jobs SET state = 'queued', not_before = 0 WHERE project = ?", project)


def hand_over(db: Database, project: str, account: str, session: str | None = None) -> None:
    """Let another key do a session's unfinished work, or a whole project's."""
    db.run(
        "UPDATE jobs SET account = ?1, state = 'queued', attempts = 0, not_before = 0"
        " WHERE project = ?2 AND (?3 IS NULL"
        " OR id IN (SELECT job FROM turns WHERE project = ?2 AND session = ?3))",
        *(account, project, session),
    )


def reserve_tokens(
    db: Database, project: str, limit: int, reading: int, writing: range
) -> tuple[int, int] | None:
    """A reservation and the output that it allows, or None when too little of the day is left."""
    with db.transaction():
        allowed = min(limit - sum(tokens_since(db, time.time())) - reading, writing.stop)
        if allowed < writing.start:
            return None
        row = dates.day(time.time()), project, reading, allowed
        return db.run("INSERT INTO spending VALUES (?, ?, ?, ?)", *row).lastrowid or 0, allowed


def note_payer(db: Database, *, on_a_plan: bool) -> None:
    db.put("on_a_plan", on_a_plan)


def was_on_a_plan(db: Database) -> bool:
    """The latest call."""
    return bool(db.get("on_a_plan"))


def settle_tokens(db: Database, reservation: int, read: int, written: int) -> None:
    db.run("UPDATE spending SET input = ?, output = ? WHERE rowid = ?", read, written, reservation)


def tokens_since(db: Database, moment: float) -> tuple[int, int]:
    """Input and output tokens from that day on, all projects together."""
    sql = "SELECT total(input), total(output) FROM spending WHERE day >= ?"
    read, written = db.rows(sql, dates.day(moment))[0]
    return int(read), int(written)
