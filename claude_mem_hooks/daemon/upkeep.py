"""Chores that follow a session's start."""

import subprocess
import time

from claude_mem_hooks import dates, paths
from claude_mem_hooks.children import plain_environment, python_command
from claude_mem_hooks.db import notices, projects
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.search import cache
from claude_mem_hooks.search.embedding.files import is_intact
from claude_mem_hooks.search.embedding.model import is_installed, model_folder
from claude_mem_hooks.transcripts.log import Log
from claude_mem_hooks.workspace import Workspace

_GIVEN_DAYS = 90


def after_start(memory: Memory) -> None:
    workspace = memory.workspace
    memory.survey()
    if is_due(workspace, "tidied", 1):
        expire_logs(workspace)
        cache.prune()
        _check_model(workspace)
    if workspace.checkout and workspace.project.capture:
        reviewed = f"reviewed {workspace.project.id}"
        is_first = workspace.db.get(reviewed) is None
        if is_due(workspace, reviewed, 7) and not is_first:
            command = python_command("claude_mem_hooks.daemon.weekly", str(workspace.checkout.root))
            subprocess.run(command, cwd="/", env=plain_environment(), check=False)


def _check_model(workspace: Workspace) -> None:
    """Reading all of it takes too long for a session's start."""
    models = paths.models_folder()
    if workspace.settings.semantic and is_installed(models) and not is_intact(model_folder(models)):
        text = "the embedding model is damaged, so recall is by keywords only; run `cmh index`"
        notices.post(workspace.db, notices.EVERYWHERE, "model", text)


def is_due(workspace: Workspace, chore: str, days: int) -> bool:
    """True once in so many days."""
    if abs(time.time() - (workspace.db.get(chore) or 0)) < days * dates.DAY:
        return False
    workspace.db.put(chore, time.time())
    return True


def expire_logs(workspace: Workspace) -> None:
    """Turns that a queued job still needs are kept until it has run or failed."""
    db, now = workspace.db, time.time()
    limit = now - workspace.settings.log_retention_days * dates.DAY
    unqueued = (
        "coalesce(job, '') NOT IN (SELECT id FROM jobs WHERE stand_ins = '' AND state = 'queued')"
    )
    with db.transaction():
        for project in projects.every(db):
            log = Log(db, project.id)
            log.erase(f"logged < ? AND {unqueued}", limit)
            log.drop_empty_jobs()
        db.run("DELETE FROM prompts WHERE at < ?", limit)
        db.run("DELETE FROM given WHERE at < ?", now - _GIVEN_DAYS * dates.DAY)
    db.flush()
