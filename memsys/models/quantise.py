"""Rewrite an ONNX graph to multiply in 8-bit integers.

ONNX Runtime's own dynamic quantiser gives a whole batch one scale, so one token's outlier blurs all the others.
Here each token, and each column of weights, has its own.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import NodeProto, helper, numpy_helper

_LARGEST = 127
# A narrower matrix is a head, whose rounding would go straight into the result.
_NARROWEST = 64
_MICROSOFT = "com.microsoft"


def quantise(source: Path, target: Path) -> None:
    """`target` lies beside `source`, and shares its file of weights for all that stays as it is."""
    model = onnx.load(source, load_external_data=False)
    graph = model.graph
    weights = {
        tensor.name: tensor for tensor in graph.initializer if len(tensor.dims) == 2 and min(tensor.dims) >= _NARROWEST
    }

    def constant(name: str, value: ArrayLike) -> None:
        graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))

    constant("one", np.float32(1))
    constant("zero_point", np.uint8(_LARGEST + 1))
    constant("step", np.float32(1 / _LARGEST))
    nodes, done = [], set[str]()
    for node in graph.node:
        if node.op_type != "MatMul" or node.input[1] not in weights:
            nodes.append(node)
            continue
        tokens, name = node.input
        if tokens not in done:
            nodes += _quantised(tokens)
        if name not in done:
            original = onnx.TensorProto.FromString(weights[name].SerializeToString())
            matrix = numpy_helper.to_array(original, str(source.parent))
            scales = np.abs(matrix).max(axis=0).clip(1e-12) / _LARGEST
            constant(f"{name}.int8", np.round(matrix / scales).astype(np.int8))
            constant(f"{name}.scale", scales)
        done |= {tokens, name}
        nodes += _product(tokens, name, node.output[0])
    del graph.node[:]
    graph.node.extend(nodes)
    for name in weights.keys() - {name for node in nodes for name in node.input}:
        graph.initializer.remove(weights[name])
    model.opset_import.append(helper.make_opsetid(_MICROSOFT, 1))
    target.write_bytes(model.SerializeToString())


def save_overflow_probe(path: Path) -> None:
    """A graph that gives the error in a product of the largest 8-bit values: 0 unless the CPU saturates."""
    size = 64
    constants = {
        "weights": np.full((size, size), _LARGEST, np.int8),
        "right": np.array(255 * _LARGEST * size, np.int32),
    }
    graph = helper.make_graph(
        [
            helper.make_node("MatMulInteger", ["tokens", "weights"], ["product"]),
            helper.make_node("Sub", ["product", "right"], ["error"]),
        ],
        "overflow",
        [helper.make_tensor_value_info("tokens", onnx.TensorProto.UINT8, [2, size])],
        [helper.make_tensor_value_info("error", onnx.TensorProto.INT32, [2, size])],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path)


def _quantised(tokens: str) -> Iterator[NodeProto]:
    yield helper.make_node("Abs", [tokens], [f"{tokens}.size"])
    yield helper.make_node("ReduceMax", [f"{tokens}.size"], [f"{tokens}.largest"], axes=[-1])
    yield helper.make_node("Mul", [f"{tokens}.largest", "step"], [f"{tokens}.scale"])
    yield helper.make_node("Div", [tokens, f"{tokens}.scale"], [f"{tokens}.steps"])
    yield helper.make_node("QuantizeLinear", [f"{tokens}.steps", "one", "zero_point"], [f"{tokens}.uint8"])


def _product(tokens: str, weights: str, output: str) -> Iterator[NodeProto]:
    inputs = [f"{tokens}.uint8", f"{weights}.int8", "one", f"{weights}.scale", "zero_point"]
    yield helper.make_node("MatMulIntegerToFloat", inputs, [f"{output}.steps"], domain=_MICROSOFT)
    yield helper.make_node("Mul", [f"{output}.steps", f"{tokens}.scale"], [output])
