"""The cards nearest to a query, by keywords and by meaning, each with its evidence."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from claude_mem_hooks.cards.catalog import Filed
from claude_mem_hooks.recall import gate
from claude_mem_hooks.recall.entry import Passage
from claude_mem_hooks.recall.index import Index
from claude_mem_hooks.recall.query import Query, plain_words
from claude_mem_hooks.recall.terms import term_id

Vector = NDArray[np.float32]
Mask = NDArray[np.bool_]

_K1, _B = 1.2, 0.4
# A store counts as holding this many unrelated cards more. Plain BM25 gives every word of a
# one-card store no weight, and that card would be its own mean.
_UNSEEN_CARDS = 30
_STORE_MEAN_SHARE = 0.5
_KEYWORDS_PER_COSINE = 0.13
_PHRASES_IN_A_QUOTE = 2


@dataclass(frozen=True)
class Hit:
    filed: Filed
    passage: Passage
    evidence: gate.Evidence | None = None  # None when a rule chose it, such as being pinned
    odds: float = math.inf
    nearness: float = 0  # the plain ranking

    @property
    def score(self) -> float:
        return gate.score(self.odds)

    @property
    def knows_the_error(self) -> bool:
        evidence = self.evidence
        return evidence is not None and (evidence.error_line > 0 or evidence.identifier > 0.5)


def whole(index: Index, filed: Filed) -> Hit:
    return Hit(filed, index.passages[index.rows_of[filed.id].start])


def crowd(rows: int) -> float:
    return math.log1p(rows / _UNSEEN_CARDS)


def rank(index: Index, query: Query, vector: Vector | None, among: Mask) -> Iterator[Hit]:
    """Nearest first, one passage of each card. `among` marks the rows that may be returned."""
    size = int(np.count_nonzero(among))
    if not size:
        return
    keywords, named = _keyword_scores(index, query, among, size)
    nearness = np.where(keywords > 0, _KEYWORDS_PER_COSINE * keywords, -np.inf)
    embedded = index.has_vector[: len(among)] & among & (vector is not None)
    specific = 0.0
    if vector is not None:
        meaning, specific = _cosines(index, vector), gate.specificity(vector)
        # A card that waits for its vector is taken to be as near in meaning as in words.
        nearness = np.where(embedded, _KEYWORDS_PER_COSINE * keywords + meaning, 3 * nearness)
    unknown_name = -1.0 if query.names and not named.any() else 0.0
    while nearness[row := int(nearness.argmax())] > -np.inf:
        filed, passage = index.owners[row], index.passages[row]
        assert filed
        evidence = gate.Evidence(
            keywords=float(keywords[row]),
            identifier=float(named[row]) + unknown_name,
            error_line=_quoted_share(query, filed, passage),
            pasted=float(bool(query.errors or query.context)),
            crowd=crowd(size),
            meaning=float(meaning[row]) if embedded[row] else None,
            specific=specific,
        )
        yield Hit(filed, passage, evidence, gate.log_odds(evidence), float(nearness[row]))
        rows = index.rows_of[filed.id]
        nearness[rows.start : rows.stop] = -np.inf


def _keyword_scores(
    index: Index, query: Query, among: Mask, size: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """For each row its BM25, and the rarity of the rarest identifier it shares with the query."""
    found = index.postings.find(b"".join(map(term_id, query.weights)))
    kept = among[found.rows]
    terms, rows, counts = found.terms[kept], found.rows[kept], found.counts[kept]
    frequency = np.bincount(terms, minlength=len(query.weights))
    padded = size + _UNSEEN_CARDS
    rarity = np.log(padded / (frequency + 0.5)) / math.log(padded / 1.5)
    lengths = index.lengths[: len(among)]
    relative_length = lengths[rows] * (size / max(float(lengths @ among), 1))
    saturation = counts * (_K1 + 1) / (counts + _K1 * (1 - _B + _B * relative_length))
    weights = np.fromiter(query.weights.values(), float) * rarity
    named = np.zeros(len(among))
    if query.names:
        is_name = np.fromiter((term in query.names for term in query.weights), bool)[terms]
        np.maximum.at(named, rows[is_name], rarity[terms[is_name]])
    return np.bincount(rows, weights[terms] * saturation, len(among)).astype(float), named


def _cosines(index: Index, vector: Vector) -> Vector:
    """Seen from between the mean prompt and the mean card, so a shared domain counts less."""
    vectors = index.vectors[: len(index.owners)]
    if index.centred is None:
        origin = gate.landmarks()[0]
        count = np.count_nonzero(index.has_vector)
        shift = (index.vector_sum - count * origin) / (count + _UNSEEN_CARDS)
        centre = (origin + _STORE_MEAN_SHARE * shift).astype(np.float32)
        index.centred = (
            centre,
            np.sqrt(np.maximum(1 - 2 * (vectors @ centre) + centre @ centre, 1e-6)),
        )
    centre, distances = index.centred
    direction = (vector - centre) / np.linalg.norm(vector - centre)
    cosines: Vector = (vectors @ direction - centre @ direction) / distances
    return cosines


def _quoted_share(query: Query, filed: Filed, passage: Passage) -> float:
    if not query.phrases:
        return 0.0
    text = f"{filed.card.title}\n{filed.card.body[passage.start : passage.end]}"
    words = f" {' '.join(plain_words(text))} "
    return min(sum(phrase in words for phrase in query.phrases) / _PHRASES_IN_A_QUOTE, 1.0)
