"""Reading the model's files, and noticing when they have changed."""

import mmap
import os
import weakref
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from claude_mem_hooks.search.embedding.model import CHECKSUMS_FILE, DIMENSIONS, MODEL_FILES

Floats = NDArray[np.float32]
_ROW_BYTES = 2 * DIMENSIONS


class TokenTable:
    """One vector per token: 138 MB that stay on disk."""

    def __init__(self, path: Path) -> None:
        self._file = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._file)

    def look_up(self, token_ids: list[int]) -> Floats:
        rows = b"".join([os.pread(self._file, _ROW_BYTES, n * _ROW_BYTES) for n in token_ids])
        return widen_bfloat16(np.frombuffer(rows, "<u2").reshape(-1, DIMENSIONS))


def widen_bfloat16(bits: NDArray[np.uint16]) -> Floats:
    """A bfloat16 is the upper half of a float32."""
    return (bits.astype(np.uint32) << 16).view(np.float32)


def record_checksums(folder: Path) -> None:
    (folder / CHECKSUMS_FILE).write_bytes(_checksums(folder))


def is_intact(folder: Path) -> bool:
    try:
        return (folder / CHECKSUMS_FILE).read_bytes() == _checksums(folder)
    except (OSError, ValueError):  # an empty file cannot be mapped
        return False


def _checksums(folder: Path) -> bytes:
    return "".join(f"{_crc(folder / name):08x} {name}\n" for name in MODEL_FILES).encode()


def _crc(path: Path) -> int:
    with _map(path) as pages:
        return zlib.crc32(pages)


def _map(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
