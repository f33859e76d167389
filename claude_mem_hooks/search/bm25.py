"""BM25 over the index, scaled to mean the same in a store of any size, for a text of any length."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from claude_mem_hooks.search.gate import UNSEEN_CARDS
from claude_mem_hooks.search.index import Index, Mask
from claude_mem_hooks.search.postings import Matches
from claude_mem_hooks.search.query import Query
from claude_mem_hooks.text.tokens import term_id

Scores = NDArray[np.float64]  # one for each row
# Cards that go over the same ground add no new words, and no new chances of a false match.
_NEW_TERMS_PER_SUBJECT = 15
_K1, _B = 1.2, 0.4
_SHORTEST_QUERY = 4  # words; so that one shared word is not a perfect match


class KeywordMatch:
    def __init__(self, index: Index, query: Query, among: Mask) -> None:
        self._query = query
        self._found = found = index.postings.find(b"".join(map(term_id, query.weights)))
        size = max(int(np.count_nonzero(among)), 1)
        subjects = min(size, index.postings.vocabulary / _NEW_TERMS_PER_SUBJECT)
        holders = found.count_by_term(among[found.rows], len(query.weights))
        surprise = np.log((size + UNSEEN_CARDS) / (holders + 0.5))
        self._rarity = surprise / math.log((subjects + UNSEEN_CARDS) / 1.5)  # 1 for a rare word

        # The sum of chance matches grows with the query's length.
        scale = 1 / math.sqrt(query.length + _SHORTEST_QUERY)
        weights = np.fromiter(query.weights.values(), float) * self._rarity * scale
        self.scores = _bm25(found, weights, index.lengths[: len(among)], among, size)

    def identifier(self, row: int) -> float:
        """How rare the rarest of the query's names in this row is."""
        if not self._query.names:
            return 0.0
        rows, rarity = self._name_matches
        return min(float(rarity[rows == row].max(initial=0)), 1.0)

    @cached_property
    def _name_matches(self) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        found = self._found
        is_name = np.array([term in self._query.names for term in self._query.weights], bool)
        rarity = self._rarity[found.terms].repeat(found.sizes * is_name[found.terms])
        return found.rows[found.spread(is_name)], rarity


def _bm25(
    found: Matches, weights: Scores, lengths: NDArray[np.float32], among: Mask, size: int
) -> Scores:
    mean_length = max(float(lengths @ among), 1) / size
    # In place and in single precision: a pasted error matches a large store 100,000 times.
    parts = lengths[found.rows]
    parts *= _K1 * _B / mean_length
    parts += _K1 * (1 - _B)
    parts += found.counts
    np.divide(found.counts, parts, out=parts)
    parts *= found.spread(((_K1 + 1) * weights).astype(np.float32))
    scores: Scores = np.bincount(found.rows, parts, len(among)) * among.astype(float)
    return scores
