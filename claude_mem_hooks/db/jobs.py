"""The queue of distilling jobs, and the model tokens that they spend.

A job's `state` says what a worker does with it next:

    queued ──> writing ──> done (the row is deleted)
                │   ^
                v   │
               retrying <──> waiting          any state ──> failed

    queued    It has no cards yet.
    writing   Its plan is saved, and is being applied.
    retrying  It has fallback cards. The model is asked again at `not_before`.
    waiting   It has fallback cards, and no process holds its session's account.
    failed    It was given up, until the user runs `cmh process --pending`.
"""

import json
import os
import time
from collections.abc import Iterable
from typing import Literal, NamedTuple

from claude_mem_hooks import dates
from claude_mem_hooks.db import Database

State = Literal["queued", "writing", "retrying", "waiting", "failed"]
# A job that is tried again goes on from what it has.
_RESUMED = (
    "CASE WHEN plan != '' THEN 'writing' WHEN fallback_cards IS NULL THEN 'queued'"
    " ELSE 'retrying' END"
)
_OF_SESSION = "id IN (SELECT job FROM turns WHERE project = ? AND session = ?)"


class Job(NamedTuple):
    id: str
    project: str
    account: str
    state: State
    attempts: int
    not_before: float
    error: str  # for the user: why the last try failed
    failure: str  # for us: the kind of that failure
    plan: str  # JSON: the changes to make, saved before the first is made
    fallback_cards: list[str] | None  # their ids; empty if `local` found nothing to write

    @property
    def has_cards(self) -> bool:
        return self.fallback_cards is not None


class Queue(NamedTuple):
    project: str
    account: str
    is_waiting: bool
    due_at: float


def _select(db: Database, condition: str, *parameters: object) -> list[Job]:
    sql = f"SELECT {', '.join(Job._fields)} FROM jobs WHERE {condition} ORDER BY rowid"
    rows = db.rows(sql, *parameters)
    return [Job._make([*row, cards and json.loads(cards)]) for *row, cards in rows]


def get(db: Database, job_id: str) -> Job | None:
    """None once it is done or cancelled."""
    return next(iter(_select(db, "id = ?", job_id)), None)


def of_project(db: Database, project: str) -> list[Job]:
    return _select(db, "project = ?", project)


def of_session(db: Database, project: str, session: str) -> list[Job]:
    return _select(db, _OF_SESSION, project, session)


def ready(db: Database, project: str, account: str) -> list[Job]:
    """Those that are half written come first, then those with no cards at all."""
    condition = "project = ? AND account = ? AND state != 'failed' AND not_before <= ?"
    due = _select(db, condition, project, account, time.time())
    return sorted(due, key=lambda job: (job.state != "writing", job.state != "queued"))


def queues(db: Database) -> list[Queue]:
    sql = "SELECT project, account, state = 'waiting', min(not_before) FROM jobs"
    return [Queue(*row) for row in db.rows(f"{sql} WHERE state != 'failed' GROUP BY 1, 2, 3")]


def add(
    db: Database, project: str, account: str, turns: list[int], fallback_cards: list[str] | None
) -> None:
    """A job for the logged turns at these positions."""
    job_id = os.urandom(12).hex()
    with db.transaction():
        sql = "INSERT INTO jobs (id, project, account, state) VALUES (?, ?, ?, 'queued')"
        db.run(sql, job_id, project, account)
        db.run_many("UPDATE turns SET job = ? WHERE position = ?", ((job_id, n) for n in turns))
        if fallback_cards is not None:
            keep_fallback_cards(db, job_id, fallback_cards)


def begin_writing(db: Database, job_id: str, plan: str) -> None:
    db.run("UPDATE jobs SET state = 'writing', plan = ? WHERE id = ?", plan, job_id)


def keep_fallback_cards(db: Database, job_id: str, card_ids: list[str]) -> None:
    sql = "UPDATE jobs SET state = 'retrying', plan = '', fallback_cards = ? WHERE id = ?"
    db.run(sql, json.dumps(card_ids), job_id)


def wait_for_account(db: Database, job_id: str, error: str) -> None:
    sql = "UPDATE jobs SET state = 'waiting', error = ?, failure = ''"
    db.run(f"{sql} WHERE id = ? AND state = 'retrying'", error, job_id)


def record_failure(db: Database, job_id: str, error: str, failure: str, attempts: int) -> None:
    sql = "UPDATE jobs SET error = ?, failure = ?, attempts = ? WHERE id = ?"
    db.run(sql, error, failure, attempts, job_id)


def postpone(db: Database, job_id: str, seconds: float) -> None:
    sql = f"UPDATE jobs SET state = {_RESUMED}, not_before = ? WHERE id = ?"
    db.run(sql, time.time() + seconds, job_id)


def give_up(db: Database, job_id: str) -> None:
    db.run("UPDATE jobs SET state = 'failed' WHERE id = ?", job_id)


def remove(db: Database, job_id: str) -> None:
    db.run("DELETE FROM jobs WHERE id = ?", job_id)


def retry_now(db: Database, project: str) -> None:
    db.run(f"UPDATE jobs SET state = {_RESUMED}, not_before = 0 WHERE project = ?", project)


def hand_over(db: Database, account: str, unfinished: Iterable[Job]) -> None:
    """Give jobs to another account, with a full set of tries."""
    changes = f"account = ?, state = {_RESUMED}, attempts = 0, not_before = 0"
    db.run_many(f"UPDATE jobs SET {changes} WHERE id = ?", ((account, j.id) for j in unfinished))


def cancel_plans(db: Database, job_ids: list[str]) -> None:
    """For jobs whose turns were erased, which their plans may quote."""
    db.run_many("UPDATE jobs SET plan = '' WHERE id = ?", zip(job_ids))
    sql = f"UPDATE jobs SET state = {_RESUMED} WHERE id = ? AND state != 'failed'"
    db.run_many(sql, zip(job_ids))


def start_over(db: Database, job_ids: list[str]) -> None:
    db.run_many("UPDATE jobs SET fallback_cards = NULL WHERE id = ?", zip(job_ids))
    cancel_plans(db, job_ids)


def forget_fallback_cards(db: Database, card_ids: list[str]) -> None:
    """A card's id holds some of its words, so it goes when the card is forgotten."""
    others = (
        "SELECT json_group_array(value) FROM json_each(fallback_cards)"
        " WHERE value NOT IN (SELECT value FROM json_each(?))"
    )
    sql = f"UPDATE jobs SET fallback_cards = ({others}) WHERE fallback_cards IS NOT NULL"
    db.run(sql, json.dumps(card_ids))


def drop_empty(db: Database, project: str) -> None:
    """Delete the jobs that have neither a turn left to distil nor a plan to finish."""
    turns = "SELECT 1 FROM turns WHERE job = jobs.id AND turn IS NOT NULL"
    db.run(f"DELETE FROM jobs WHERE project = ? AND plan = '' AND NOT EXISTS ({turns})", project)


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


def settle_tokens(db: Database, reservation: int, read: int, written: int) -> None:
    db.run("UPDATE spending SET input = ?, output = ? WHERE rowid = ?", read, written, reservation)


def tokens_since(db: Database, moment: float) -> tuple[int, int]:
    """Input and output tokens from that day on, all projects together."""
    sql = "SELECT total(input), total(output) FROM spending WHERE day >= ?"
    read, written = db.rows(sql, dates.day(moment))[0]
    return int(read), int(written)


def was_on_a_plan(db: Database) -> bool:
    """Whether a plan paid for the latest model call."""
    return bool(db.get("on_a_plan"))
