"""A card: what a Markdown file says, whatever its form on disk."""

import re
from typing import Literal, get_args

import msgspec

from claude_mem_hooks.text import shorten

CardType = Literal[
    "decision", "constraint", "gotcha", "fact", "preference", "goal", "todo", "session"
]
TYPES: tuple[CardType, ...] = get_args(CardType)
LABELS = ("tags", "cues", "files", "entities", "when")
MAX_CARD_BYTES = 1 << 20
SHORT_LIVED_TTL = 30  # of summaries, and of todos that the user did not write
_LINK = re.compile(r"\[\[([^\[\]|#\n]{1,300})[^\[\]\n]{0,300}\]\]")


class Card(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    title: str = ""  # empty when the file has no heading
    body: str = ""
    type: CardType = "fact"
    key: str = ""
    scope: str = ""
    tags: tuple[str, ...] = ()
    cues: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    entities: tuple[str, ...] = ()
    when: tuple[str, ...] = ()  # command prefixes and file globs
    importance: int = 3
    confidence: float = 1.0
    status: Literal["active", "archived"] = "active"
    ttl: int = 0  # days; 0 means no end
    created: float = 0  # seconds since 1970; 0 when the file does not say
    source: str = ""
    branch: str = ""
    commit: str = ""
    supersedes: tuple[str, ...] = ()
    pinned: bool = False
    told: bool = False  # the user stated it

    @property
    def text(self) -> str:
        return f"# {self.title}\n\n{self.body}".strip() if self.title else self.body

    @property
    def headline(self) -> str:
        return self.title or shorten(self.body[:400], 60)

    @property
    def is_protected(self) -> bool:
        """Hand-written or pinned: only the user's own word supersedes it."""
        return self.pinned or not self.source

    @property
    def links(self) -> list[str]:
        targets = (target.strip().removesuffix(".md") for target in _LINK.findall(self.body))
        return list(dict.fromkeys(targets))
