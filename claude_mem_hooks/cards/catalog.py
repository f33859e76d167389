"""All cards in view of one checkout, and which of them still hold."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from claude_mem_hooks.cards.card import Card
from claude_mem_hooks.cards.shelf import Shelf
from claude_mem_hooks.dates import DAY
from claude_mem_hooks.paths import MEMORY_FOLDER

Standing = Literal["active", "pending", "archived", "superseded", "expired"]
TEMP_BUCKET, TEMP_TTL = "temp", 7
# A card that was meant to last longer than this is reviewed when it expires, not dropped.
LONGEST_LAPSING_TTL = 30


@dataclass(frozen=True, slots=True, eq=False)
class Filed:
    """A card in its place."""

    id: str
    card: Card
    shelf: Shelf
    name: str  # its path on the shelf
    digest: str  # of the file's bytes
    modified: float

    @property
    def path(self) -> Path:
        return self.shelf.root / self.name

    @property
    def shown_path(self) -> str:
        """From the repo's root where that finds it."""
        path = f"{MEMORY_FOLDER}/{self.name}" if self.shelf.kind == "project" else str(self.path)
        return path.encode(errors="backslashreplace").decode()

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
        return self.name.split("/")[0] if self.shelf.is_personal and "/" in self.name else ""

    @property
    def ttl(self) -> int:
        return self.card.ttl or (TEMP_TTL if self.bucket.lower() == TEMP_BUCKET else 0)

    @property
    def expires(self) -> float:
        # In a repo a file's time is that of the clone, which must not change what is recalled.
        start = self.card.created if self.shelf.in_repo else self.date
        return start + self.ttl * DAY if self.ttl and start and not self.card.pinned else math.inf

    @property
    def lapses(self) -> float:
        """When it leaves recall."""
        return self.expires if self.ttl <= LONGEST_LAPSING_TTL else math.inf


def folders_of(card_id: str) -> list[str]:
    return card_id.removeprefix("personal:").split("/")[:-1]


class Catalog:
    def __init__(self) -> None:
        self._cards: dict[str, Filed] = {}
        self._by_subject: dict[tuple[str, str], set[str]] = defaultdict(set)
        self._named_by: dict[str, set[str]] = defaultdict(set)
        self._briefed: set[str] = set()

    def __iter__(self) -> Iterator[Filed]:
        return iter(self._cards.values())

    def __len__(self) -> int:
        return len(self._cards)

    def get(self, card_id: str) -> Filed | None:
        return self._cards.get(card_id)

    def on_subject(self, key: str, scope: str) -> list[Filed]:
        return [self._cards[card_id] for card_id in sorted(self._by_subject.get((key, scope), ()))]

    def for_the_brief(self) -> list[Filed]:
        """Pinned cards, preferences and todos, without a pass over the whole store."""
        return [self._cards[card_id] for card_id in self._briefed]

    def put(self, card_id: str, filed: Filed | None) -> set[str]:
        """Add, change or remove a card. Returns the ids whose standing may have changed."""
        touched = {card_id}
        if old := self._cards.pop(card_id, None):
            self._briefed.discard(card_id)
            for group in self._groups(old.card):
                group.discard(card_id)
            touched.update(self._rivals(old.card))
        if filed:
            self._cards[card_id] = filed
            if filed.card.pinned or filed.card.type in ("preference", "todo"):
                self._briefed.add(card_id)
            touched.update(self._rivals(filed.card))
            for group in self._groups(filed.card):
                group.add(card_id)
        return touched

    def _groups(self, card: Card) -> list[set[str]]:
        named = [self._named_by[target] for target in card.supersedes]
        return [*named, self._by_subject[card.key, card.scope]] if card.key else named

    def _rivals(self, card: Card) -> Iterable[str]:
        return [*card.supersedes, *self._by_subject.get((card.key, card.scope), ())]

    def challengers(self, filed: Filed) -> Iterator[Filed]:
        """The cards that claim this one's place, by name or as newer on the same subject."""
        card = filed.card
        naming = self._named_by.get(filed.id, ())
        rivals = {*naming, *self._by_subject.get((card.key, card.scope), ())}
        for other_id in sorted(rivals - {filed.id}):
            other = self._cards[other_id]
            names, is_named = other_id in naming, other_id in card.supersedes
            if names != is_named:
                if names and not (other.shelf.in_repo and filed.shelf.is_personal):
                    yield other
            elif (
                other.shelf.is_personal == filed.shelf.is_personal
                and (other.card.created, other.id) > (card.created, filed.id)
                # Clocks differ and seconds tie, so a chain of names counts for more than dates.
                and (names or other_id not in self._ancestors(filed))
            ):
                yield other

    def _ancestors(self, filed: Filed) -> Iterator[str]:
        seen, waiting = set(), list(filed.card.supersedes)
        while waiting:
            if (card_id := waiting.pop()) not in seen:
                seen.add(card_id)
                yield card_id
                waiting += old.card.supersedes if (old := self.get(card_id)) else ()

    def successors(self, filed: Filed) -> Iterator[Filed]:
        for other in self.challengers(filed):
            overreaches = filed.card.is_protected and not other.card.is_protected
            if not other.shelf.is_pending and not overreaches:
                yield other

    def successor(self, filed: Filed) -> Filed | None:
        return next(self.successors(filed), None)

    def predecessors(self, filed: Filed) -> list[Filed]:
        """The cards that this one keeps out of recall."""
        rivals = filter(None, map(self.get, sorted(set(self._rivals(filed.card)))))
        return [other for other in rivals if filed in self.successors(other)]

    def standing(self, filed: Filed, now: float) -> Standing:
        if filed.shelf.is_pending:
            return "pending"
        if filed.card.status == "archived":
            return "archived"
        if (filed.card.key or filed.id in self._named_by) and self.successor(filed):
            return "superseded"
        return "expired" if now >= filed.lapses else "active"
