"""Converts a Keras model to ONNX, at each precision."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from pathtune.inference.precision import Precision
from pathtune.inference.runtimes import FEATURES_TENSOR

# Smaller tensors keep float32: they add little size, and are more sensitive to rounding.
MIN_COMPRESSED_SIZE = 8192
# This fraction of the layers, from the input on, keeps float32. They cause most of the error.
FLOAT_LAYER_FRACTION = 1 / 16
CALIBRATION_BATCH_SIZE = 8
KERNEL_OPERATIONS = ("Conv", "MatMul", "Gemm")
POOLING_OPERATIONS = ("GlobalAveragePool", "ReduceMean")


def convert_to_onnx(model: Any, path: Path, precision: Precision, images: np.ndarray) -> None:
    """`model` outputs probabilities and features. `images` calibrate `Precision.INT8`."""
    model.export(str(path), "onnx", verbose=False)
    if precision is Precision.INT8:
        _quantize_statically(path, images)
    converted = onnx.load(path, "protobuf")
    graph = converted.graph
    graph.node.append(helper.make_node("Identity", [graph.output.pop().name], [FEATURES_TENSOR]))
    if precision in (Precision.FLOAT16, Precision.INT8_WEIGHTS):
        _compress_weights(graph, precision)
    onnx.save(converted, path, "protobuf")


def _quantize_statically(path: Path, images: np.ndarray) -> None:
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def __init__(self) -> None:
            batches = np.array_split(images, -(-len(images) // CALIBRATION_BATCH_SIZE))
            self._batches = ({"pixels": batch.astype(np.float32)} for batch in batches)

        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(self._batches, None)

    quantization.quant_pre_process(path, path, skip_symbolic_shape=True)
    graph = onnx.load(path).graph
    quantization.quantize_static(
        path,
        path,
        Reader(),
        per_channel=True,
        # Without VNNI, x86 saturates on the product of two 8-bit values.
        reduce_range=True,
        activation_type=quantization.QuantType.QUInt8,
        nodes_to_exclude=[node.name for node in _iter_outer_nodes(graph)],
    )


def _iter_outer_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """Those that keep float32: the first layers, the pooling, and the output layer."""
    layers = [node for node in graph.node if node.op_type in KERNEL_OPERATIONS]
    producers = {name: node for node in graph.node for name in node.output}
    first_count = int(FLOAT_LAYER_FRACTION * len(layers))
    yield from (*layers[:first_count], layers[-1])
    pending = [node.input[0] for node in layers[: first_count + 1]]
    pending += [output.name for output in graph.output]
    while pending:
        node = producers.pop(pending.pop(), None)
        if node is not None and node.op_type not in KERNEL_OPERATIONS:
            yield node
            pending += [] if node.op_type in POOLING_OPERATIONS else node.input


def _compress_weights(graph: onnx.GraphProto, precision: Precision) -> None:
    """Store kernels in fewer bits. A runtime converts them back when it loads the file."""
    convolution_kernels = {node.input[1] for node in graph.node if node.op_type == "Conv"}
    nodes, scales = [], []
    for tensor in graph.initializer:
        values, name = numpy_helper.to_array(tensor), tensor.name
        if values.dtype != np.float32 or values.ndim < 2 or values.size < MIN_COMPRESSED_SIZE:
            continue
        stored, output = f"{name}/stored", name
        if precision is Precision.FLOAT16:
            values = values.astype(np.float16)
        else:
            # One scale for each output channel.
            axes = range(1, values.ndim) if name in convolution_kernels else range(values.ndim - 1)
            scale = np.abs(values).max(axis=tuple(axes), keepdims=True).clip(min=1e-12) / 127
            values, output = np.round(values / scale).astype(np.int8), f"{name}/unscaled"
            scales.append(numpy_helper.from_array(scale, f"{name}/scale"))
        tensor.CopyFrom(numpy_helper.from_array(values, stored))
        nodes.append(helper.make_node("Cast", [stored], [output], to=onnx.TensorProto.FLOAT))
        if output != name:
            nodes.append(helper.make_node("Mul", [output, f"{name}/scale"], [name]))
    graph.initializer.extend(scales)
    for node in reversed(nodes):
        graph.node.insert(0, node)
