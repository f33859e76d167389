"""The searchable form of all cards in view of one checkout."""

import contextlib
import math
import threading
from collections.abc import Collection, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from claude_mem_hooks import dates, system
from claude_mem_hooks.cards.catalog import Catalog, StoredCard
from claude_mem_hooks.cards.front_matter import Problem
from claude_mem_hooks.cards.store import Store
from claude_mem_hooks.search import gate
from claude_mem_hooks.search.activities import Activities
from claude_mem_hooks.search.embedding import DIMENSIONS
from claude_mem_hooks.search.entry import Passage
from claude_mem_hooks.search.mirror import Mirror
from claude_mem_hooks.search.postings import Postings

Vector = NDArray[np.float32]

_STORE_MEAN_SHARE = 0.5


class VectorIndex:
    def __init__(self, capacity: int = 0, width: int = 0) -> None:
        self.filled = np.zeros(capacity, np.bool_)
        self._vectors = np.zeros((capacity, width), np.float32)
        self._sum = np.zeros(DIMENSIONS)
        # The centre and each row's distance from it, kept until a row changes.
        self._centred: tuple[Vector, Vector] | None = None

    def put(self, row: int, vector: Vector) -> None:
        if not self._vectors.size:  # no sooner, so that keywords alone pay nothing
            self._vectors = np.zeros((len(self.filled), DIMENSIONS), np.float32)
        self.clear(row)
        self._vectors[row], self.filled[row] = vector, True
        self._sum += vector
        self._centred = None

    def clear(self, row: int) -> None:
        if self.filled[row]:
            self._sum -= self._vectors[row]
            self._vectors[row], self.filled[row] = 0, False
            self._centred = None

    def rebuilt(self, kept: NDArray[np.intp], capacity: int) -> "VectorIndex":
        """With the kept rows moved to the front. Those left out must have been cleared."""
        new, places = (
            VectorIndex(capacity, self._vectors.shape[1]),
            np.flatnonzero(self.filled[kept]),
        )
        new._vectors[places], new.filled[places] = self._vectors[kept[places]], True
        new._sum = self._sum
        return new

    def cosines(self, vector: Vector, rows: int) -> Vector:
        """Seen from between the mean prompt and the mean card, so a shared domain counts less."""
        vectors = self._vectors[:rows]
        if self._centred is None or len(self._centred[1]) != rows:
            centre = self._centre()
            squares = 1 - 2 * (vectors @ centre) + centre @ centre
            self._centred = centre, np.sqrt(np.maximum(squares, 1e-6))
        centre, distances = self._centred
        direction = (vector - centre) / np.linalg.norm(vector - centre)
        cosines: Vector = (vectors @ direction - centre @ direction) / distances
        return cosines

    def _centre(self) -> Vector:
        origin, count = gate.landmarks()[0], np.count_nonzero(self.filled)
        shift = (self._sum - count * origin) / (count + gate.UNSEEN_CARDS)
        centre: Vector = (origin + _STORE_MEAN_SHARE * shift).astype(np.float32)
        return centre


Mask = NDArray[np.bool_]  # a flag for each row
_PENDING, _RETIRED, _GONE = -1.0, -2.0, -3.0
_BULK = 200  # rows whose loading leaves memory worth handing back


