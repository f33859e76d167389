"""An inverted index in arrays: one large sorted segment, and a small one for recent rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from claude_mem_hooks.recall.entry import Passage
from claude_mem_hooks.recall.terms import FIRST_PAIR_ID

_MOST_RECENT_ROWS = 256


@dataclass(frozen=True)
class Matches:
    """One item for each occurrence of a wanted term in a row."""

    terms: NDArray[np.intp]  # positions among the wanted terms
    rows: NDArray[np.int32]
    counts: NDArray[np.uint8]


class _Segment:
    def __init__(self, passages: Sequence[Passage], first_row: int) -> None:
        terms = np.frombuffer(b"".join([passage.terms for passage in passages]), np.uint64)
        counts = np.frombuffer(b"".join([passage.counts for passage in passages]), np.uint8)
        rows = np.arange(first_row, first_row + len(passages), dtype=np.int32)
        sizes = np.array([len(passage.counts) for passage in passages], np.intp)
        order = np.argsort(terms)
        self.rows, self.counts = np.repeat(rows, sizes)[order], counts[order]
        terms = terms[order]
        firsts = np.flatnonzero(np.r_[True, terms[1:] != terms[:-1]][: len(terms)])
        self.terms, self.starts = terms[firsts], np.r_[firsts, len(terms)]
        self.words = int(self.terms.searchsorted(np.uint64(FIRST_PAIR_ID)))

    def find(self, wanted: NDArray[np.uint64]) -> Matches:
        starts = self.starts[self.terms.searchsorted(wanted)]
        sizes = self.starts[self.terms.searchsorted(wanted, "right")] - starts
        terms = np.arange(len(wanted)).repeat(sizes)
        places = np.arange(len(terms)) + (starts - sizes.cumsum() + sizes)[terms]
        return Matches(terms, self.rows[places], self.counts[places])


class Postings:
    def __init__(self) -> None:
        self._settled = self._recent = _Segment([], 0)
        self._settled_rows = 0

    @property
    def vocabulary(self) -> int:
        """About how many different words there are."""
        return max(self._settled.words, self._recent.words)

    def extend(self, passages: Sequence[Passage]) -> None:
        """`passages` are all rows so far; those seen before must not have moved."""
        if not self._settled_rows or len(passages) - self._settled_rows > _MOST_RECENT_ROWS:
            self._settled, self._settled_rows = _Segment(passages, 0), len(passages)
        self._recent = _Segment(passages[self._settled_rows :], self._settled_rows)

    def find(self, term_ids: bytes) -> Matches:
        wanted = np.frombuffer(term_ids, np.uint64)
        settled = self._settled.find(wanted)
        if not len(self._recent.terms):
            return settled
        recent = self._recent.find(wanted)
        return Matches(
            np.concatenate([settled.terms, recent.terms]),
            np.concatenate([settled.rows, recent.rows]),
            np.concatenate([settled.counts, recent.counts]),
        )
