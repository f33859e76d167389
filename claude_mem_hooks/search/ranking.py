"""The cards nearest to a query, by keywords and by meaning, each with its evidence."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.search import gate
from claude_mem_hooks.search.bm25 import KeywordMatch
from claude_mem_hooks.search.entry import Passage
from claude_mem_hooks.search.index import Index, Mask
from claude_mem_hooks.search.query import Query, plain_words
from claude_mem_hooks.search.space import Vector

_KEYWORDS_PER_COSINE = 0.13
_PHRASES_IN_A_QUOTE = 2


@dataclass(frozen=True)
class Hit:
    stored: StoredCard
    passage: Passage
    evidence: gate.Evidence | None = None  # None when a rule chose it, such as being pinned
    odds: float = math.inf

    @property
    def score(self) -> float:
        return gate.score(self.odds)

    @property
    def knows_the_error(self) -> bool:
        evidence = self.evidence
        return evidence is not None and (evidence.error_line > 0 or evidence.identifier > 0.5)


def whole(index: Index, stored: StoredCard) -> Hit:
    return Hit(stored, index.passages[index.rows_of[stored.id].start])


def rank(index: Index, query: Query, vector: Vector | None, among: Mask) -> Iterator[Hit]:
    """Nearest first, one passage of each card. `among` marks the rows that may be returned."""
    if not among.any():
        return
    words = KeywordMatch(index, query, among)
    nearness = np.where(words.scores > 0, _KEYWORDS_PER_COSINE * words.scores, -np.inf)
    embedded = index.space.filled[: len(among)] & among & (vector is not None)
    specific = 0.0 if vector is None else gate.specificity(vector)
    if vector is not None and embedded.any():
        meaning = index.space.cosines(vector, len(among))
        # A card that waits for its vector is taken to be as near in meaning as in words.
        nearness = np.where(embedded, _KEYWORDS_PER_COSINE * words.scores + meaning, 3 * nearness)
    while nearness[row := int(nearness.argmax())] > -np.inf:
        stored, passage = index.owners[row], index.passages[row]
        assert stored
        evidence = gate.Evidence(
            keywords=float(words.scores[row]),
            identifier=words.identifier(row),
            error_line=_quoted_share(query, stored, passage),
            pasted=float(bool(query.errors or query.context)),
            crowd=words.crowd,
            meaning=float(meaning[row]) if embedded[row] else None,
            specific=specific,
        )
        yield Hit(stored, passage, evidence, gate.log_odds(evidence))
        rows = index.rows_of[stored.id]
        nearness[rows.start : rows.stop] = -np.inf


def _quoted_share(query: Query, stored: StoredCard, passage: Passage) -> float:
    if not query.phrases:
        return 0.0
    text = f"{stored.card.title}\n{stored.card.body[passage.start : passage.end]}"
    words = f" {' '.join(plain_words(text))} "
    return min(sum(phrase in words for phrase in query.phrases) / _PHRASES_IN_A_QUOTE, 1.0)
