"""All cards in view of one checkout: which are active, and how much each counts."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Literal

from claude_mem_hooks import files
from claude_mem_hooks.cards import Card
from claude_mem_hooks.cards.store import Store
from claude_mem_hooks.dates import DAY
from claude_mem_hooks.db.usage import Usage
from claude_mem_hooks.text import legible

Status = Literal["active", "pending", "archived", "superseded", "expired"]
TEMP_BUCKET, TEMP_TTL = "temp", 7
# A card with a longer `ttl` stays in recall when it ends, and is listed by `cmh review`.
LONGEST_EXPIRING_TTL = 30
_by_id = attrgetter("id")


@dataclass(frozen=True, slots=True, eq=False)
class StoredCard:
    """A card with the file that holds it."""

    id: str
    card: Card
    store: Store
    name: str  # its path in the store
    digest: str  # of the file's bytes
    modified: float

    @property
    def path(self) -> Path:
        return self.store.root / self.name

    @property
    def shown_path(self) -> str:
        """Relative to the checkout if the card lies in it, else absolute."""
        folder = self.store.shown_root
        return legible(f"{folder}/{self.name}")

    @property
    def date(self) -> float:
        return self.card.created or self.modified

    @property
    def tags(self) -> list[str]:
        return list(dict.fromkeys([*self.card.tags, *folders_of(self.id)]))

    @property
    def link_names(self) -> set[str]:
        """What a `[[link]]` to it may say."""
        return {self.id, self.id.rpartition("/")[2], self.card.title, self.card.key} - {""}

    @property
    def bucket(self) -> str:
        return self.name.split("/")[0] if self.store.is_personal and "/" in self.name else ""

    @property
    def ttl(self) -> int:
        return self.card.ttl or (TEMP_TTL if self.bucket.lower() == TEMP_BUCKET else 0)

    @property
    def ttl_end(self) -> float:
        # In a repo a file's time is that of the clone, which must not change what is recalled.
        start = self.card.created if self.store.in_repo else self.date
        return start + self.ttl * DAY if self.ttl and start and not self.card.pinned else math.inf

    @property
    def expires_at(self) -> float:
        """When it leaves recall."""
        return self.ttl_end if 0 < self.ttl <= LONGEST_EXPIRING_TTL else math.inf


def folders_of(card_id: str) -> list[str]:
    return card_id.removeprefix("personal:").split("/")[:-1]


class Catalog:
    def __init__(self) -> None:
        self._cards: dict[str, StoredCard] = {}
        self._groups: dict[tuple[str, ...], set[str]] = defaultdict(set)

    def __iter__(self) -> Iterator[StoredCard]:
        return iter(self._cards.values())

    def __len__(self) -> int:
        return len(self._cards)

    def get(self, card_id: str) -> StoredCard | None:
        return self._cards.get(card_id)

    def on_subject(self, key: str, scope: str) -> list[StoredCard]:
        return sorted(self._group("subject", key, scope), key=_by_id)

    def citing(self, path: str) -> Iterator[StoredCard]:
        return self._group("cites", path)

    def for_the_brief(self) -> Iterator[StoredCard]:
        """Pinned cards, the user's own words, preferences and todos."""
        return self._group("brief")

    def with_activities(self) -> Iterator[StoredCard]:
        return self._group("when")

    def summaries(self) -> Iterator[StoredCard]:
        return self._group("summary")

    def _group(self, *name: str) -> Iterator[StoredCard]:
        return map(self._cards.__getitem__, self._groups.get(name, ()))

    def update(self, cards: Mapping[str, StoredCard | None]) -> set[StoredCard]:
        """Add, change or remove cards. Returns those whose status may have changed."""
        versions: list[Card] = []
        for card_id, stored in cards.items():
            if old := self._cards.pop(card_id, None):
                self._leave_groups(old)
                versions.append(old.card)
            if stored:
                self._cards[card_id] = stored
                for name in _groups_of(stored.card):
                    self._groups[name].add(card_id)
                versions.append(stored.card)
        return {*filter(None, cards.values()), *self._may_supersede(versions)}

    def _leave_groups(self, stored: StoredCard) -> None:
        for name in _groups_of(stored.card):
            self._groups[name].remove(stored.id)
            if not self._groups[name]:
                del self._groups[name]

    def _may_supersede(self, cards: list[Card]) -> set[StoredCard]:
        """The cards that these may supersede."""
        named = (self.get(card_id) for card in cards for card_id in card.supersedes)
        subjects = {(card.key, card.scope) for card in cards}
        return set(filter(None, named)).union(*(self._group("subject", *s) for s in subjects))

    def _possible_successors(self, stored: StoredCard) -> Iterable[StoredCard]:
        """The cards that may supersede this one."""
        card = stored.card
        return chain(self._group("names", stored.id), self._group("subject", card.key, card.scope))

    def _claims(self, other: StoredCard, stored: StoredCard) -> bool:
        """Whether `other` lists the card under `supersedes`, or is newer and has the same key."""
        names, is_named = stored.id in other.card.supersedes, other.id in stored.card.supersedes
        if names != is_named:
            return names and not (other.store.in_repo and stored.store.is_personal)
        return (
            (other.card.created, other.id) > (stored.card.created, stored.id)
            and other.store.is_personal == stored.store.is_personal
            # Clocks differ between machines, so a chain of `supersedes` beats the dates.
            and (names or not self._descends(stored, other))
        )

    def _replaces(self, other: StoredCard, stored: StoredCard) -> bool:
        is_users_word = other.card.told and stored.id in other.card.supersedes
        overreaches = stored.card.is_protected and not (other.card.is_protected or is_users_word)
        return not other.store.is_pending and not overreaches and self._claims(other, stored)

    def _descends(self, stored: StoredCard, ancestor: StoredCard) -> bool:
        return ("names", ancestor.id) in self._groups and ancestor.id in self._ancestors(stored)

    def _ancestors(self, stored: StoredCard) -> Iterator[str]:
        seen, waiting = set(), list(stored.card.supersedes)
        while waiting:
            if (card_id := waiting.pop()) not in seen:
                seen.add(card_id)
                yield card_id
                waiting += old.card.supersedes if (old := self.get(card_id)) else ()

    def successors(self, stored: StoredCard) -> Iterator[StoredCard]:
        candidates = sorted(set(self._possible_successors(stored)), key=_by_id)
        return (other for other in candidates if self._replaces(other, stored))

    def successor(self, stored: StoredCard) -> StoredCard | None:
        return next(self.successors(stored), None)

    def predecessors(self, stored: StoredCard) -> list[StoredCard]:
        """The cards that this one keeps out of recall."""
        candidates = self._may_supersede([stored.card])
        return sorted((old for old in candidates if self._replaces(stored, old)), key=_by_id)

    def status(self, stored: StoredCard, now: float) -> Status:
        if stored.store.is_pending:
            return "pending"
        if stored.card.status == "archived":
            return "archived"
        contested = stored.card.key or ("names", stored.id) in self._groups
        if contested and any(
            self._replaces(other, stored) for other in self._possible_successors(stored)
        ):
            return "superseded"
        return "expired" if now >= stored.expires_at else "active"


