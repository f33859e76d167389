"""Trouble from background work, kept until the next session start can show it."""

from claude_mem_hooks.db.database import Database

EVERYWHERE = ""


def post(db: Database, project: str, topic: str, text: str) -> None:
    db.run("INSERT OR REPLACE INTO notices VALUES (?, ?, ?)", project, topic, text)


def withdraw(db: Database, project: str, topic: str) -> None:
    db.run("DELETE FROM notices WHERE project = ? AND topic = ?", project, topic)


def waiting(db: Database, project: str) -> list[str]:
    return db.column("SELECT text FROM notices WHERE project IN (?, ?)", project, EVERYWHERE)


def dismiss(db: Database, project: str, shown: list[str]) -> None:
    sql = "DELETE FROM notices WHERE project IN (?, ?) AND text = ?"
    db.run_many(sql, [(project, EVERYWHERE, text) for text in shown])
