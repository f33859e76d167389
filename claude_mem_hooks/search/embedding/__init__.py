"""Text into vectors, with a local model. The libraries that run it are imported on first use."""

import mmap
import os
import weakref
import zlib
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from claude_mem_hooks import files, system
from claude_mem_hooks.errors import CmhError

# Both libraries read these once, as they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or onnxruntime keeps a device id and reports home
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_XET"] = "1"  # Xet keeps a cache and logs of its own in the home folder

Vector = NDArray[np.float32]

# Raise the last number whenever the built files, or the vectors they give, change.
MODEL_ID = "granite-embedding-97m-multilingual-r2-int8-v1"
DIMENSIONS = 384
MAX_TOKENS = 512
GRAPH_INPUT = "tokens"
GRAPH_FILE, TOKEN_TABLE_FILE, TOKENIZER_FILE = "graph.onnx", "token-table.bf16", "tokenizer.json"
MODEL_FILES = (GRAPH_FILE, TOKEN_TABLE_FILE, TOKENIZER_FILE)
CHECKSUMS_FILE = "checksums.txt"
NO_RUNTIME = (
    "recall is by keywords only, as the embedding runtime is not installed: run install.sh again "
    "with Python 3.13 or uv on PATH, or `cmh config set semantic false`"
)
_CHARACTERS_PER_TOKEN = 16  # far above any real average; a huge text is cut before it is tokenized
_SPECIAL_TOKENS = 2  # one opens every text, one closes it


class Model:
    """Turns text into a unit vector. Threads may share one."""

    def __init__(self, models: Path) -> None:
        import onnxruntime
        import tokenizers

        folder = model_folder(models)
        if not is_intact(folder):
            raise CmhError(f"The embedding model in {folder} is missing or damaged.")
        self._tokenizer = tokenizers.Tokenizer.from_file(folder / TOKENIZER_FILE).compile()
        self._truncation = tokenizers.Truncation
        self._token_table = os.open(folder / TOKEN_TABLE_FILE, os.O_RDONLY)
        weakref.finalize(self, os.close, self._token_table)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # on a short prompt, a second thread costs more time
        options.enable_mem_pattern = False  # it would keep a plan for every length of text
        self._session = onnxruntime.InferenceSession(
            folder / GRAPH_FILE, options, providers=["CPUExecutionProvider"]
        )
        self.encode("The first run is the slowest.")
        system.return_freed_memory()

    def encode(self, text: str, max_tokens: int = 256) -> Vector:
        """The vector of the text's first `max_tokens` tokens, of which 512 count at most."""
        limit = min(max(max_tokens, _SPECIAL_TOKENS), MAX_TOKENS)
        start = text[: limit * _CHARACTERS_PER_TOKEN].encode(errors="replace").decode()
        token_ids = self._tokenizer.encode(start, truncation=self._truncation(limit)).ids
        (vectors,) = self._session.run(None, {GRAPH_INPUT: self.token_vectors(token_ids)[None]})
        vector: Vector = vectors[0, 0].copy()  # a view would keep the runtime's buffer alive
        return vector

    def token_vectors(self, token_ids: list[int]) -> Vector:
        """Read from disk each time, as the whole table has 138 MB."""
        size = 2 * DIMENSIONS
        rows = b"".join([os.pread(self._token_table, size, n * size) for n in token_ids])
        return widen_bfloat16(np.frombuffer(rows, "<u2").reshape(-1, DIMENSIONS))


def widen_bfloat16(bits: NDArray[np.uint16]) -> Vector:
    """A bfloat16 is the upper half of a float32."""
    return (bits.astype(np.uint32) << 16).view(np.float32)


def model_folder(models: Path) -> Path:
    return models / MODEL_ID


def has_runtime() -> bool:
    """An install leaves it out with `--no-semantic`, and where it has no wheel."""
    return find_spec("onnxruntime") is not None


def is_installed(models: Path) -> bool:
    folder = model_folder(models)
    has_files = all((folder / name).is_file() for name in (*MODEL_FILES, CHECKSUMS_FILE))
    return has_files and has_runtime()


def problem() -> str:
    """Why the model cannot be used; empty if it can."""
    if not has_runtime():
        return NO_RUNTIME
    if not is_intact(model_folder(files.models_folder())):
        return "the model is missing or damaged: keywords only, until you run `cmh index`"
    return ""


def is_intact(folder: Path) -> bool:
    """Slow, as it reads all of the model."""
    try:
        return (folder / CHECKSUMS_FILE).read_bytes() == checksums(folder)
    except (OSError, ValueError):  # an empty file cannot be mapped
        return False


def checksums(folder: Path) -> bytes:
    return "".join(f"{_crc(folder / name):08x} {name}\n" for name in MODEL_FILES).encode()


def _crc(path: Path) -> int:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as pages:
        return zlib.crc32(pages)
