"""BM25 over the index, scaled so that one rare word counts about 1 in a store of any size."""

import math

import numpy as np
from numpy.typing import NDArray

from claude_mem_hooks.recall.index import Index
from claude_mem_hooks.recall.query import Query
from claude_mem_hooks.recall.terms import term_id

# A store counts as holding this many unrelated cards more. Plain BM25 gives every word of a
# one-card store no weight.
UNSEEN_CARDS = 30
# Cards that go over the same ground add no new words, and no new chances of a false match.
_NEW_TERMS_PER_SUBJECT = 15
_K1, _B = 1.2, 0.4


class KeywordMatch:
    def __init__(self, index: Index, query: Query, among: NDArray[np.bool_]) -> None:
        found = index.postings.find(b"".join(map(term_id, query.weights)))
        kept = among[found.rows]
        terms, rows, counts = found.terms[kept], found.rows[kept], found.counts[kept]
        size = int(np.count_nonzero(among))
        subjects = min(size, index.postings.vocabulary / _NEW_TERMS_PER_SUBJECT)
        self.crowd = math.log1p(subjects)

        frequency = np.bincount(terms, minlength=len(query.weights))
        surprise = np.log((size + UNSEEN_CARDS) / (frequency + 0.5))
        rarity = surprise / math.log((subjects + UNSEEN_CARDS) / 1.5)
        weights = np.fromiter(query.weights.values(), float) * rarity
        lengths = index.lengths[: len(among)]
        relative_length = lengths[rows] * (size / max(float(lengths @ among), 1))
        saturation = counts * (_K1 + 1) / (counts + _K1 * (1 - _B + _B * relative_length))
        self.scores = np.bincount(rows, weights[terms] * saturation, len(among)).astype(float)

        is_name = np.fromiter((term in query.names for term in query.weights), bool)[terms]
        self._named_rows, self._name_rarity = rows[is_name], rarity[terms[is_name]]
        self._names_are_unknown = bool(query.names) and not is_name.any()

    def identifier(self, row: int) -> float:
        """How rare the rarest of the query's names in this row is; -1 when no row has any."""
        rarest = float(self._name_rarity[self._named_rows == row].max(initial=0))
        return -1.0 if self._names_are_unknown else min(rarest, 1.0)
