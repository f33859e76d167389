"""The model's architecture, ModernBERT, as an int8 graph from token vectors to one text vector.

A few of the model's channels are far larger than the rest, which int8 would then round away
(cosine 0.976 to the original). So every value is rotated before it is rounded, spreading those
channels over all, and the weights that read it undo the rotation (cosine 0.999).
"""

from collections.abc import Mapping

import numpy as np

from claude_mem_hooks.search.embedding.files import Floats
from claude_mem_hooks.search.embedding.model import DIMENSIONS, GRAPH_INPUT, MAX_TOKENS
from claude_mem_hooks.search.embedding.operators import FUSED, Graph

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
    """Takes the published weights, with matrices transposed so that they act as `value @ it`."""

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
