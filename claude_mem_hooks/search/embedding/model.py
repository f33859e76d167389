"""Which model is used and where it lives. Cheap to import."""

from importlib.util import find_spec
from pathlib import Path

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
