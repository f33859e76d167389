"""The vectors of an index's rows, and how near each is to a prompt's."""

import numpy as np
from numpy.typing import NDArray

from claude_mem_hooks.search import gate
from claude_mem_hooks.search.embedding.model import DIMENSIONS

Vector = NDArray[np.float32]

_STORE_MEAN_SHARE = 0.5


class Space:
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

    def rebuilt(self, kept: NDArray[np.intp], capacity: int) -> "Space":
        """With the kept rows moved to the front. Those left out must have been cleared."""
        new, places = Space(capacity, self._vectors.shape[1]), np.flatnonzero(self.filled[kept])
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
