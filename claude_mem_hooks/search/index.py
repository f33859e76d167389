"""The searchable form of all cards in view of one checkout, kept up to date with their files."""

import contextlib
import math
import threading
from collections import ChainMap
from collections.abc import Collection, Iterable, Iterator

import numpy as np

from claude_mem_hooks import files, system
from claude_mem_hooks.cards.catalog import Catalog, StoredCard
from claude_mem_hooks.cards.front_matter import Problem
from claude_mem_hooks.cards.store import Store, Watch
from claude_mem_hooks.db import cache
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.search.activities import Activities
from claude_mem_hooks.search.bm25 import SIZE_PRIOR, Mask, Postings
from claude_mem_hooks.search.embedding import DIMENSIONS, Vector
from claude_mem_hooks.search.entries import Entry, Passage, load_cached, read_files

_SCANNED_UP_TO = 100  # cards; to look at so few is as quick as to ask a watch
_STORE_MEAN_SHARE = 0.5  # of the point from which cosines are measured
# In place of an expiry time, for a row that is not in recall.
_PENDING, _RETIRED, _DELETED = -1.0, -2.0, -3.0
_NO_PASSAGE = Passage(0, 0, b"", b"")
_MANY_ROWS = 200
_DELETED_ROWS_TOLERATED = 1000


class FileCache:
    """The entries of one store's files."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.entries: dict[str, Entry] = {}
        self._is_loaded = False
        self._watch: Watch | None = None
        self._tracked_drafts: frozenset[str] = frozenset()
        self._scan_error = ""  # kept, so that an oversized store is not scanned for every prompt

    def refresh(self, copies: dict[str, Entry]) -> list[str]:
        """Returns the names that changed. `copies` may equal our files, as in a worktree."""
        outdated, gone = self._compare_with_files()
        if self._is_loaded and not (outdated or gone):
            return []
        cached = {} if self._is_loaded else load_cached(self.store)
        self._is_loaded = True
        read = read_files(self.store, outdated, ChainMap(cached, self.entries, copies))
        cache.delete_cards(self.store.root, [*gone, *(cached.keys() - read.keys())])
        changed = [name for name, entry in read.items() if self._differs(name, entry)]
        self.entries |= read
        for name in gone:
            del self.entries[name]
        return gone + changed

    def _differs(self, name: str, entry: Entry) -> bool:
        old = self.entries.get(name)
        return not old or (old.digest, old.modified) != (entry.digest, entry.modified)

    def _compare_with_files(self) -> tuple[dict[str, files.Signature], list[str]]:
        """The files that may differ from their entries, and those that are gone."""
        hints = self._hints()
        if hints is None or (hints and self._scan_error):
            found, hints = self._scan(), self.entries
        elif self._scan_error:
            raise CmhError(self._scan_error)
        else:
            found = {name: signature for name in hints if (signature := self.store.look_at(name))}
        outdated = {
            name: signature
            for name, signature in found.items()
            if name not in self.entries or self.entries[name].signature != hash(signature)
        }
        return outdated, [name for name in hints if name not in found and name in self.entries]

    def _hints(self) -> Collection[str] | None:
        """The names that may have changed since the last call; None means any."""
        if not self._watch and (len(self.entries) > _SCANNED_UP_TO or self._scan_error):
            self._watch = Watch(self.store)
        hints = self._watch.changes() if self._watch else None
        # `git add` moves a draft to another store without touching its file.
        before, self._tracked_drafts = self._tracked_drafts, self.store.tracked_drafts()
        return hints if before == self._tracked_drafts else None

    def _scan(self) -> dict[str, files.Signature]:
        self._scan_error = ""
        try:
            return self.store.scan()
        except CmhError as error:
            self._scan_error = str(error)
            raise


class VectorIndex:
    """The vectors of the rows. A row has none until the embedder has made it."""

    def __init__(self) -> None:
        self.filled = np.zeros(0, np.bool_)
        self._matrix = np.zeros((0, DIMENSIONS), np.float32)  # stays empty with keywords alone
        self._sum = np.zeros(DIMENSIONS)
        self._centred: tuple[Vector, Vector] | None = None  # until a row changes

    def add_rows(self, count: int) -> None:
        self.filled = np.append(self.filled, np.zeros(count, np.bool_))
        self._centred = None
        if self._matrix.size:
            self._make_room()

    def put(self, row: int, vector: Vector) -> None:
        self._make_room()
        self.clear(row)
        self._matrix[row], self.filled[row] = vector, True
        self._sum += vector
        self._centred = None

    def clear(self, row: int) -> None:
        if self.filled[row]:
            self._sum -= self._matrix[row]
            self._matrix[row], self.filled[row] = 0, False
            self._centred = None

    def _make_room(self) -> None:
        if len(old := self._matrix) < len(self.filled):
            self._matrix = np.zeros((len(self.filled) * 5 // 4, DIMENSIONS), np.float32)
            self._matrix[: len(old)] = old

    def cosines(self, vector: Vector, mean_prompt: Vector) -> Vector:
        """Measured from between the mean prompt and the mean card, so shared topics count less."""
        matrix = self._matrix[: len(self.filled)]
        centroid, distances = self._centred = self._centred or self._centre(matrix, mean_prompt)
        direction = (vector - centroid) / np.linalg.norm(vector - centroid)
        cosines: Vector = (matrix @ direction - centroid @ direction) / distances
        return cosines

    def _centre(self, matrix: Vector, mean_prompt: Vector) -> tuple[Vector, Vector]:
        """The centroid, and each row's distance from it."""
        count = np.count_nonzero(self.filled)
        shift = (self._sum - count * mean_prompt) / (count + SIZE_PRIOR)
        centroid = (mean_prompt + _STORE_MEAN_SHARE * shift).astype(np.float32)
        squares = 1 - 2 * (matrix @ centroid) + centroid @ centroid
        return centroid, np.sqrt(np.maximum(squares, 1e-6))


