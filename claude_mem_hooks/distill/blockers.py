"""What makes queued work wait. Each function returns the reason, or "" when there is none."""

import os
from pathlib import Path

from claude_mem_hooks.db import projects
from claude_mem_hooks.project import find_checkout, worktrees_of
from claude_mem_hooks.workspace import Home, Workspace


def main_workspace(home: Home, project_id: str) -> Workspace | None:
    """None while the repo is not where it was last seen."""
    project = projects.get(home.db, project_id)
    # The worktrees of a bare repository come and go, and any of them will do.
    bare = (found for found in worktrees_of(Path(project.identity)) if found.is_bare)
    has_own_checkout = (own := find_checkout(project.root)) and own.git_dir == Path(
        project.identity
    )
    workspace = Workspace(home, own if has_own_checkout else next(bare, own))
    return workspace if workspace.project.id == project_id else None


def to_logging(workspace: Workspace) -> str:
    if workspace.load_settings().unreadable:
        return "a settings file cannot be read, and it may hold `redact_patterns`"
    return ""


def to_distilling(workspace: Workspace) -> str:
    if projects.get(workspace.db, workspace.project.id).paused:
        return "this project is paused"
    return to_writing(workspace) or to_logging(workspace)


def to_writing(workspace: Workspace) -> str:
    checkout = workspace.require_checkout()
    if checkout.is_bare:  # its drafts lie in Git's own folder
        return ""
    store = workspace.stores.get("main") or workspace.stores["project"]
    if not store.exists():
        return f"{store.root} is missing; run `cmh init`"
    return "" if os.access(store.root, os.W_OK) else f"{store.root} is read-only; run `chmod u+w`"
