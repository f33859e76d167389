"""The one line in which trouble reaches the user, at a session's start."""

from collections.abc import Callable

from claude_mem_hooks.db import jobs, notices
from claude_mem_hooks.distill import blockers
from claude_mem_hooks.text import printable, shorten
from claude_mem_hooks.workspace import Workspace

_CHOOSE = (
    "cards are made locally, with no model. For better ones: "
    "`cmh config set distiller claude-cli` (your plan pays) or `api` (your key pays)"
)
_TOLD_TO_CHOOSE = "told to choose a distiller"


def line(workspace: Workspace) -> tuple[str, Callable[[], None]]:
    """The line, and what to call once the user has it."""
    db, project, loaded = workspace.db, workspace.project, workspace.load_settings()
    posted = notices.waiting(db, project.id)
    troubles = [*loaded.problems[:1], *posted]
    if jobs.where(db, "project = ?", project.id) and not project.paused:
        obstacle = blockers.to_distilling(workspace)
        troubles += [f"sessions wait to be distilled: {obstacle}"] if obstacle else []
    undecided = project.capture and not loaded.settings.distiller and not db.get(_TOLD_TO_CHOOSE)

    def delivered() -> None:
        if posted:
            notices.dismiss(db, project.id, posted)
        if undecided:
            db.put(_TOLD_TO_CHOOSE, True)

    parts = [shorten(printable(text), 220) for text in troubles] + [_CHOOSE] * undecided
    return f"Memory: {'. '.join(parts)}" if parts else "", delivered
