"""What a session, or a subagent, is told before its first prompt."""

from collections.abc import Callable
from itertools import chain, zip_longest

from claude_mem_hooks import dates
from claude_mem_hooks.cards.catalog import Filed
from claude_mem_hooks.recall.ranking import Hit
from claude_mem_hooks.recall.recaller import Recaller
from claude_mem_hooks.state import sessions
from claude_mem_hooks.workspace import Workspace

_MOST_PINNED, _MOST_PREFERENCES, _MOST_TODOS = 10, 5, 3
_HANDOFF_DAYS = 14


def pinned(recaller: Recaller, folder: str) -> list[Hit]:
    return _select(recaller, folder, lambda filed: filed.card.pinned, _MOST_PINNED)


def for_subagent(recaller: Recaller, folder: str) -> list[Hit]:
    return [hit for hit in pinned(recaller, folder) if hit.filed.card.type == "constraint"]


def is_profile(filed: Filed) -> bool:
    """A repo's cards never speak for the user, whatever type they claim."""
    return filed.shelf.is_personal and filed.card.type == "preference" and filed.bucket != "temp"


def cards(recaller: Recaller, folder: str) -> list[Hit]:
    def is_own_todo(filed: Filed) -> bool:
        if filed.card.type != "todo":
            return False
        return not filed.shelf.in_repo or bool(recaller.workspace.marks.of(filed.id).written)

    kinds = (
        pinned(recaller, folder),
        _select(recaller, folder, is_profile, _MOST_PREFERENCES),
        _select(recaller, folder, is_own_todo, _MOST_TODOS),
    )
    # In turns, so that no kind uses up the budget.
    hits = filter(None, chain.from_iterable(zip_longest(*kinds)))
    return list({hit.filed.id: hit for hit in hits}.values())


def handoff(workspace: Workspace, now: float) -> str:
    """Where this user's last piece of work on this branch stopped."""
    last = sessions.where(
        workspace.db,
        "project = ? AND branch = ? AND handoff != '' AND seen > ? ORDER BY seen DESC LIMIT 1",
        workspace.project.id,
        workspace.checkout.branch() if workspace.checkout else "",
        now - _HANDOFF_DAYS * dates.DAY,
    )
    return f"{dates.day(last[0].seen)}\n{last[0].handoff}" if last else ""


def _select(
    recaller: Recaller, folder: str, wanted: Callable[[Filed], bool], count: int
) -> list[Hit]:
    candidates = filter(wanted, recaller.index.catalog.for_the_brief())
    return recaller.best_of([f for f in candidates if recaller.in_scope(f, folder)], count)
