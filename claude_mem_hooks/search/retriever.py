"""Choosing cards: for a search, for a prompt, for a file."""

import os
import re
import time
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from claude_mem_hooks import files
from claude_mem_hooks.cards import lifecycle
from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.db.prompts import NOTHING, Given
from claude_mem_hooks.search import query as queries
from claude_mem_hooks.search import ranking, summaries
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.search.ranking import Hit
from claude_mem_hooks.settings import Settings
from claude_mem_hooks.text.similarity import disagree, statement
from claude_mem_hooks.views import Verdict
from claude_mem_hooks.workspace import Workspace

if TYPE_CHECKING:
    from claude_mem_hooks.search.embedding.encoder import Encoder

GIVEN = "given"
PROMPT_TOKENS, _SEARCH_TOKENS = 48, 128  # embedded; a prompt has about 5 ms for it
_RUNNERS_UP, _MOST_LOOKED_AT = 3, 60
# In log-odds: a card this far behind the best is a near miss, unless it is sure by itself.
_MARGIN, _SURE = 1.0, 2.5
_LEAST_MEANING_TO_LIST = 0.25
_LONGEST_RIVAL = 600


class Retriever:
    """One request's view of the index. Use it while holding `index.lock`."""

    def __init__(
        self, workspace: Workspace, settings: Settings, index: Index, encoder: "Encoder | None"
    ) -> None:
        self.workspace, self.index, self._encoder = workspace, index, encoder
        self.settings = settings
        self.now = time.time()
        self._muted = set(workspace.usage.muted())

    def search(self, text: str, limit: int, *, everything: bool = False) -> list[Hit]:
        hits = self._rank(queries.parse(text), _SEARCH_TOKENS, everything=everything)
        return sorted(filter(_is_worth_listing, islice(hits, limit)), key=lambda hit: -hit.odds)

    def choose(
        self, query: queries.Query, folder: str = "", given: Given = NOTHING
    ) -> tuple[list[Hit], list[Verdict]]:
        """The cards for a prompt typed in `folder`, and what became of each candidate."""
        threshold = self.settings.recall_threshold
        found = self.candidates(query, folder) if query.has_topic or not threshold else ([], {})
        return self.select(query, *found, threshold, given)

    def select(
        self,
        query: queries.Query,
        candidates: list[Hit],
        objections: dict[str, str],
        threshold: float,
        given: Given = NOTHING,
    ) -> tuple[list[Hit], list[Verdict]]:
        if threshold and not query.has_topic:
            return [], []
        outcomes = dict(objections)
        eligible = [hit for hit in candidates if hit.stored.id not in outcomes]
        if threshold:
            outcomes |= _near_misses(eligible, threshold)
            passed = [hit for hit in eligible if hit.stored.id not in outcomes]
            weights = self._weights([hit.stored for hit in passed])
            eligible = sorted(passed, key=lambda hit: -hit.odds - 2 * weights[hit.stored])
        chosen: list[Hit] = []
        for hit in eligible:
            if not is_news(hit.stored, given):
                outcomes[hit.stored.id] = "already given in this session"
            elif summaries.is_told_by(hit.stored, [other.stored for other in eligible]):
                outcomes[hit.stored.id] = "its facts have cards of their own"
            elif len(chosen) == self.settings.recall_count:
                outcomes[hit.stored.id] = "past recall_count"
            else:
                chosen.append(hit)
        others = [
            h for h in candidates if h.stored.id not in objections and is_news(h.stored, given)
        ]
        outcomes |= {hit.stored.id: "past recall_count" for hit in chosen}
        chosen = _with_rivals(chosen, others)[: self.settings.recall_count]
        outcomes |= {hit.stored.id: GIVEN for hit in chosen}
        return chosen, [
            Verdict(hit.stored.id, round(hit.score, 3), outcomes.get(hit.stored.id, GIVEN))
            for hit in candidates
        ]

    def citing(self, paths: Collection[str], given: Given) -> list[Hit]:
        cards = {stored for path in paths for stored in self.index.catalog.citing(path)}
        new = [
            stored for stored in cards if stored.card.type != "session" and is_news(stored, given)
        ]
        return self.best_of(new, self.settings.recall_count)

    def best_of(self, cards: Collection[StoredCard], count: int) -> list[Hit]:
        """Of the cards that still hold, those that count most."""
        weights = self._weights(list(cards))
        by_weight = sorted(cards, key=lambda stored: (-weights[stored], stored.id))
        best = islice(filter(self.holds, by_weight), count)
        return [ranking.whole(self.index, stored) for stored in best]

    def _weights(self, cards: list[StoredCard]) -> dict[StoredCard, float]:
        marks = self.workspace.usage.of_each([stored.id for stored in cards])
        return {
            stored: lifecycle.weight(stored, mark, self.now, self.settings.half_life_days)
            for stored, mark in zip(cards, marks, strict=True)
        }

    def holds(self, stored: StoredCard | None) -> bool:
        if stored is None or stored.id in self._muted:
            return False
        return self.index.catalog.status(stored, self.now) == "active"

    def in_scope(self, stored: StoredCard, folder: str) -> bool:
        """A card holds in its scope and above it. A scope that is no folder here limits nothing."""
        scope, checkout = stored.card.scope, self.workspace.checkout
        if not scope or not checkout:
            return True
        here, there = PurePosixPath(folder), PurePosixPath(scope)
        related = here.is_relative_to(there) or there.is_relative_to(here)
        return related or not os.path.isdir(checkout.root / scope)

    def candidates(self, query: queries.Query, folder: str) -> tuple[list[Hit], dict[str, str]]:
        """Enough hits to choose from, and the objections to those among them that cannot be."""
        hits: list[Hit] = []
        objections: dict[str, str] = {}
        for hit in islice(self._rank(query, PROMPT_TOKENS), _MOST_LOOKED_AT):
            hits.append(hit)
            if objection := self._objection(hit, query, folder):
                objections[hit.stored.id] = objection
            if len(hits) - len(objections) == self.settings.recall_count + _RUNNERS_UP:
                break
        return summaries.pass_on_scores(hits, objections), objections

    def _objection(self, hit: Hit, query: queries.Query, folder: str) -> str:
        card = hit.stored.card
        if hit.stored.id in self._muted:
            return "muted"
        if not self.in_scope(hit.stored, folder) and not _is_asked_for(hit, query):
            return f"belongs to {card.scope}"
        if not all(self.holds(self.index.catalog.get(fact)) for fact in summaries.retold(card)):
            return "retells a fact that no longer holds"
        return ""

    def _rank(
        self, query: queries.Query, tokens: int, *, everything: bool = False
    ) -> Iterator[Hit]:
        among = self.index.present() if everything else self.index.recallable(self.now)
        vector = self._encoder.encode(query.text, tokens) if self._encoder and query.text else None
        return ranking.rank(self.index, query, vector, among)


