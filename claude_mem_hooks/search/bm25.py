"""BM25 over the index, scaled so that one rare word counts about 1 in a store of any size."""

import math

import numpy as np
from numpy.typing import NDArray

from claude_mem_hooks.search.gate import UNSEEN_CARDS
from claude_mem_hooks.search.index import Index, Mask
from claude_mem_hooks.search.postings import Matches
from claude_mem_hooks.search.query import Query
from claude_mem_hooks.text.terms import term_id

# Cards that go over the same ground add no new words, and no new chances of a false match.
_NEW_TERMS_PER_SUBJECT = 15
_K1, _B = 1.2, 0.4


class KeywordMatch:
    def __init__(self, index: Index, query: Query, among: Mask) -> None:
        terms = list(query.weights)
        found = index.postings.find(b"".join(map(term_id, terms)))
        size = int(np.count_nonzero(among))
        subjects = min(size, index.postings.vocabulary / _NEW_TERMS_PER_SUBJECT)
        self.crowd = math.log1p(subjects)

        holders = found.count_by_term(among[found.rows], len(terms))
        surprise = np.log((size + UNSEEN_CARDS) / (holders + 0.5))
        rarity = surprise / math.log((subjects + UNSEEN_CARDS) / 1.5)
        weights = np.fromiter(query.weights.values(), float) * rarity
        self.scores = _bm25(found, weights, index.lengths[: len(among)], among)

        is_known_name = np.array([term in query.names for term in terms], bool) & (holders > 0)
        self._named_rows = found.rows[found.spread(is_known_name)]
        self._name_rarity = rarity[found.terms].repeat(found.sizes * is_known_name[found.terms])
        self._names_are_unknown = bool(query.names) and not is_known_name.any()

    def identifier(self, row: int) -> float:
        """How rare the rarest of the query's names in this row is; -1 when no row has any."""
        rarest = float(self._name_rarity[self._named_rows == row].max(initial=0))
        return -1.0 if self._names_are_unknown else min(rarest, 1.0)


def _bm25(
    found: Matches, weights: NDArray[np.float64], lengths: NDArray[np.float32], among: Mask
) -> NDArray[np.float64]:
    mean_length = max(float(lengths @ among), 1) / int(np.count_nonzero(among))
    # In place and in single precision: a pasted error matches a large store 100,000 times.
    parts = lengths[found.rows]
    parts *= _K1 * _B / mean_length
    parts += _K1 * (1 - _B)
    parts += found.counts
    np.divide(found.counts, parts, out=parts)
    parts *= found.spread(((_K1 + 1) * weights).astype(np.float32))
    scores: NDArray[np.float64] = np.bincount(found.rows, parts, len(among)) * among.astype(float)
    return scores
