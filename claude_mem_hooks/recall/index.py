"""The searchable form of all cards in view of one checkout."""

import contextlib
import math
import threading
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from claude_mem_hooks import dates, system
from claude_mem_hooks.cards.catalog import Catalog, Filed
from claude_mem_hooks.cards.markdown import Problem
from claude_mem_hooks.cards.shelf import Shelf
from claude_mem_hooks.recall.embedding.model import DIMENSIONS
from claude_mem_hooks.recall.entry import Passage
from claude_mem_hooks.recall.mirror import Mirror
from claude_mem_hooks.recall.postings import Postings

Mask = NDArray[np.bool_]  # a flag for each row
_PENDING, _RETIRED, _GONE = -1.0, -2.0, -3.0
_BULK = 200  # rows whose loading leaves memory worth handing back


class Index:
    """Each passage has a row. Hold `lock` while reading rows, since a refresh may move them."""

    def __init__(self, shelves: Iterable[Shelf]) -> None:
        self.lock = threading.RLock()
        self.mirrors = [Mirror(shelf) for shelf in shelves]
        self.catalog = Catalog()
        self.rows_of: dict[str, range] = {}
        self.owners: list[Filed | None] = []
        self.passages: list[Passage] = []
        self.postings = Postings()
        self.lengths = np.zeros(0, np.float32)
        self._until = np.zeros(0)  # when each row leaves recall, or why it is not in it
        self.vectors = np.zeros((0, 0), np.float32)  # widened by the first vector
        self.has_vector = np.zeros(0, np.bool_)
        self.vector_sum = np.zeros(DIMENSIONS)  # of the rows that are present
        # The ranking's centre and each row's distance from it, kept until a row changes.
        self.centred: tuple[NDArray[np.float32], NDArray[np.float32]] | None = None
        self._dead_rows = 0
        self._hidden: set[str] = set()

    def refresh(self, _: object = None) -> None:
        with self.lock:
            changed: dict[str, str] = {}
            try:
                for mirror in reversed(self.mirrors):
                    twins = self.mirrors[1].entries if mirror.shelf.kind == "project" else {}
                    changed |= {mirror.shelf.id_of(name): name for name in mirror.refresh(twins)}
            finally:  # no mirror reports a change twice
                if changed:
                    self._apply(changed)

    @contextlib.contextmanager
    def without(self, cards: Collection[Filed]) -> Iterator[None]:
        """The index as it would be if these cards had never been written."""
        names = {filed.id: filed.name for filed in cards}
        self._hidden = set(names)
        self._apply(names)
        try:
            yield
        finally:
            self._hidden = set()
            self._apply(names)

    def set_vector(self, row: int, vector: NDArray[np.float32]) -> None:
        if not self.vectors.size:
            self.vectors = np.zeros((len(self.vectors), DIMENSIONS), np.float32)
        self._clear_vector(row)
        self.vectors[row], self.has_vector[row] = vector, True
        self.vector_sum += vector
        self.centred = None

    def _clear_vector(self, row: int) -> None:
        if self.has_vector[row]:
            self.vector_sum -= self.vectors[row]
            self.vectors[row], self.has_vector[row] = 0, False

    def recallable(self, now: float) -> Mask:
        return self._until[: len(self.owners)] > now

    def current(self, now: float) -> Mask:
        pending: Mask = self._until[: len(self.owners)] == _PENDING
        return self.recallable(now) | pending

    def present(self) -> Mask:
        return self._until[: len(self.owners)] > _GONE

    def problems(self) -> Iterator[tuple[Shelf, str, Problem]]:
        for mirror in self.mirrors:
            for name, entry in mirror.entries.items():
                yield from ((mirror.shelf, name, problem) for problem in entry.problems)

    def _apply(self, changed: dict[str, str]) -> None:
        first_new = len(self.owners)
        cards: dict[str, Filed | None] = {}
        for card_id, name in changed.items():
            self._remove(card_id)
            cards[card_id] = self._add(card_id, name)
        self._reserve(len(self.owners))
        new = self.passages[first_new:]
        self.lengths[first_new : len(self.owners)] = [sum(passage.counts) for passage in new]
        for filed in self.catalog.update(cards):
            rows, standing = self.rows_of[filed.id], self.catalog.standing(filed, -math.inf)
            until = {"active": filed.lapses, "pending": _PENDING}.get(standing, _RETIRED)
            self._until[rows.start : rows.stop] = until
        if self._dead_rows > len(self.owners) // 2:
            self._drop_dead_rows()
        self.postings.extend(self.passages)
        self.centred = None
        if len(new) > _BULK:
            system.return_freed_memory()

    def _remove(self, card_id: str) -> None:
        for row in self.rows_of.pop(card_id, ()):
            self.owners[row], self._until[row] = None, _GONE
            self._clear_vector(row)
            self._dead_rows += 1

    def _add(self, card_id: str, name: str) -> Filed | None:
        holders = (m for m in self.mirrors if name in m.entries and m.shelf.id_of(name) == card_id)
        mirror = next(holders, None)
        if (
            mirror is None
            or card_id in self._hidden
            or (entry := mirror.entries[name]).card is None
        ):
            return None
        modified = dates.bounded(mirror.signatures[name][2] / 1e9)
        filed = Filed(card_id, entry.card, mirror.shelf, name, entry.digest, modified)
        self.rows_of[card_id] = range(len(self.owners), len(self.owners) + len(entry.passages))
        self.owners += [filed] * len(entry.passages)
        self.passages += entry.passages
        return filed

    def _reserve(self, rows: int) -> None:
        if rows > len(self._until):
            self._rebuild_columns(np.arange(len(self._until)), rows + rows // 4 + 16)

    def _drop_dead_rows(self) -> None:
        kept = np.flatnonzero(self.present())
        moved = dict(zip(kept.tolist(), range(len(kept)), strict=True))
        self._rebuild_columns(kept, len(kept))
        self.owners = [self.owners[row] for row in moved]
        self.passages = [self.passages[row] for row in moved]
        self.rows_of = {
            card_id: range(moved[rows.start], moved[rows.start] + len(rows))
            for card_id, rows in self.rows_of.items()
        }
        self.postings, self._dead_rows = Postings(), 0

    def _rebuild_columns(self, kept: NDArray[np.intp], capacity: int) -> None:
        def rebuilt(column: NDArray[Any]) -> NDArray[Any]:
            new = np.zeros((capacity, *column.shape[1:]), column.dtype)
            new[: len(kept)] = column[kept]
            return new

        self.lengths, self._until = rebuilt(self.lengths), rebuilt(self._until)
        self.vectors, self.has_vector = rebuilt(self.vectors), rebuilt(self.has_vector)