def _groups_of(card: Card) -> set[tuple[str, ...]]:
    """The lists that a card is kept on, so that no lookup passes over the whole store."""
    groups: set[tuple[str, ...]] = {("names", card_id) for card_id in card.supersedes}
    groups.update(("cites", path) for path in card.files)
    if card.key:
        groups.add(("subject", card.key, card.scope))
    if card.pinned or card.told or card.type in ("preference", "todo"):
        groups.add(("brief",))
    if card.when:
        groups.add(("when",))
    if card.type == "session":
        groups.add(("summary",))
    return groups


FADING_BELOW = 0.25  # freshness
PENDING_BELOW = 0.6  # confidence


def freshness(stored: StoredCard, usage: Usage, now: float, half_life_days: float) -> float:
    """1 when new, just recalled or pinned; halved for each half-life without use."""
    if stored.card.pinned:
        return 1.0
    idle_days = max(now - max(stored.date, usage.used), 0) / DAY
    return float(0.5 ** (idle_days / (half_life_days * (1 + usage.repeats))))


def confidence(stored: StoredCard, usage: Usage) -> float:
    return float(1 - (1 - stored.card.confidence) / 2**usage.repeats)


def speaks_for_user(stored: StoredCard, usage: Usage) -> bool:
    """Anyone can commit `told: true`, so in a repo it counts only for the user who said it."""
    is_theirs = not stored.store.in_repo or usage.told == files.digest(stored.card.text)
    return stored.card.told and is_theirs


def weight(stored: StoredCard, usage: Usage, now: float, half_life_days: float) -> float:
    """From 0 to 1."""
    fresh = freshness(stored, usage, now, half_life_days)
    return confidence(stored, usage) * (stored.card.importance / 5 + fresh) / 2
