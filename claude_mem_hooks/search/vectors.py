"""Giving the index's rows their vectors, from the cache or from the model."""

from typing import TYPE_CHECKING

import numpy as np

from claude_mem_hooks import files
from claude_mem_hooks.search import cache
from claude_mem_hooks.search.embedding.model import MODEL_ID
from claude_mem_hooks.search.entry import meaning_text
from claude_mem_hooks.search.index import Index

if TYPE_CHECKING:
    from claude_mem_hooks.search.embedding.encoder import Encoder

_CACHED_AT_ONCE, _EMBEDDED_AT_ONCE = 500, 16


def count_missing(index: Index) -> int:
    return len(_missing_rows(index))


def _missing_rows(index: Index) -> list[int]:
    with index.lock:
        lacking = index.present() & ~index.space.filled[: len(index.owners)]
    rows: list[int] = np.flatnonzero(lacking).tolist()
    return rows


def fill(index: Index, encoder: "Encoder") -> None:
    """Work in short steps, without the lock, so that searches go on meanwhile."""
    while rows := _missing_rows(index):
        unknown = []
        for start in range(0, len(rows), _CACHED_AT_ONCE):
            batch = _wanted(index, rows[start : start + _CACHED_AT_ONCE])
            cached = cache.load_vectors(want.key for want in batch)
            _attach(index, batch, cached)
            unknown += [want.row for want in batch if want.key not in cached]
        for start in range(0, len(unknown), _EMBEDDED_AT_ONCE):
            batch = _wanted(index, unknown[start : start + _EMBEDDED_AT_ONCE])
            made = {want.key: encoder.encode(want.text).tobytes() for want in batch}
            attached = _attach(index, batch, made)
            cache.store_vectors((want.key, want.owner.digest, made[want.key]) for want in attached)


class _Wanted:
    def __init__(self, index: Index, row: int) -> None:
        owner = index.owners[row]
        assert owner
        self.row, self.owner, self.passage = row, owner, index.passages[row]
        self.text = meaning_text(owner.card, self.passage)
        self.key = files.digest(f"{MODEL_ID}\n{self.text}")


def _wanted(index: Index, rows: list[int]) -> list[_Wanted]:
    with index.lock:
        return [
            _Wanted(index, row) for row in rows if row < len(index.owners) and index.owners[row]
        ]


def _attach(index: Index, batch: list[_Wanted], vectors: dict[str, bytes]) -> list[_Wanted]:
    """Rows may have moved or gone since the batch was taken."""
    with index.lock:
        still = [
            want
            for want in batch
            if want.key in vectors
            and want.row < len(index.owners)
            and index.owners[want.row] is want.owner
            and index.passages[want.row] is want.passage
        ]
        for want in still:
            index.space.put(want.row, np.frombuffer(vectors[want.key], np.float32))
    return still