def is_news(stored: StoredCard, given: Given) -> bool:
    """A card whose text has changed since it was given is news again."""
    return stored.id not in given or given[stored.id] != files.digest(stored.card.text)


def _with_rivals(chosen: list[Hit], others: list[Hit]) -> list[Hit]:
    """A card comes with those that disagree with it, the newer first, whatever their scores."""
    found: dict[str, Hit] = {}
    for hit in chosen:
        group = [hit, *(other for other in others if _disagree(hit.stored, other.stored))]
        for member in sorted(group, key=lambda each: -each.stored.date):
            found.setdefault(member.stored.id, member)
    return list(found.values())


def _disagree(one: StoredCard, other: StoredCard) -> bool:
    cards = one.card, other.card
    if one is other or any(c.type == "session" or len(c.body) > _LONGEST_RIVAL for c in cards):
        return False
    return disagree(*(statement(card.body or card.title) for card in cards))


def _is_worth_listing(hit: Hit) -> bool:
    assert hit.evidence
    return hit.evidence.keywords > 0 or (hit.evidence.meaning or 0) > _LEAST_MEANING_TO_LIST


def _near_misses(hits: list[Hit], threshold: float) -> dict[str, str]:
    """The cards that the gate holds back, and why."""
    least_odds = min(max((hit.odds for hit in hits), default=0) - _MARGIN, _SURE)
    behind = {hit.stored.id: "far behind the best card" for hit in hits if hit.odds < least_odds}
    return behind | {hit.stored.id: "below the threshold" for hit in hits if hit.score < threshold}


def _is_asked_for(hit: Hit, query: queries.Query) -> bool:
    """The prompt has a name from the card, or its scope: `api`, though not in `rapid`."""
    scope = rf"(?<![\w-]){re.escape(hit.stored.card.scope)}(?![\w-])"
    has_name = hit.evidence is not None and hit.evidence.identifier > 0
    return has_name or re.search(scope, query.question, re.ASCII) is not None
