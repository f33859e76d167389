"""Choosing cards: for a search, for a prompt, for a file."""

import os
import time
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from claude_mem_hooks.cards import lifecycle
from claude_mem_hooks.cards.catalog import Filed
from claude_mem_hooks.recall import query as queries
from claude_mem_hooks.recall import ranking
from claude_mem_hooks.recall.index import Index
from claude_mem_hooks.recall.ranking import Hit
from claude_mem_hooks.settings import Settings
from claude_mem_hooks.state.prompts import NOTHING, Given
from claude_mem_hooks.views import Verdict
from claude_mem_hooks.workspace import Workspace

if TYPE_CHECKING:
    from claude_mem_hooks.recall.embedding.encoder import Encoder

GIVEN = "given"
PROMPT_TOKENS, _SEARCH_TOKENS = 48, 128  # embedded; a prompt has about 5 ms for it
_RUNNERS_UP, _MOST_LOOKED_AT = 3, 60
# In log-odds: a card this far behind the best is a near miss, unless it is sure by itself.
_MARGIN, _SURE = 1.0, 2.5
_LEAST_MEANING_TO_LIST = 0.25


class Recaller:
    """One request's view of the index. Use it while holding `index.lock`."""

    def __init__(
        self, workspace: Workspace, settings: Settings, index: Index, encoder: "Encoder | None"
    ) -> None:
        self.workspace, self.index, self._encoder = workspace, index, encoder
        self.settings = settings
        self.now = time.time()
        self._muted = set(workspace.marks.muted())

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
        count, outcomes = self.settings.recall_count, dict(objections)
        eligible = [hit for hit in candidates if hit.filed.id not in outcomes]
        if threshold:
            best = max((hit.odds for hit in eligible), default=0)
            for hit in eligible:
                if hit.score < threshold:
                    outcomes[hit.filed.id] = "below the threshold"
                elif hit.odds < min(best - _MARGIN, _SURE):
                    outcomes[hit.filed.id] = "far behind the best card"
            eligible = [hit for hit in eligible if hit.filed.id not in outcomes]
            eligible.sort(key=lambda hit: -hit.odds - 2 * self.weight(hit.filed))
        chosen: list[Hit] = []
        for hit in eligible:
            if given.has(hit.filed.id, hit.filed.card.text):
                outcomes[hit.filed.id] = "already given in this session"
            elif _sums_up(hit.filed, [other.filed for other in eligible]):
                outcomes[hit.filed.id] = "its facts have cards of their own"
            elif len(chosen) == count:
                outcomes[hit.filed.id] = "past recall_count"
            else:
                chosen.append(hit)
        return chosen, [
            Verdict(hit.filed.id, round(hit.score, 3), outcomes.get(hit.filed.id, GIVEN))
            for hit in candidates
        ]

    def citing(self, paths: Collection[str], given: Given) -> list[Hit]:
        ids = {card_id for path in paths for card_id in self.index.citing.get(path, ())}
        cards = (self.index.catalog.get(card_id) for card_id in ids)
        lasting = [filed for filed in cards if filed and filed.card.type != "session"]
        new = [filed for filed in lasting if not given.has(filed.id, filed.card.text)]
        return self.best_of(new, self.settings.recall_count)

    def best_of(self, cards: Collection[Filed], count: int) -> list[Hit]:
        """Of the cards that still hold, those that count most."""
        holding = sorted(
            filter(self.holds, cards), key=lambda filed: (-self.weight(filed), filed.id)
        )
        return [ranking.whole(self.index, filed) for filed in holding[:count]]

    def weight(self, filed: Filed) -> float:
        mark = self.workspace.marks.of(filed.id)
        return lifecycle.weight(filed, mark, self.now, self.settings.half_life_days)

    def holds(self, filed: Filed | None) -> bool:
        if filed is None or filed.id in self._muted:
            return False
        return self.index.catalog.standing(filed, self.now) == "active"

    def in_scope(self, filed: Filed, folder: str) -> bool:
        """A card holds in its scope and above it. A scope that is no folder here limits nothing."""
        scope, checkout = filed.card.scope, self.workspace.checkout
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
                objections[hit.filed.id] = objection
            if len(hits) - len(objections) == self.settings.recall_count + _RUNNERS_UP:
                break
        return _passed_on(hits, objections), objections

    def _objection(self, hit: Hit, query: queries.Query, folder: str) -> str:
        card = hit.filed.card
        if hit.filed.id in self._muted:
            return "muted"
        named = (hit.evidence and hit.evidence.identifier > 0) or card.scope in query.question
        if not named and not self.in_scope(hit.filed, folder):
            return f"belongs to {card.scope}"
        retells = card.links if card.type == "session" and not card.is_protected else []
        if not all(self.holds(self.index.catalog.get(link)) for link in retells):
            return "retells a fact that no longer holds"
        return ""

    def _rank(
        self, query: queries.Query, tokens: int, *, everything: bool = False
    ) -> Iterator[Hit]:
        among = self.index.present() if everything else self.index.recallable(self.now)
        vector = self._encoder.encode(query.text, tokens) if self._encoder and query.text else None
        return ranking.rank(self.index, query, vector, among)


def _is_worth_listing(hit: Hit) -> bool:
    assert hit.evidence
    return hit.evidence.keywords > 0 or (hit.evidence.meaning or 0) > _LEAST_MEANING_TO_LIST


def _passed_on(hits: list[Hit], objections: dict[str, str]) -> list[Hit]:
    """A session card only links to its facts, so the nearest of them takes over its score."""
    by_id = {hit.filed.id: hit for hit in hits}
    for hit in hits:
        if hit.filed.card.type != "session" or hit.filed.id in objections:
            continue
        linked = (by_id[link] for link in hit.filed.card.links if link in by_id)
        if (nearest := max(linked, key=lambda fact: fact.odds, default=hit)).odds < hit.odds:
            by_id[nearest.filed.id] = replace(nearest, odds=hit.odds)
    return list(by_id.values())


def _sums_up(filed: Filed, others: list[Filed]) -> bool:
    card = filed.card
    return card.type == "session" and any(
        other.card.type != "session"
        and (other.id in card.links or (card.source and other.card.source == card.source))
        for other in others
    )
