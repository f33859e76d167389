"""Model tokens by day. They are reserved before a call, so the limit holds across processes."""

import time

from claude_mem_hooks import dates
from claude_mem_hooks.db.database import Database


def reserve(
    db: Database, project: str, limit: int, reading: int, writing: range
) -> tuple[int, int] | None:
    """A reservation and the output that it allows, or None when too little of the day is left."""
    with db.transaction():
        allowed = min(limit - sum(since(db, time.time())) - reading, writing.stop)
        if allowed < writing.start:
            return None
        row = dates.day(time.time()), project, reading, allowed
        return db.run("INSERT INTO spending VALUES (?, ?, ?, ?)", *row).lastrowid or 0, allowed


def note_payer(db: Database, *, on_a_plan: bool) -> None:
    db.put("on a plan", on_a_plan)


def was_on_a_plan(db: Database) -> bool:
    """The latest call."""
    return bool(db.get("on a plan"))


def settle(db: Database, reservation: int, read: int, written: int) -> None:
    db.run("UPDATE spending SET input = ?, output = ? WHERE rowid = ?", read, written, reservation)


def since(db: Database, moment: float) -> tuple[int, int]:
    """Input and output tokens from that day on, all projects together."""
    sql = "SELECT total(input), total(output) FROM spending WHERE day >= ?"
    read, written = db.rows(sql, dates.day(moment))[0]
    return int(read), int(written)
