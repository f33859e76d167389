"""Downloading the published model, and converting it into a small, fast ONNX graph."""

import hashlib
import json
import shutil
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import httpx2
import numpy as np
import onnx
import safetensors
from huggingface_hub import constants, get_hf_file_metadata, hf_hub_download, hf_hub_url
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.files import locked
from claude_mem_hooks.search.embedding import (
    CHECKSUMS_FILE,
    DIMENSIONS,
    GRAPH_FILE,
    GRAPH_INPUT,
    MAX_TOKENS,
    TOKEN_TABLE_FILE,
    TOKENIZER_FILE,
    checksums,
    is_intact,
    model_folder,
    widen_bfloat16,
)

Floats = NDArray[np.float32]

REPOSITORY = "ibm-granite/granite-embedding-97m-multilingual-r2"
REVISION = "d0638e6c9b1f30388df3fd3187951b547c422883"
WEIGHTS = "model.safetensors"
TOKENIZER = "tokenizer.json"
# Whichever mirror serves them, MODEL_ID stands for these bytes.
SHA256 = {
    WEIGHTS: "f3ea88b230492811046145513710e76b4cc8c2ad49e8708da0e7247e548903be",
    TOKENIZER: "4f2842d568e2724370aec203652a42ac783c7937f8347a1a2cc7506d71f1582f",
}
PROBE_SECONDS = 5


def install_model(models: Path) -> None:
    """Download and build the model, unless an undamaged one is there."""
    folder = model_folder(models)
    if is_intact(folder):
        return
    try:
        models.mkdir(parents=True, exist_ok=True)
        with locked(models / "install.lock"):
            if not is_intact(folder):
                _install(folder, scratch=models / "installing")
    except OSError as error:
        raise CmhError(f"Cannot install the embedding model in {models}: {error}") from error


