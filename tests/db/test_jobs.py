"""Jobs that earlier formats queued get a state of their own, and still run."""

import contextlib
import json
import sqlite3
from pathlib import Path

import pytest

from claude_mem_hooks import Memory
from claude_mem_hooks.db import MIGRATIONS, jobs, sessions
from claude_mem_hooks.db.projects import TOKEN_FILE

WRITE = {"shelf": "private", "name": "facts/planned.md", "text": "The planned port is 6543.\n"}
PLAN = json.dumps({"writes": [WRITE]})
FALLBACK_PLAN = json.dumps({"writes": [WRITE], "stands_in": True})


def open_format(number, sandbox, repo, change, *values):
    """The stored job has one session, which says that a database is on port 6543."""
    dump = (Path(__file__).parents[1] / "data/state-format-1.sql").read_text(encoding="utf-8")
    sandbox.state.mkdir(parents=True)
    with contextlib.closing(sqlite3.connect(sandbox.state / "state.db")) as db:
        db.executescript(dump.replace("{root}", str(sandbox.root)))
        db.executescript(f"{';'.join(MIGRATIONS[1:number])}; PRAGMA user_version = {number}")
        db.execute(change, values)
        db.commit()
        (token,) = db.execute("SELECT token FROM projects").fetchone()
    (repo.path / ".git" / TOKEN_FILE).write_text(token)
    (repo.path / ".memory").mkdir(exist_ok=True)
    return Memory(repo.path).workspace


@pytest.mark.parametrize(
    ("number", "state", "plan", "stand_ins", "expected"),
    [
        (1, "queued", "", "", ("queued", None)),
        (2, "queued", PLAN, "", ("writing", None)),
        (2, "waiting", "", '["facts/gone"]', ("waiting", ["facts/gone"])),
        (3, "queued", "", "", ("queued", None)),
        (3, "queued", "", "[]", ("retrying", [])),
        (3, "waiting", FALLBACK_PLAN, "", ("writing", None)),
        (3, "failed", "", '["facts/gone"]', ("failed", ["facts/gone"])),
        (3, "failed", PLAN, "", ("failed", None)),
    ],
)
def test_an_old_job_runs_to_its_end(sandbox, repo, number, state, plan, stand_ins, expected):
    change = "UPDATE jobs SET state = ?, plan = ?, stand_ins = ?"
    workspace = open_format(number, sandbox, repo, change, state, plan, stand_ins)
    [job] = jobs.of_project(workspace.db, workspace.project.id)
    assert (job.state, job.fallback_cards) == expected

    assert "Nothing is left" in repo.cmh("process", "--pending", "--this-key")
    cards = "".join(repo.cards().values())
    assert ("planned port" in cards, "staging database" in cards) == (bool(plan), plan != PLAN)


def test_an_old_error_gets_its_kind(sandbox, repo):
    workspace = open_format(3, sandbox, repo, "UPDATE jobs SET error = 'no usable account: none'")
    assert jobs.of_project(workspace.db, workspace.project.id)[0].failure == "no account"


@pytest.mark.parametrize(
    ("old", "is_passed_over", "later"),
    [("wrote 2 cards", False, "wrote 2 cards"), ("no card: small talk", True, "no card: again")],
)
def test_an_old_outcome_keeps_its_meaning(sandbox, repo, old, is_passed_over, later):
    workspace = open_format(3, sandbox, repo, "UPDATE sessions SET outcome = ?", old)
    db, project = workspace.db, workspace.project.id
    [session] = sessions.of_project(db, project)
    assert (session.outcome, session in sessions.passed_over(db, project)) == (old, is_passed_over)
    sessions.set_outcome(db, project, session.id, "no_card", "no card: again")
    assert sessions.get(db, project, session.id).outcome == later
