"""The one line in which trouble and new drafts reach the user, at a session's start."""

import contextlib
from collections.abc import Callable

from claude_mem_hooks.cards.catalog import Catalog
from claude_mem_hooks.db import jobs, notices
from claude_mem_hooks.distill import blockers
from claude_mem_hooks.text import plural, printable, shorten
from claude_mem_hooks.workspace import Workspace

_CHOOSE = (
    "cards are made without a model, so few facts are kept. `cmh config set distiller auto` "
    "turns one on; the account that a session used pays for it"
)
_TOLD_TO_CHOOSE = "told of the auto distiller"


def line(workspace: Workspace, catalog: Catalog) -> tuple[str, Callable[[], None]]:
    """The line, and what to call once the user has it."""
    db, project, loaded = workspace.db, workspace.project, workspace.load_settings()
    posted = notices.waiting(db, project.id)
    troubles = [*loaded.problems[:1], *posted]
    if jobs.where(db, "project = ?", project.id) and not project.paused:
        obstacle = blockers.to_distilling(workspace)
        troubles += [f"sessions wait to be distilled: {obstacle}"] if obstacle else []
    undecided = project.capture and not loaded.settings.distiller and not db.get(_TOLD_TO_CHOOSE)

    new = workspace.usage.in_review("new")
    drafts = [
        s for s in map(catalog.get, new) if s and s.store.is_draft and s.card.type != "session"
    ]
    if drafts:
        troubles.append(f"{plural(len(drafts), 'new draft')}; `cmh share` goes through them")

    def delivered() -> None:
        with db.transaction() if new else contextlib.nullcontext():
            for card_id in new:
                workspace.usage.update(card_id, review="")
        if posted:
            notices.dismiss(db, project.id, posted)
        if undecided:
            db.put(_TOLD_TO_CHOOSE, True)

    parts = [shorten(printable(text), 220) for text in troubles] + [_CHOOSE] * undecided
    return f"Memory: {'. '.join(parts)}" if parts else "", delivered
