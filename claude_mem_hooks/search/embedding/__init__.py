"""Text into vectors, with a local model."""

import mmap
import os
import weakref
import zlib
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

# Both libraries read these once, as they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or onnxruntime keeps a device id and reports home
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_XET"] = "1"  # Xet keeps a cache and logs of its own in the home folder


REPOSITORY = "ibm-granite/granite-embedding-97m-multilingual-r2"
REVISION = "d0638e6c9b1f30388df3fd3187951b547c422883"
# Raise the last number whenever the built files, or the vectors they give, change.
MODEL_ID = "granite-embedding-97m-multilingual-r2-int8-v1"
DIMENSIONS = 384
MAX_TOKENS = 512
GRAPH_INPUT = "tokens"

GRAPH_FILE = "graph.onnx"
TOKEN_TABLE_FILE = "token-table.bf16"
TOKENIZER_FILE = "tokenizer.json"
MODEL_FILES = (GRAPH_FILE, TOKEN_TABLE_FILE, TOKENIZER_FILE)
CHECKSUMS_FILE = "checksums.txt"
NO_RUNTIME = (
    "recall is by keywords only, as the embedding runtime is not installed: run install.sh again "
    "with Python 3.13 or uv on PATH, or `cmh config set semantic false`"
)


def model_folder(models: Path) -> Path:
    return models / MODEL_ID


def has_runtime() -> bool:
    """An install leaves it out with `--no-semantic`, and where it has no wheel."""
    return find_spec("onnxruntime") is not None


def is_installed(models: Path) -> bool:
    folder = model_folder(models)
    has_files = all((folder / name).is_file() for name in (*MODEL_FILES, CHECKSUMS_FILE))
    return has_files and has_runtime()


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
