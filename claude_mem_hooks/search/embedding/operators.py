"""The ONNX operators that the model is made of."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from claude_mem_hooks.search.embedding.files import Floats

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
