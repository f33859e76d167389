"""An inverted index in arrays: a few sorted segments, each far smaller than the one before."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from claude_mem_hooks.search.entry import Passage
from claude_mem_hooks.text.tokens import FIRST_PAIR_ID

_SMALLEST_SEGMENT, _SIZE_RATIO = 32, 8


# A wanted term's position, the rows of one segment that hold it, and how often each does.
_Run = tuple[int, NDArray[np.int32], NDArray[np.uint8]]


class Matches:
    """`rows` and `counts` have an item for each term in each row; they come in runs of one term."""

    def __init__(self, runs: list[_Run]) -> None:
        terms, rows, counts = zip(*runs, strict=True) if runs else ((), (), ())
        self.terms, self.sizes = np.array(terms, np.intp), np.array([*map(len, rows)], np.intp)
        self.rows = np.concatenate([np.zeros(0, np.intp), *rows])
        self.counts = np.concatenate([np.zeros(0, np.float32), *counts])

    def spread(self, by_term: NDArray[Any]) -> NDArray[Any]:
        """Each item's value, from one value for each wanted term."""
        return np.repeat(by_term[self.terms], self.sizes)

    def count_by_term(self, counted: NDArray[np.bool_], terms: int) -> NDArray[Any]:
        by_run = np.add.reduceat(counted, self.sizes.cumsum() - self.sizes, dtype=np.int32)
        return np.bincount(self.terms, by_run, terms)


class _Segment:
    def __init__(self, passages: Sequence[Passage], first_row: int) -> None:
        self.first_row, self.size = first_row, len(passages)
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

    def find(self, wanted: NDArray[np.uint64]) -> list[_Run]:
        starts = self.starts[self.terms.searchsorted(wanted)].tolist()
        ends = self.starts[self.terms.searchsorted(wanted, "right")].tolist()
        return [
            (term, self.rows[start:end], self.counts[start:end])
            for term, (start, end) in enumerate(zip(starts, ends, strict=True))
            if start < end
        ]


class Postings:
    def __init__(self) -> None:
        self._segments = [_Segment([], 0)]

    @property
    def vocabulary(self) -> int:
        """About how many different words there are."""
        return max(segment.words for segment in self._segments)

    def extend(self, passages: Sequence[Passage]) -> None:
        """`passages` are all rows so far; those seen before must not have moved."""
        segments = self._segments
        first = segments[-1].first_row + segments[-1].size
        if first == len(passages):
            return
        while segments and segments[-1].size <= max(
            _SMALLEST_SEGMENT, _SIZE_RATIO * (len(passages) - first)
        ):
            first = segments.pop().first_row
        segments.append(_Segment(passages[first:], first))

    def find(self, term_ids: bytes) -> Matches:
        wanted = np.frombuffer(term_ids, np.uint64)
        return Matches([run for segment in self._segments for run in segment.find(wanted)])
