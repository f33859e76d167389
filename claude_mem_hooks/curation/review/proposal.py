"""A finding, with the changes that would settle it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from claude_mem_hooks.cards.catalog import Filed
from claude_mem_hooks.curation import editing
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.views import FindingKind

# The others come with the passing of time or are one user's, and must not fail a team's CI.
_BLOCKING = ("broken", "secret", "contradiction", "duplicate", "stale")


@dataclass(frozen=True)
class Change:
    filed: Filed
    before: str
    after: str | None  # None deletes the file


Remedy = Callable[[], list[Change]]


@dataclass
class Proposal:
    kind: FindingKind
    cards: list[Filed]
    text: str
    remedy: Remedy = list  # gives no change when only the user can decide
    in_repo: bool = True

    @cached_property
    def changes(self) -> list[Change]:
        """Made on demand, as they cost more than the finding and many must wait their turn."""
        return self.remedy()

    @property
    def is_blocking(self) -> bool:
        shared = self.in_repo and all(filed.shelf.in_repo for filed in self.cards)
        return shared and self.kind in _BLOCKING


def setting(filed: Filed, **fields: object) -> Remedy:
    """No change for a card whose front matter is broken: that has a finding of its own."""

    def changes() -> list[Change]:
        try:
            text = editing.text_of(filed)
            return [Change(filed, text, editing.with_fields(text, fields))]
        except CmhError:
            return []

    return changes


def archiving(filed: Filed) -> Remedy:
    return setting(filed, status="archived")


def deleting(filed: Filed) -> Remedy:
    return lambda: [Change(filed, editing.text_of(filed), None)]
