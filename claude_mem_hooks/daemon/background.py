"""Work that no hook waits for: tidying up, the weekly review."""

import contextlib
import subprocess
import threading
import time
import traceback
from collections.abc import Callable, Hashable

from claude_mem_hooks import config, dates, files
from claude_mem_hooks.db import Property, cache, projects, usage
from claude_mem_hooks.db.log import Log
from claude_mem_hooks.errors import EXPECTED, CmhError
from claude_mem_hooks.ipc import plain_environment, python_command
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.search.embedding import is_installed, is_intact, model_folder
from claude_mem_hooks.workspace import Workspace

_MOST_BYTES = 200_000


def log_error(error: BaseException) -> str:
    """Log a fault, and return a line about it for the user.

    An unexpected error's message may quote anything, so the log has just its type and its place.
    """
    cause = type(error).__name__
    if isinstance(error, EXPECTED):
        from claude_mem_hooks.redaction import redact

        with contextlib.suppress(CmhError):
            cause = redact(str(error), config.load().settings.redact_patterns)
    entry = f"{dates.iso(time.time())} {cause}\n{''.join(traceback.format_tb(error.__traceback__))}"
    with contextlib.suppress(OSError):
        path = files.private_folder(files.error_log().parent) / files.error_log().name
        is_full = path.exists() and path.stat().st_size > _MOST_BYTES
        with path.open("w" if is_full else "a", encoding="utf-8", errors="replace") as log:
            log.write(entry)
    return f"{cause} (see {files.error_log()})"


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
    workspace = memory.workspace
    memory.survey()
    if is_due(workspace, "last_cleanup", 1):
        expire_logs(workspace)
        cache.prune()
        _check_model(workspace)
    if workspace.checkout and workspace.project.capture:
        is_first = workspace.db.get("last_review", workspace.project.id) is None
        if is_due(workspace, "last_review", 7, workspace.project.id) and not is_first:
            root = str(workspace.checkout.root)
            command = python_command("claude_mem_hooks.daemon.work", "review", root)
            subprocess.run(command, cwd="/", env=plain_environment(), check=False)


def _check_model(workspace: Workspace) -> None:
    """Reading all of it takes too long for a session's start."""
    models = files.models_folder()
    if workspace.settings.semantic and is_installed(models) and not is_intact(model_folder(models)):
        text = "the embedding model is damaged, so recall is by keywords only; run `cmh index`"
        projects.post_notice(workspace.db, projects.EVERYWHERE, "model", text)


def is_due(workspace: Workspace, chore: Property, days: int, subject: str = "") -> bool:
    """True once in so many days."""
    if abs(time.time() - (workspace.db.get(chore, subject) or 0)) < days * dates.DAY:
        return False
    workspace.db.put(chore, time.time(), subject)
    return True


def expire_logs(workspace: Workspace) -> None:
    """Turns that a queued job still needs are kept until it has run or failed."""
    db, now = workspace.db, time.time()
    limit = now - workspace.settings.log_retention_days * dates.DAY
    with db.transaction():
        for project in projects.every(db):
            Log(db, project.id).expire(limit)
        usage.expire(db, limit)
    db.flush()
