"""Turning the published files into the ones that the encoder loads."""

from pathlib import Path

import numpy as np
import safetensors

from claude_mem_hooks.search.embedding.files import record_checksums, widen_bfloat16
from claude_mem_hooks.search.embedding.graph import ModernBert
from claude_mem_hooks.search.embedding.model import GRAPH_FILE, TOKEN_TABLE_FILE, TOKENIZER_FILE
from claude_mem_hooks.search.embedding.vocabulary import slim_tokenizer


def build_model(weights: Path, tokenizer: Path, folder: Path) -> None:
    folder.mkdir()
    _convert_weights(weights, folder)
    (folder / TOKENIZER_FILE).write_bytes(slim_tokenizer(tokenizer.read_bytes()))
    record_checksums(folder)


def _convert_weights(weights: Path, folder: Path) -> None:
    published = safetensors.deserialize(weights.read_bytes())  # type: ignore[no-untyped-call]
    tensors = {
        name: np.frombuffer(tensor["data"], "<u2").reshape(tensor["shape"])
        for name, tensor in published
    }
    (folder / TOKEN_TABLE_FILE).write_bytes(tensors.pop("embeddings.tok_embeddings.weight").data)
    model = ModernBert({name: widen_bfloat16(bits).T for name, bits in tensors.items()})
    (folder / GRAPH_FILE).write_bytes(model.to_onnx())
