"""Which model is used and where it lives. Cheap to import."""

from pathlib import Path

REPOSITORY = "ibm-granite/granite-embedding-97m-multilingual-r2"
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


def model_folder(models: Path) -> Path:
    return models / MODEL_ID


def is_installed(models: Path) -> bool:
    folder = model_folder(models)
    return all((folder / name).is_file() for name in (*MODEL_FILES, CHECKSUMS_FILE))
