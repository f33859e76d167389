"""What makes queued work wait. Each function returns the reason, or "" when there is none."""

from claude_mem_hooks.checkout import find
from claude_mem_hooks.db import projects
from claude_mem_hooks.workspace import Home, Workspace


def main_workspace(home: Home, project_id: str) -> Workspace | None:
    """None while the repo is not where it was last seen."""
    workspace = Workspace(home, find(projects.get(home.db, project_id).root))
    return workspace if workspace.project.id == project_id else None


def to_logging(workspace: Workspace) -> str:
    if workspace.load_settings().unreadable:
        return "a settings file cannot be read, and it may hold `redact_patterns`"
    return ""


def to_distilling(workspace: Workspace) -> str:
    if projects.get(workspace.db, workspace.project.id).paused:
        return "this project is paused"
    if not workspace.stores["project"].exists():
        return f"{workspace.stores['project'].root} is missing"
    return to_logging(workspace)
