"""What an earlier release stored opens whole in this one."""

import contextlib
import json
import sqlite3
from pathlib import Path

import pytest

from claude_mem_hooks import Memory
from claude_mem_hooks.db import MIGRATIONS
from claude_mem_hooks.db.projects import TOKEN_FILE


def test_a_state_database_of_format_1(sandbox, repo):
    dump = (Path(__file__).parents[1] / "data/state-format-1.sql").read_text(encoding="utf-8")
    sandbox.state.mkdir(parents=True)
    with contextlib.closing(sqlite3.connect(sandbox.state / "state.db")) as db:
        db.executescript(dump.replace("{root}", str(sandbox.root)))
        (token,) = db.execute("SELECT token FROM projects").fetchone()
    (repo.path / ".git" / TOKEN_FILE).write_text(token)
    repo.write_card("mail.md", "nightly_job sends mail.")
    repo.write_card("muted.md", "weekly_job sends post.")

    memory = Memory(repo.path)
    assert (memory.card("mail").recalls, memory.card("muted").muted) == (1, True)
    assert memory.why().prompts[-1].verdicts[0].card == "mail"
    assert "按租户编号" in memory.search_sessions("发票")[0].text
    assert memory.stats().queued_jobs == 1
    assert memory.workspace.db.value("PRAGMA user_version") == len(MIGRATIONS)
    repo.cmh("process", "--pending")
    assert "port 6543" in memory.recall("which port is the staging database on?").text


@pytest.mark.parametrize("share", ["auto", "manual"])
def test_what_release_0_2_0_stored(sandbox, repo, share):
    text = (Path(__file__).parents[1] / f"data/format-2-{share}.json").read_text(encoding="utf-8")
    stored = json.loads(text.replace("{root}", str(sandbox.root)))
    for name, content in stored["files"].items():
        (sandbox.root / name).parent.mkdir(parents=True, exist_ok=True)
        (sandbox.root / name).write_text(content, encoding="utf-8")
    with contextlib.closing(sqlite3.connect(sandbox.state / "state.db")) as db:
        db.executescript("\n".join(stored["state"]))

    fields = stored["cards"][0].keys()
    rows = [{name: row[name] for name in fields} for row in repo.json("recall", "--all")]
    for row in *rows, *stored["cards"]:
        row["status"] = row["status"] in ("pending", "superseded") and row["status"]  # others age
    assert sorted(rows, key=str) == sorted(stored["cards"], key=str)
    drafts = [row["id"] for row in rows if row["shelf"] == "private"]
    assert bool(drafts) == (share == "manual")
    assert all((repo.memory / f"drafts/{name}.md").exists() for name in drafts)
    assert "drafts" not in repo.git("status", "--porcelain", "--untracked-files=all")

    memory = Memory(repo.path)
    assert "per tenant" in memory.search_sessions("invoices")[0].text
    assert memory.suggest("Jenkins does our deploys.").card.status == "pending"
    repo.cmh("process", "--pending")
    assert "port 6543" in memory.recall("which port is the staging database on?").text
