"""What a session, or a subagent, is told before its first prompt."""

from collections.abc import Callable
from itertools import chain, zip_longest

from claude_mem_hooks import dates
from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.db import sessions
from claude_mem_hooks.search.ranking import Hit
from claude_mem_hooks.search.retriever import Retriever
from claude_mem_hooks.workspace import Workspace

_MOST_PINNED, _MOST_PREFERENCES, _MOST_TODOS = 10, 5, 3
_HANDOFF_DAYS = 14


def pinned(retriever: Retriever, folder: str) -> list[Hit]:
    return _select(retriever, folder, lambda stored: stored.card.pinned, _MOST_PINNED)


def for_subagent(retriever: Retriever, folder: str) -> list[Hit]:
    return [hit for hit in pinned(retriever, folder) if hit.stored.card.type == "constraint"]


def is_profile(stored: StoredCard) -> bool:
    """A repo's cards never speak for the user, whatever type they claim."""
    return stored.store.is_personal and stored.card.type == "preference" and stored.bucket != "temp"


def cards(retriever: Retriever, folder: str) -> list[Hit]:
    def is_own_todo(stored: StoredCard) -> bool:
        if stored.card.type != "todo":
            return False
        return not stored.store.in_repo or bool(retriever.workspace.usage.of(stored.id).written)

    kinds = (
        pinned(retriever, folder),
        _select(retriever, folder, is_profile, _MOST_PREFERENCES),
        _select(retriever, folder, is_own_todo, _MOST_TODOS),
    )
    # In turns, so that no kind uses up the budget.
    hits = filter(None, chain.from_iterable(zip_longest(*kinds)))
    return list({hit.stored.id: hit for hit in hits}.values())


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
    retriever: Retriever, folder: str, wanted: Callable[[StoredCard], bool], count: int
) -> list[Hit]:
    candidates = filter(wanted, retriever.index.catalog.for_the_brief())
    return retriever.best_of([f for f in candidates if retriever.in_scope(f, folder)], count)