def _install(folder: Path, scratch: Path) -> None:
    built = scratch / "built"
    shutil.rmtree(scratch, ignore_errors=True)  # left by an install that was killed
    try:
        build_model(_download(WEIGHTS, scratch), _download(TOKENIZER, scratch), built)
        shutil.rmtree(folder, ignore_errors=True)
        built.rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _download(name: str, scratch: Path) -> Path:
    try:
        # The download itself would retry for minutes, then hide the cause.
        url = hf_hub_url(REPOSITORY, name, revision=REVISION)
        get_hf_file_metadata(url, token=False, timeout=PROBE_SECONDS)
        hf_hub_download(
            REPOSITORY, name, revision=REVISION, local_dir=scratch, cache_dir=scratch, token=False
        )
    except (OSError, ValueError, httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise _download_error(" ".join(str(error).split()) or type(error).__name__) from error
    path = scratch / name
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != SHA256[name]:
            raise _download_error(f"{name} has the wrong checksum")
    return path


def _download_error(cause: str) -> CmhError:
    return CmhError(
        f"Cannot download the embedding model from {constants.ENDPOINT}: {cause.rstrip('.')}. "
        "To use a mirror, set HF_ENDPOINT."
    )


def build_model(weights: Path, tokenizer: Path, folder: Path) -> None:
    folder.mkdir()
    _convert_weights(weights, folder)
    (folder / TOKENIZER_FILE).write_bytes(slim_tokenizer(tokenizer.read_bytes()))
    (folder / CHECKSUMS_FILE).write_bytes(checksums(folder))


def _convert_weights(weights: Path, folder: Path) -> None:
    published = safetensors.deserialize(weights.read_bytes())  # type: ignore[no-untyped-call]
    tensors = {
        name: np.frombuffer(tensor["data"], "<u2").reshape(tensor["shape"])
        for name, tensor in published
    }
    (folder / TOKEN_TABLE_FILE).write_bytes(tensors.pop("embeddings.tok_embeddings.weight").data)
    model = ModernBert({name: widen_bfloat16(bits).T for name, bits in tensors.items()})
    (folder / GRAPH_FILE).write_bytes(model.to_onnx())


Pair = tuple[str, str]


def slim_tokenizer(published: bytes) -> bytes:
    """The same tokens from less than half the merges, to save memory. No special tokens."""
    tokenizer = json.loads(published)
    model = tokenizer["model"]
    ranks = {(left, right): rank for rank, (left, right) in enumerate(model["merges"])}
    # Every way to split a token is listed, but a token is only ever reached by one of them.
    used = {_last_pair(token, ranks) for token in model["vocab"] if len(token) > 1}
    model["merges"] = [pair for pair in ranks if pair in used]
    tokenizer.update(added_tokens=[], padding=None, truncation=None)
    return json.dumps(tokenizer, ensure_ascii=False, separators=(",", ":")).encode()


def _last_pair(token: str, ranks: dict[Pair, int]) -> Pair | None:
    """The two parts that byte-pair encoding joins last to make this token."""
    parts = list(token)
    while len(parts) > 2:
        merges = [(ranks[pair], at) for at, pair in enumerate(pairwise(parts)) if pair in ranks]
        if not merges:
            return None
        _, at = min(merges)
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return parts[0], parts[1]


FUSED = "com.microsoft"  # onnxruntime's own operators
NORM_EPSILON = 1e-5
# Not 127: x86 without VNNI adds two products of a weight and a byte in 16 bits, and saturates.
LARGEST_WEIGHT = 64


class Graph:
    """Collects nodes and constants. Methods take and return the names of values."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator}{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def constant(self, value: NDArray[Any]) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(value, name))
        return name

    def integers(self, *values: int) -> str:
        return self.constant(np.array(values, np.int64))

    def norm(self, value: str, scale: Floats) -> str:
        return self.node("LayerNormalization", value, self.constant(scale), epsilon=NORM_EPSILON)

    def float_product(self, value: str, matrix: Floats) -> str:
        return self.node("MatMul", value, self.constant(matrix))

    def int8_product(self, value: str, matrix: Floats) -> str:
        """Each column of the matrix gets a scale of its own; all of the value shares one."""
        scales = np.abs(matrix).max(axis=0) / LARGEST_WEIGHT
        levels = self.constant(np.rint(matrix / scales).astype(np.int8))
        return self.node(
            "DynamicQuantizeMatMul", value, levels, self.constant(scales), domain=FUSED
        )

    def int8_product_by_token(self, value: str, matrix: Floats) -> str:
        """For values in which one token can dwarf the others."""
        peaks = self.node("ReduceMax", self.node("Abs", value), axes=[-1])
        product = self.int8_product(self.node("Div", value, peaks), matrix)
        return self.node("Mul", product, peaks)

    def serialize(self, source: str, result: str, width: int) -> bytes:
        def vectors(name: str, count: str | int) -> list[onnx.ValueInfoProto]:
            return [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, count, width])]

        body = helper.make_graph(
            self._nodes, "encoder", vectors(source, "length"), vectors(result, 1), self._constants
        )
        # Fixed versions, as onnx defaults to newer ones than onnxruntime may read.
        operator_sets = [helper.make_opsetid("", 17), helper.make_opsetid(FUSED, 1)]
        model = helper.make_model(body, opset_imports=operator_sets, ir_version=8)
        return bytes(model.SerializeToString())


# From the model's config.json.
LAYERS = 12
HEADS = 12
HEAD_SIZE = DIMENSIONS // HEADS
GLOBAL_LAYER_EVERY = 3
LOCAL_REACH = 64
GLOBAL_ROPE_THETA = 150_000.0
LOCAL_ROPE_THETA = 160_000.0

ROTATED_BLOCK = 64
UNSCALED = np.ones(DIMENSIONS, np.float32)


class ModernBert:
    """The model as an int8 graph. Its matrices come transposed, to be used as `value @ matrix`.

    A few channels are far larger than the rest, which int8 would then round away (cosine 0.976
    to the original). So each value is rotated before it is rounded, which spreads those channels
    over all, and the weights that read it undo the rotation (cosine 0.999).
    """

    def __init__(self, weights: Mapping[str, Floats]) -> None:
        self._weights = weights
        self._graph = Graph()
        self._rotation = _mean_preserving_rotation(DIMENSIONS)

    def to_onnx(self) -> bytes:
        graph = self._graph
        global_attention = self._position_waves(GLOBAL_ROPE_THETA), ""
        local_attention = self._position_waves(LOCAL_ROPE_THETA), self._window_bias()
        hidden = graph.norm(GRAPH_INPUT, self._weights["embeddings.norm.weight"])
        hidden = graph.float_product(hidden, self._rotation)
        for layer in range(LAYERS):
            waves, bias = local_attention if layer % GLOBAL_LAYER_EVERY else global_attention
            hidden = graph.node("Add", hidden, self._attention(layer, hidden, waves, bias))
            if layer == LAYERS - 1:  # the text's vector is that of its first token
                hidden = graph.node("Gather", hidden, graph.integers(0), axis=1)
            hidden = graph.node("Add", hidden, self._feed_forward(layer, hidden))
        hidden = graph.float_product(hidden, self._rotation.T)
        hidden = graph.norm(hidden, self._weights["final_norm.weight"])
        return graph.serialize(GRAPH_INPUT, graph.node("LpNormalization", hidden), DIMENSIONS)

    def _attention(self, layer: int, hidden: str, waves: list[str], bias: str) -> str:
        graph = self._graph
        normed = graph.norm(hidden, UNSCALED) if layer else hidden
        norm_scale = self._weight(layer, "attn_norm") if layer else UNSCALED
        to_query, to_key, to_value = np.hsplit(self._reading(layer, "attn.Wqkv", norm_scale), 3)
        query = self._positioned(graph.int8_product(normed, to_query), waves)
        key = self._positioned(graph.int8_product(normed, to_key), waves)
        rotation = _blockwise(_hadamard(HEAD_SIZE), DIMENSIONS)
        value = graph.int8_product(normed, to_value @ rotation)
        mixed = graph.node(
            "MultiHeadAttention", query, key, value, "", "", bias, domain=FUSED, num_heads=HEADS
        )
        return graph.int8_product(mixed, rotation.T @ self._writing(layer, "attn.Wo"))

    def _feed_forward(self, layer: int, hidden: str) -> str:
        graph = self._graph
        normed = graph.norm(hidden, UNSCALED)
        inward = self._reading(layer, "mlp.Wi", self._weight(layer, "mlp_norm"))
        signal, gate = (graph.int8_product(normed, half) for half in np.hsplit(inward, 2))
        silu = graph.node("QuickGelu", signal, domain=FUSED, alpha=1.0)
        gated = graph.node("Mul", silu, gate)
        return self._rotated_product(gated, self._writing(layer, "mlp.Wo"))

    def _rotated_product(self, value: str, matrix: Floats) -> str:
        """No earlier weight can rotate past the gate, so it is done at run time, in blocks."""
        graph, width, block = self._graph, len(matrix), _hadamard(ROTATED_BLOCK)
        blocks = graph.node("Reshape", value, graph.integers(-1, ROTATED_BLOCK))
        blocks = graph.float_product(blocks, block)
        rotated = graph.node("Reshape", blocks, graph.integers(1, -1, width))
        return graph.int8_product_by_token(rotated, _blockwise(block, width).T @ matrix)

    def _weight(self, layer: int, name: str) -> Floats:
        return self._weights[f"layers.{layer}.{name}.weight"]

    def _reading(self, layer: int, name: str, norm_scale: Floats) -> Floats:
        """A matrix that reads the rotated hidden state, with the norm's scale folded in."""
        matrix: Floats = (self._rotation.T * norm_scale) @ self._weight(layer, name)
        return matrix

    def _writing(self, layer: int, name: str) -> Floats:
        """A matrix whose product is added to the rotated hidden state."""
        matrix: Floats = self._weight(layer, name) @ self._rotation
        return matrix

    def _positioned(self, value: str, waves: list[str]) -> str:
        first_position = self._graph.integers(0)
        return self._graph.node("RotaryEmbedding", value, first_position, *waves, domain=FUSED)

    def _position_waves(self, theta: float) -> list[str]:
        angles = np.outer(np.arange(MAX_TOKENS), theta ** -(np.arange(0, HEAD_SIZE, 2) / HEAD_SIZE))
        return [self._graph.constant(wave(angles).astype(np.float32)) for wave in (np.cos, np.sin)]

    def _window_bias(self) -> str:
        """What local layers add to their attention scores to hide distant tokens."""
        graph, positions = self._graph, np.arange(MAX_TOKENS)
        distant = np.abs(positions[:, None] - positions) > LOCAL_REACH
        table = graph.constant(np.where(distant, -1e9, 0).astype(np.float32)[None, None])
        length = graph.node("Shape", GRAPH_INPUT, start=1, end=2)
        ends = graph.node("Concat", length, length, axis=0)
        return graph.node("Slice", table, graph.integers(0, 0), ends, graph.integers(2, 3))


def _mean_preserving_rotation(size: int) -> Floats:
    """A fixed random rotation about the all-ones axis, which layer norm does not notice."""
    columns = np.random.RandomState(0).standard_normal((2, size, size))  # a frozen stream
    columns[:, :, 0] = 1
    source, target = np.linalg.qr(columns).Q
    return np.asarray(source @ target.T, np.float32)


def _hadamard(size: int) -> Floats:
    """The rotation that spreads each channel evenly over all; `size` is a power of two."""
    signs = np.ones((1, 1))
    while len(signs) < size:
        signs = np.block([[signs, signs], [signs, -signs]])
    return np.asarray(signs / np.sqrt(size), np.float32)


def _blockwise(rotation: Floats, size: int) -> Floats:
    return np.kron(np.eye(size // len(rotation)), rotation).astype(np.float32)
