"""What an earlier release stored opens whole in this one."""

import contextlib
import hashlib
import json
import sqlite3
from pathlib import Path

import pytest

from claude_mem_hooks import Memory
from claude_mem_hooks.db import MIGRATIONS
from claude_mem_hooks.db.projects import TOKEN_FILE

DATA = Path(__file__).parents[1] / "data"


def restore(sandbox, name):
    """Put back the files and the database that a release left in a sandbox."""
    text = (DATA / name).read_text(encoding="utf-8")
    stored = json.loads(text.replace("{root}", str(sandbox.root)))
    for path, content in stored["files"].items():
        (sandbox.root / path).parent.mkdir(parents=True, exist_ok=True)
        (sandbox.root / path).write_text(content, encoding="utf-8")
    with contextlib.closing(sqlite3.connect(sandbox.state / "state.db")) as db:
        db.executescript("\n".join(stored["state"]))
    return stored


def test_a_state_database_of_format_1(sandbox, repo):
    dump = (DATA / "state-format-1.sql").read_text(encoding="utf-8")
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
    stored = restore(sandbox, f"format-2-{share}.json")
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


@pytest.fixture
def format_3(sandbox, repo):
    """Six sessions: one with a forgotten card, one still queued, and one whose job has failed."""
    return restore(sandbox, "format-3.json")


def texts(repo):
    return [row["text"] for row in repo.json("recall", "--all")]


def test_format_3_keeps_its_cards_drafts_and_usage(repo, format_3):
    def without_status(rows):  # it changes with a card's age
        fields = format_3["cards"][0].keys() - {"status"}
        return {row["id"]: {name: row[name] for name in fields} for row in rows}

    assert without_status(repo.json("recall", "--all")) == without_status(format_3["cards"])


def test_format_3_keeps_its_logs(repo, format_3):
    assert "退款必须走账本服务" in repo.json("search", "--sessions", "账本")[0]["text"]
    why = repo.json("why", "-n", "9")
    verdicts = {prompt["prompt"]: prompt["verdicts"] for prompt in why["prompts"]}
    (verdict,) = verdicts["What is the payment gateway timeout?"]
    assert (len(verdicts), verdict["card"], verdict["tier"]) == (6, "rule", "full")
    queued, failed, *done = (session["outcome"] for session in why["sessions"])
    assert queued == "queued"
    assert "there is no ANTHROPIC_API_KEY" in failed
    assert done == ["wrote 1 card", "no card: nothing was logged", "wrote 1 card", "wrote 2 cards"]


def test_format_3_keeps_its_jobs_and_they_finish_once(repo, format_3):
    def counts():
        stats = repo.json("stats")
        return stats["sessions"], stats["queued_jobs"], stats["failed_jobs"]

    assert counts() == (6, 1, 1)
    repo.cmh("process", "--pending")
    assert counts() == (6, 0, 0)
    before = [row["text"] for row in format_3["cards"]]
    assert sorted(texts(repo)) == sorted([*before, "The staging database is on port 6543."])


def test_format_3_keeps_what_was_forgotten_away(sandbox, repo, format_3):
    said = [
        "Remember: the zebra cluster must never be restarted on Fridays.",
        "Remember: the wombat importer must never run during the backup.",
    ]
    common = {"type": "user", "cwd": str(repo.path), "timestamp": "2025-01-01T10:00:00Z"}
    lines = (json.dumps({**common, "uuid": each, "message": {"content": each}}) for each in said)
    (transcript := sandbox.root / "older.jsonl").write_text("".join(f"{x}\n" for x in lines))
    repo.cmh("process", "--pending")
    repo.cmh("process", transcript)
    assert "wombat" in str(texts(repo))
    assert "zebra" not in str(texts(repo))


def test_format_3_keeps_its_import_history(sandbox, repo, format_3):
    """Without it, a note whose card has been rewritten would come in a second time."""
    (sandbox.root / "notes/oncall.md").unlink()
    # The history knows a note by a digest of its full path, which differs in each sandbox.
    origin = f"False {sandbox.root}/notes/backups.md".encode()
    digest = hashlib.blake2b(origin, digest_size=12).hexdigest()
    (history,) = sandbox.state.glob("projects/*/imports.json")
    history.write_text(history.read_text().replace("{digest of backups.md}", digest))
    repo.write_card("notes/backups.md", "Snapshots go to cold storage.")
    before = repo.cards()
    repo.cmh("import", sandbox.root / "notes")
    assert repo.cards() == before


def test_format_3_keeps_what_uninstall_must_give_back(repo, format_3):
    repo.cmh("uninstall")
    left = {path.name: path.read_text() for path in (repo.path / ".claude").iterdir()}
    assert left == {"settings.json": '{ "hooks": { } }\n'}
