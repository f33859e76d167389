"""Work that no hook waits for. Light work runs in the daemon's threads.

Heavy work runs in a child, whose memory is returned when it exits:

    python -m claude_mem_hooks.daemon.work distill PROJECT ACCOUNT
    python -m claude_mem_hooks.daemon.work review ROOT
"""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Hashable

from claude_mem_hooks import dates, files
from claude_mem_hooks.daemon import log_error
from claude_mem_hooks.db import Database, Property, cache, projects, usage
from claude_mem_hooks.db.sessions import Log
from claude_mem_hooks.distill import consent
from claude_mem_hooks.ipc import plain_environment, python_command
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.search.embedding import is_installed, is_intact, model_folder
from claude_mem_hooks.text import plural
from claude_mem_hooks.workspace import Home, Workspace


class Tasks:
    """Tasks in threads, at most one of a name at a time.

    They keep normal priority: on a busy machine, a starved one would hold the GIL too long.
    """

    def __init__(self) -> None:
        self._running: dict[Hashable, threading.Thread] = {}
        self._lock = threading.Lock()

    def start(self, name: Hashable, task: Callable[[], object]) -> None:
        def run() -> None:
            try:
                task()
            finally:
                with self._lock:
                    del self._running[name]

        with self._lock:
            if name not in self._running:
                self._running[name] = threading.Thread(target=run, daemon=True)
                self._running[name].start()


def after_start(memory: Memory) -> None:
    workspace, db, project = memory.workspace, memory.workspace.db, memory.workspace.project
    memory.scan_staleness()
    if _begin_if_due(db, "last_cleanup", days=1):
        expire_logs(workspace)
        cache.prune()
        _check_model(workspace)
    if workspace.checkout and project.capture:
        is_first = db.get("last_review", project.id) is None
        if _begin_if_due(db, "last_review", project.id, days=7) and not is_first:
            command = python_command(__name__, "review", str(workspace.checkout.root))
            subprocess.run(command, cwd="/", env=plain_environment(), check=False)


def _begin_if_due(db: Database, task: Property, subject: str = "", *, days: int) -> bool:
    """True once in so many days: it records the time."""
    if abs(time.time() - (db.get(task, subject) or 0)) < days * dates.DAY:
        return False
    db.put(task, time.time(), subject)
    return True


def _check_model(workspace: Workspace) -> None:
    """Reading all of it takes too long for a session's start."""
    models = files.models_folder()
    if workspace.settings.semantic and is_installed(models) and not is_intact(model_folder(models)):
        text = "the embedding model is damaged, so recall is by keywords only; run `cmh index`"
        projects.post_notice(workspace.db, projects.EVERYWHERE, "model", text)


def expire_logs(workspace: Workspace) -> None:
    """Turns that a queued job still needs are kept until it has run or failed."""
    db, now = workspace.db, time.time()
    limit = now - workspace.settings.log_retention_days * dates.DAY
    with db.transaction():
        for project in projects.every(db):
            Log(db, project.id).expire(limit)
        usage.expire(db, limit)
    db.flush()


def distill(project: str, account: str) -> None:
    from claude_mem_hooks.distill.worker import Worker

    if workspace := consent.main_workspace(Home(), project):
        Worker(workspace, account).run()


def weekly_review(root: str) -> None:
    """Tell the user once of each finding. It calls no model, so it costs nothing."""
    from claude_mem_hooks import review

    memory = Memory(root)
    db, project = memory.workspace.db, memory.workspace.project.id
    is_unseen = projects.has_notice(db, project, review.NOTICE)
    told = [] if is_unseen else json.loads(db.get("told_findings", project) or "[]")
    found = {files.digest(f"{f.kind} {f.cards or f.text}") for f in memory.review(use_model=False)}
    if found.difference(told):
        text = f"`cmh review` has {plural(len(found), 'suggestion')}"
        projects.post_notice(db, project, review.NOTICE, text)
    db.put("told_findings", json.dumps(sorted(found)), project)


def main(task: str, *arguments: str) -> int:
    os.nice(10)
    try:
        if task == "distill":
            distill(*arguments)
        else:
            weekly_review(*arguments)
    except Exception as error:  # noqa: BLE001
        cause = log_error(error)
        if task == "distill":
            projects.post_notice(
                Home().db, arguments[0], "distilling", f"distilling failed: {cause}"
            )
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