class Index:
    """Each passage has a row. Hold `lock` while reading rows, since a refresh may move them."""

    def __init__(self, stores: Iterable[Store]) -> None:
        self.lock = threading.RLock()
        self.mirrors = [Mirror(store) for store in stores]
        self.catalog = Catalog()
        self.rows_of: dict[str, range] = {}
        self.owners: list[StoredCard | None] = []
        self.passages: list[Passage] = []
        self.postings = Postings()
        self.lengths = np.zeros(0, np.float32)
        self._until = np.zeros(0)  # when each row leaves recall, or why it is not in it
        self._opens_card = np.zeros(0, np.bool_)
        self._in_summary = np.zeros(0, np.bool_)
        self.space = VectorIndex()
        self._dead_rows = 0
        self._hidden: set[str] = set()
        self.version = object()  # another after every change
        self._activities: Activities | None = None

    def refresh(self) -> None:
        with self.lock:
            changed: dict[str, str] = {}
            try:
                for mirror in reversed(self.mirrors):
                    twins = self.mirrors[1].entries if mirror.store.kind == "project" else {}
                    changed |= {mirror.store.id_of(name): name for name in mirror.refresh(twins)}
            finally:  # no mirror reports a change twice
                if changed:
                    self._apply(changed)

    @contextlib.contextmanager
    def without(self, cards: Collection[StoredCard]) -> Iterator[None]:
        """The index as it would be if these cards had never been written."""
        names = {stored.id: stored.name for stored in cards}
        self._hidden = set(names)
        self._apply(names)
        try:
            yield
        finally:
            self._hidden = set()
            self._apply(names)

    def recallable(self, now: float) -> Mask:
        return self._until[: len(self.owners)] > now

    def current(self, now: float) -> Mask:
        pending: Mask = self._until[: len(self.owners)] == _PENDING
        return self.recallable(now) | pending

    def present(self) -> Mask:
        return self._until[: len(self.owners)] > _GONE

    @property
    def summary_rows(self) -> Mask:
        return self._in_summary[: len(self.owners)]

    @property
    def first_rows(self) -> NDArray[np.intp]:
        return np.flatnonzero(self._opens_card[: len(self.owners)])

    @property
    def activities(self) -> Activities:
        self._activities = self._activities or Activities(self.catalog.with_activities())
        return self._activities

    def problems(self) -> Iterator[tuple[Store, str, Problem]]:
        for mirror in self.mirrors:
            for name, entry in mirror.entries.items():
                yield from ((mirror.store, name, problem) for problem in entry.problems)

    def _apply(self, changed: dict[str, str]) -> None:
        first_new = len(self.owners)
        cards: dict[str, StoredCard | None] = {}
        for card_id, name in changed.items():
            self._remove(card_id)
            cards[card_id] = self._add(card_id, name)
        self._reserve(len(self.owners))
        new = self.passages[first_new:]
        self.lengths[first_new : len(self.owners)] = [sum(passage.counts) for passage in new]
        self._opens_card[first_new : len(self.owners)] = [not passage.start for passage in new]
        for stored in self.catalog.update(cards):
            rows, status = self.rows_of[stored.id], self.catalog.status(stored, -math.inf)
            until = {"active": stored.expires_at, "pending": _PENDING}.get(status, _RETIRED)
            self._until[rows.start : rows.stop] = until
            self._in_summary[rows.start : rows.stop] = stored.card.type == "session"
        if self._dead_rows > len(self.owners) // 2:
            self._drop_dead_rows()
        self.postings.extend(self.passages)
        self.version, self._activities = object(), None
        if len(new) > _BULK:
            system.return_freed_memory()

    def _remove(self, card_id: str) -> None:
        for row in self.rows_of.pop(card_id, ()):
            self.owners[row], self._until[row] = None, _GONE
            self.space.clear(row)
            self._dead_rows += 1

    def _add(self, card_id: str, name: str) -> StoredCard | None:
        holders = (m for m in self.mirrors if name in m.entries and m.store.id_of(name) == card_id)
        mirror = next(holders, None)
        if mirror is None or card_id in self._hidden:
            return None
        if (entry := mirror.entries[name]).card is None:
            return None
        modified = dates.bounded(mirror.signatures[name][2] / 1e9)
        stored = StoredCard(card_id, entry.card, mirror.store, name, entry.digest, modified)
        self.rows_of[card_id] = range(len(self.owners), len(self.owners) + len(entry.passages))
        self.owners += [stored] * len(entry.passages)
        self.passages += entry.passages
        return stored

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
        spare = 0, capacity - len(kept)
        self.lengths = np.pad(self.lengths[kept], spare)
        self._until = np.pad(self._until[kept], spare)
        self._opens_card = np.pad(self._opens_card[kept], spare)
        self._in_summary = np.pad(self._in_summary[kept], spare)
        self.space = self.space.rebuilt(kept, capacity)
