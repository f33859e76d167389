"""The projects that this user has set up, and the notices that wait for each.

A random token in the Git directory ties a repository to its state. It moves with the repository
and no clone carries it, so neither a clone nor a new repository at an old path inherits consent.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from claude_mem_hooks import files
from claude_mem_hooks.db import Database
from claude_mem_hooks.project import Checkout, is_same_folder, run_git

TOKEN_FILE = "claude-mem-hooks.id"
_SELECT = "SELECT id, identity, root, token, capture, paused FROM projects"


@dataclass(frozen=True)
class Project:
    id: str
    identity: str = ""
    root: str = ""
    token: str = ""
    capture: bool = False  # the user ran `cmh install` or `cmh init` here
    paused: bool = False


NO_PROJECT = Project("none")


def lookup(db: Database, checkout: Checkout | None) -> Project:
    if checkout is None:
        return NO_PROJECT
    identity, token = str(checkout.identity), _read_token(checkout.common_dir)
    rows = db.rows(f"{_SELECT} WHERE token = ? ORDER BY identity != ?", token, identity)
    known = [Project(*row) for row in rows]
    for project in known:
        if bool(token) == bool(checkout.common_dir) and is_same_folder(project.identity, identity):
            return project
    for project in known:
        if token and _read_token(project.identity) != token:  # moved, where a copy would not be
            return _place(db, project.id, checkout, token)
    return Project(f"at-{files.digest(identity)}")


def is_forgotten(project: Project, checkout: Checkout) -> bool:
    """Whether the repository was set up once, in a state that is lost or for another copy."""
    return not project.identity and bool(_read_token(checkout.common_dir))


def register(db: Database, checkout: Checkout) -> Project:
    """Give the project a lasting id. A fresh clone in a project's old place takes over its id."""
    with db.transaction():
        unregistered = lookup(db, checkout)
        if unregistered.identity:
            return unregistered
        token = _read_token(checkout.common_dir)
        copied = db.value("SELECT 1 FROM projects WHERE token = ?", token)
        if checkout.common_dir and (copied or not token):
            token = os.urandom(16).hex()
            files.write_atomically(checkout.common_dir / TOKEN_FILE, token)
        project_id = _lasting_id(db, checkout)
        db.run(
            "INSERT OR REPLACE INTO projects (id, identity, root, token) VALUES (?, '', '', '')",
            project_id,
        )
        for table in "usage", "prompts", "scans":  # what recall has noted so far
            sql = f"UPDATE OR REPLACE {table} SET project = ? WHERE project = ?"
            db.run(sql, project_id, unregistered.id)
        return _place(db, project_id, checkout, token)


def _lasting_id(db: Database, checkout: Checkout) -> str:
    """The first commit tells a fresh clone from another repository in the same place."""
    listed = run_git(checkout.root, "rev-list", "--max-parents=0", "--first-parent", "HEAD")
    first_commit = (listed or "").strip()
    places = str(checkout.identity), str(checkout.root)
    formers = db.column("SELECT id FROM projects WHERE identity IN (?, ?)", *places)
    same = (p for p in formers if db.get("first_commit", p) in ("", first_commit))
    project_id: str = next(same, os.urandom(8).hex())
    db.put("first_commit", first_commit, project_id)
    return project_id


def set_capture(db: Database, project_id: str, capture: bool) -> None:
    db.run("UPDATE projects SET capture = ? WHERE id = ?", capture, project_id)


def set_paused(db: Database, project_id: str, paused: bool) -> None:
    db.run("UPDATE projects SET paused = ? WHERE id = ?", paused, project_id)


def is_paused(db: Database, project_id: str) -> bool:
    return bool(db.value("SELECT paused FROM projects WHERE id = ?", project_id))


def get(db: Database, project_id: str) -> Project:
    return Project(*db.rows(f"{_SELECT} WHERE id = ?", project_id)[0])


def every(db: Database) -> list[Project]:
    return [Project(*row) for row in db.rows(_SELECT)]


def _place(db: Database, project_id: str, checkout: Checkout, token: str) -> Project:
    db.run(
        "UPDATE projects SET identity = ?, root = ?, token = ? WHERE id = ?",
        *(str(checkout.identity), str(checkout.main), token, project_id),
    )
    return get(db, project_id)


def _read_token(git_dir: Path | str | None) -> str:
    if git_dir is None:
        return ""
    try:
        with open(f"{git_dir}/{TOKEN_FILE}", "rb") as file:
            return file.read(64).decode("ascii", "ignore")
    except OSError:
        return ""


EVERYWHERE = ""


def post_notice(db: Database, project: str, topic: str, text: str) -> None:
    db.run("INSERT OR REPLACE INTO notices VALUES (?, ?, ?)", project, topic, text)


def withdraw_notice(db: Database, project: str, topic: str) -> None:
    db.run("DELETE FROM notices WHERE project = ? AND topic = ?", project, topic)


def notices(db: Database, project: str) -> list[str]:
    return db.column("SELECT text FROM notices WHERE project IN (?, ?)", project, EVERYWHERE)


def has_notice(db: Database, project: str, topic: str) -> bool:
    return bool(db.value("SELECT 1 FROM notices WHERE project = ? AND topic = ?", project, topic))


def dismiss_notices(db: Database, project: str, shown: list[str]) -> None:
    sql = "DELETE FROM notices WHERE project IN (?, ?) AND text = ?"
    db.run_many(sql, [(project, EVERYWHERE, text) for text in shown])


ScanKind = Literal["changes", "identifiers"]


def load_scan(db: Database, kind: ScanKind, root: Path) -> str:
    """The JSON that the last staleness scan of a checkout left."""
    return db.value("SELECT scan FROM scans WHERE root = ? AND kind = ?", ascii(root), kind) or "{}"


def save_scan(db: Database, project: str, kind: ScanKind, root: Path, json: bytes) -> None:
    row = ascii(root), kind, project, json.decode()
    db.run("INSERT OR REPLACE INTO scans VALUES (?, ?, ?, ?)", *row)
