"""One request's view of the index: what holds for this user here, and what is near a query."""

import os
import time
from collections.abc import Collection, Iterable
from functools import cached_property
from itertools import islice
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from claude_mem_hooks.cards.catalog import StoredCard, weight
from claude_mem_hooks.config import Settings
from claude_mem_hooks.project import run_git
from claude_mem_hooks.search import query as queries
from claude_mem_hooks.search import rank
from claude_mem_hooks.search.focus import Focus
from claude_mem_hooks.search.index import Index, Mask
from claude_mem_hooks.search.rank import Embed, Hit, Ranking
from claude_mem_hooks.workspace import Workspace

if TYPE_CHECKING:
    from claude_mem_hooks.search.embedding.encoder import Encoder

PROMPT_TOKENS, _SEARCH_TOKENS = 48, 128  # embedded; a prompt has about 5 ms for it
_LEAST_MEANING_TO_LIST = 0.25


class Retriever:
    """Use it while holding `index.lock`. `cwd` is where the session stands."""

    def __init__(
        self,
        workspace: Workspace,
        settings: Settings,
        index: Index,
        encoder: "Encoder | None",
        cwd: str = "",
    ) -> None:
        self.workspace, self.settings, self.index = workspace, settings, index
        self._encoder, self.cwd = encoder, cwd
        self.now = time.time()

    def search(self, text: str, limit: int, *, everything: bool = False) -> list[Hit]:
        query = queries.parse(text)
        among = self.index.present() if everything else self.index.recallable(self.now)
        hits = Ranking(self.index, query, among, self.embed(query, _SEARCH_TOKENS))
        return sorted(filter(is_worth_listing, islice(hits, limit)), key=lambda hit: -hit.odds)

    def embed(self, query: queries.Query, tokens: int = PROMPT_TOKENS) -> Embed | None:
        if not self._encoder or not query.text:
            return None
        vector = self._encoder.encode(query.text, tokens)
        return lambda: vector

    @cached_property
    def facts(self) -> Mask:
        """The rows that a prompt may get. Summaries only answer questions about the past."""
        return self.index.recallable(self.now) & ~self.index.summary_rows

    def rank(self, focus: Focus) -> Ranking:
        earlier = focus.earlier_scores(self.index, self.facts)
        return Ranking(self.index, focus.query, self.facts, focus.embed, earlier)

    def best_of(self, cards: Collection[StoredCard], count: int) -> list[Hit]:
        """Of the cards that still hold, those that count most."""
        weights = self.weights(list(cards))
        by_weight = sorted(cards, key=lambda stored: (-weights[stored], stored.id))
        best = islice(filter(self.holds, by_weight), count)
        return [rank.whole(self.index, stored) for stored in best]

    def weights(self, cards: list[StoredCard]) -> dict[StoredCard, float]:
        if len(cards) < 2:
            return dict.fromkeys(cards, 1)
        usages = self.workspace.usage.of_each([stored.id for stored in cards])
        return {
            stored: weight(stored, usage, self.now, self.settings.half_life_days)
            for stored, usage in zip(cards, usages, strict=True)
        }

    def is_own(self, stored: StoredCard) -> bool:
        return not stored.store.in_repo or bool(self.workspace.usage.of(stored.id).written)

    def is_on(self, branch: str) -> bool:
        """True also when either branch is unknown."""
        return not branch or self._branch in (branch, "")

    @cached_property
    def _branch(self) -> str:
        """Empty with a detached HEAD or without Git. With reftable, only Git can read the name."""
        found = self.workspace.checkout
        if not found or not found.git_dir:
            return ""
        return found.branch() or (run_git(found.root, "branch", "--show-current") or "").strip()

    @cached_property
    def muted(self) -> set[str]:
        return set(self.workspace.usage.muted())

    def holds(self, stored: StoredCard) -> bool:
        is_active = self.index.catalog.status(stored, self.now) == "active"
        return is_active and stored.id not in self.muted

    def usable(self, cards: Iterable[StoredCard]) -> list[StoredCard]:
        """Of the cards that a rule has picked, those that may be given here."""
        facts = (stored for stored in cards if stored.card.type != "session")
        return sorted((s for s in facts if self.holds(s) and self.in_scope(s)), key=lambda s: s.id)

    @cached_property
    def _folder(self) -> str:
        return self.workspace.relative(self.cwd)

    def in_scope(self, stored: StoredCard) -> bool:
        """A card holds in its scope and above it. A scope that is no folder here limits nothing."""
        scope, checkout = stored.card.scope, self.workspace.checkout
        if not scope or not checkout:
            return True
        here, there = PurePosixPath(self._folder), PurePosixPath(scope)
        related = here.is_relative_to(there) or there.is_relative_to(here)
        return related or not os.path.isdir(checkout.root / scope)


def is_worth_listing(hit: Hit) -> bool:
    assert hit.evidence
    return hit.evidence.keywords > 0 or (hit.evidence.meaning or 0) > _LEAST_MEANING_TO_LIST