class Index:
    """Each passage of each card is a row. Hold `lock` while reading rows.

    A changed card gets new rows at the end, and its old ones are marked as deleted.
    """

    def __init__(self, stores: Iterable[Store]) -> None:
        self.lock = threading.RLock()
        self.catalog = Catalog()
        self.version = object()  # replaced at every change
        self._file_caches = [FileCache(store) for store in stores]
        self._hidden: Collection[str] = ()
        self._activities: Activities | None = None
        self._clear_rows()

    def _clear_rows(self) -> None:
        self.rows_of: dict[str, range] = {}  # by card id
        self.owners: list[StoredCard | None] = []
        self.passages: list[Passage] = []
        self.postings, self.vectors = Postings(), VectorIndex()
        self.first_rows = np.zeros(0, np.intp)  # of each card
        self.is_summary = np.zeros(0, np.bool_)
        self._expires_at = np.zeros(0)

    def recallable(self, now: float) -> Mask:
        return self._expires_at > now

    def pending(self) -> Mask:
        return np.equal(self._expires_at, _PENDING)

    def existing(self) -> Mask:
        return self._expires_at > _DELETED

    def without_vectors(self) -> list[int]:
        with self.lock:
            return np.flatnonzero(self.existing() & ~self.vectors.filled).tolist()

    @property
    def activities(self) -> Activities:
        self._activities = self._activities or Activities(self.catalog.with_activities())
        return self._activities

    def problems(self) -> Iterator[tuple[Store, str, Problem]]:
        for each in self._file_caches:
            for name, entry in each.entries.items():
                yield from ((each.store, name, problem) for problem in entry.problems)

    def refresh(self) -> None:
        with self.lock:
            changed: dict[str, str] = {}
            main: dict[str, Entry] = {}
            try:
                for each in reversed(self._file_caches):  # the main checkout before its worktree
                    changed |= {each.store.id_of(name): name for name in each.refresh(main)}
                    main = each.entries if each.store.kind == "main" else {}
            finally:  # also after an error, as a change is reported only once
                if changed:
                    self._update(changed)

    @contextlib.contextmanager
    def without(self, cards: Collection[StoredCard]) -> Iterator[None]:
        """The index as it would be if these cards had never been written."""
        self._hidden = names = {stored.id: stored.name for stored in cards}
        self._update(names)
        try:
            yield
        finally:
            self._hidden = ()
            self._update(names)

    def _update(self, names: dict[str, str]) -> None:
        """Bring these cards in line with their entries. `names` has a file name for each id."""
        for card_id in names:
            self._delete_rows(card_id)
        if np.count_nonzero(~self.existing()) > len(self.owners) // 2 + _DELETED_ROWS_TOLERATED:
            names = {stored.id: stored.name for stored in self.catalog} | names
            self._clear_rows()
        first = len(self.owners)
        cards = {card_id: self._add_rows(card_id, name) for card_id, name in names.items()}
        self._extend_columns(first)
        for stored in self.catalog.update(cards):
            self._set_status(stored)
        self.version, self._activities = object(), None
        if len(self.owners) - first > _MANY_ROWS:
            system.return_freed_memory()

    def _delete_rows(self, card_id: str) -> None:
        for row in self.rows_of.pop(card_id, ()):
            self.owners[row], self.passages[row] = None, _NO_PASSAGE
            self._expires_at[row] = _DELETED
            self.vectors.clear(row)

    def _add_rows(self, card_id: str, name: str) -> StoredCard | None:
        """The card comes from the first store that has its file."""
        for each in self._file_caches:
            if (entry := each.entries.get(name)) and each.store.id_of(name) == card_id:
                break
        else:
            return None
        if entry.card is None or card_id in self._hidden:
            return None
        stored = StoredCard(card_id, entry.card, each.store, name, entry.digest, entry.modified)
        self.rows_of[card_id] = range(len(self.owners), len(self.owners) + len(entry.passages))
        self.owners += [stored] * len(entry.passages)
        self.passages += entry.passages
        return stored

    def _extend_columns(self, first: int) -> None:
        new = self.passages[first:]
        opening = np.flatnonzero([passage.start == 0 for passage in new])
        self.first_rows = np.append(self.first_rows, first + opening)
        self.is_summary = np.append(self.is_summary, np.zeros(len(new), np.bool_))
        self._expires_at = np.append(self._expires_at, np.zeros(len(new)))
        self.postings.extend(self.passages)
        self.vectors.add_rows(len(new))

    def _set_status(self, stored: StoredCard) -> None:
        rows, status = self.rows_of[stored.id], self.catalog.status(stored, now=-math.inf)
        expires_at = {"active": stored.expires_at, "pending": _PENDING}.get(status, _RETIRED)
        self._expires_at[rows.start : rows.stop] = expires_at
        self.is_summary[rows.start : rows.stop] = stored.card.type == "session"
