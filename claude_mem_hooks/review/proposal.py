"""A finding, with the changes that would settle it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from claude_mem_hooks.cards import writer
from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.curation import editing
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.views import FindingKind

# The others come with the passing of time or are one user's, and must not fail a team's CI.
_BLOCKING = ("broken", "secret", "contradiction", "duplicate", "stale")


@dataclass(frozen=True)
class Change:
    stored: StoredCard
    before: str
    after: str | None  # None deletes the file


Remedy = Callable[[], list[Change]]


@dataclass
class Proposal:
    kind: FindingKind
    cards: list[StoredCard]
    text: str
    remedy: Remedy = list  # gives no change when only the user can decide
    in_repo: bool = True

    @cached_property
    def changes(self) -> list[Change]:
        """Made on demand, as they cost more than the finding and many must wait their turn."""
        return self.remedy()

    @property
    def is_blocking(self) -> bool:
        shared = self.in_repo and all(stored.store.in_repo for stored in self.cards)
        return shared and self.kind in _BLOCKING


def text_as_indexed(stored: StoredCard) -> str:
    """Empty once the file has changed or gone, which a job or an editor may do at any time."""
    try:
        return writer.text_of(stored)
    except (CmhError, FileNotFoundError):
        return ""


def setting(stored: StoredCard, **fields: object) -> Remedy:
    def changes() -> list[Change]:
        text = text_as_indexed(stored)
        try:
            return [Change(stored, text, editing.with_fields(text, fields))] if text else []
        except CmhError:  # broken front matter, which has a finding of its own
            return []

    return changes


def archiving(stored: StoredCard) -> Remedy:
    return setting(stored, status="archived")


def deleting(stored: StoredCard) -> Remedy:
    return lambda: [Change(stored, text, None)] if (text := text_as_indexed(stored)) else []
