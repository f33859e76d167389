"""The changes that a job makes. A plan is saved first, and applying it twice does no harm."""

import msgspec
from msgspec.structs import replace

from claude_mem_hooks import files
from claude_mem_hooks.cards.writer import Plan
from claude_mem_hooks.curation.editing import is_replaceable
from claude_mem_hooks.db import projects, sessions
from claude_mem_hooks.text import plural
from claude_mem_hooks.workspace import Workspace


class Outcome(msgspec.Struct):
    cards: int


class JobPlan(Plan):
    clashes: int = 0
    outcomes: dict[str, Outcome] = msgspec.field(default_factory=dict)  # by session
    stands_in: bool = False


def clear_leftovers(workspace: Workspace, plan: JobPlan) -> None:
    """The temporary files of a run that was killed while it wrote."""
    for write in plan.writes:
        folder = (workspace.stores[write.shelf].root / write.name).parent
        if not folder.is_symlink():
            for leftover in folder.glob(f"{files.TEMPORARY_PREFIX}*"):
                leftover.unlink(missing_ok=True)


def apply(workspace: Workspace, plan: JobPlan) -> None:
    """Counts go up here, so call it in the transaction that ends the job."""
    db, project, stores = workspace.db, workspace.project.id, workspace.stores
    ours = [r for r in plan.removals if is_replaceable(workspace, stores[r.shelf], r.name)]
    workspace.apply(replace(plan, removals=ours), resumed=True)
    for session, outcome in plan.outcomes.items():
        if outcome.cards:
            sessions.update(db, project, session, outcome=f"wrote {plural(outcome.cards, 'card')}")
        else:
            sessions.note_no_card(db, project, session, "nothing new that will last")
    if plan.clashes:
        text = "a session contradicts one of your own cards; see `cmh review`"
        projects.post_notice(db, project, "clash", text)
