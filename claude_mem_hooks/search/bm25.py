"""Keyword search: an inverted index in arrays, and BM25 over it.

Scores are scaled to mean the same in a store of any size, and for a query of any length.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from claude_mem_hooks.search.entries import Passage
from claude_mem_hooks.search.query import Query
from claude_mem_hooks.text.tokens import FIRST_PAIR_ID, term_id

# Each passage is a row. These have one item for each row.
Mask = NDArray[np.bool_]
Scores = NDArray[np.float64]

# A store counts as holding this many more cards, all unrelated. Without them, the words of a
# one-card store would have no weight.
SIZE_PRIOR = 30
_K1, _B = 1.2, 0.4
# Cards that repeat a subject add no words, so the vocabulary says how many subjects there are.
_WORDS_PER_SUBJECT = 15
_QUERY_PADDING = 4  # words added to a query's length, so that one shared word is no perfect match
_SMALLEST_SEGMENT, _SEGMENT_RATIO = 32, 8


class _Segment:
    """The postings of consecutive rows, sorted by term."""

    def __init__(self, passages: Sequence[Passage], first_row: int) -> None:
        self.first_row, self.size = first_row, len(passages)
        terms = np.frombuffer(b"".join([passage.terms for passage in passages]), np.uint64)
        counts = np.frombuffer(b"".join([passage.counts for passage in passages]), np.uint8)
        rows = np.arange(first_row, first_row + len(passages), dtype=np.int32)
        order = np.argsort(terms)
        self.rows = rows.repeat([len(passage.counts) for passage in passages])[order]
        self.counts = counts[order]
        self._terms, sizes = np.unique(terms, return_counts=True)
        self._starts = np.r_[0, sizes.cumsum()]
        self.vocabulary = int(self._terms.searchsorted(np.uint64(FIRST_PAIR_ID)))

    def find(self, terms: NDArray[np.uint64]) -> list[slice]:
        """Each term's part of `rows` and `counts`."""
        starts = self._starts[self._terms.searchsorted(terms)].tolist()
        ends = self._starts[self._terms.searchsorted(terms, "right")].tolist()
        return list(map(slice, starts, ends))


class Postings:
    """A few segments, each far smaller than the one before, so that a new card sorts few rows."""

    def __init__(self) -> None:
        self.lengths = np.zeros(0, np.float32)  # of each row, in terms
        self._segments: list[_Segment] = []

    @property
    def vocabulary(self) -> int:
        """About how many different words there are."""
        return max((segment.vocabulary for segment in self._segments), default=0)

    def extend(self, passages: Sequence[Passage]) -> None:
        """Index the new rows. `passages` holds all rows, old and new."""
        first, segments = len(self.lengths), self._segments
        if first == len(passages):
            return
        lengths = np.array([sum(passage.counts) for passage in passages[first:]], np.float32)
        self.lengths = np.append(self.lengths, lengths)
        while segments and segments[-1].size <= max(
            _SMALLEST_SEGMENT, _SEGMENT_RATIO * (len(passages) - first)
        ):
            first = segments.pop().first_row
        segments.append(_Segment(passages[first:], first))

    def find(
        self, terms: Sequence[str]
    ) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float32]]:
        """Three columns, with an item for each match: the term's position, the row, the count."""
        ids = np.frombuffer(b"".join(map(term_id, terms)), np.uint64)
        positions, rows, counts = [], [], []
        for segment in self._segments:
            for position, part in enumerate(segment.find(ids)):
                if part.start < part.stop:
                    positions.append(position)
                    rows.append(segment.rows[part])
                    counts.append(segment.counts[part])
        return (
            np.array(positions, np.intp).repeat([len(each) for each in rows]),
            np.concatenate([np.zeros(0, np.intp), *rows]),
            np.concatenate([np.zeros(0, np.float32), *counts]),
        )


class KeywordMatch:
    """How well each row matches a query. Rows that are not `among` those searched score 0."""

    def __init__(self, postings: Postings, query: Query, among: Mask) -> None:
        terms, rows, counts = postings.find(list(query.weights))
        size = max(int(np.count_nonzero(among)), 1)
        subjects = min(size, postings.vocabulary / _WORDS_PER_SUBJECT)
        frequencies = np.bincount(terms, among[rows], len(query.weights))
        idf = np.log((size + SIZE_PRIOR) / (frequencies + 0.5))
        rarity = idf / math.log((subjects + SIZE_PRIOR) / 1.5)  # 1 for a rare word

        # The sum of chance matches grows with the query's length.
        scale = 1 / math.sqrt(query.length + _QUERY_PADDING)
        weights = np.fromiter(query.weights.values(), float) * rarity * scale
        mean_length = max(float(postings.lengths @ among), 1) / size
        damping = postings.lengths * (_K1 * _B / mean_length) + _K1 * (1 - _B)
        parts = ((_K1 + 1) * weights).astype(np.float32)[terms] * counts / (counts + damping[rows])
        self.scores: Scores = np.bincount(rows, parts, len(among)) * among.astype(float)

        is_name = np.array([term in query.names for term in query.weights], bool)
        matches = np.flatnonzero(is_name[terms])
        self._name_rows, self._name_rarity = rows[matches], rarity[terms[matches]]

    def identifier(self, row: int) -> float:
        """Up to 1: how rare the rarest of the query's names in this row is."""
        if not self._name_rows.size:
            return 0.0
        return min(float(self._name_rarity[self._name_rows == row].max(initial=0)), 1.0)
