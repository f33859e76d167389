from dataclasses import dataclass, field

from claude_mem_hooks.cards.catalog import Filed
from claude_mem_hooks.curation import editing
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.views import FindingKind

# The others come with the passing of time or are one user's, and must not fail a team's CI.
_BLOCKING = ("broken", "secret", "contradiction", "duplicate", "stale")


@dataclass(frozen=True)
class Change:
    filed: Filed
    text: str | None  # None deletes the file


@dataclass
class Proposal:
    kind: FindingKind
    cards: list[Filed]
    text: str
    changes: list[Change] = field(default_factory=list)  # empty when only the user can decide
    in_repo: bool = True

    @property
    def is_blocking(self) -> bool:
        shared = self.in_repo and all(filed.shelf.in_repo for filed in self.cards)
        return shared and self.kind in _BLOCKING


def set_fields(filed: Filed, **fields: object) -> list[Change]:
    """No change for a card whose front matter is broken: that has a finding of its own."""
    try:
        return [Change(filed, editing.with_fields(editing.text_of(filed), fields))]
    except CmhError:
        return []
