"""Converts a Keras model to LiteRT, at each precision."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from ai_edge_litert.tools import flatbuffer_utils

from pathtune.inference.precision import Precision
from pathtune.inference.runtimes import FEATURES_TENSOR


def convert_to_litert(model: Any, path: Path, precision: Precision, images: np.ndarray) -> None:
    """`model` outputs probabilities and features. `images` calibrate `Precision.INT8`."""
    options: dict[str, Any] = {}
    if precision is not Precision.FLOAT32:
        options["optimizations"] = [tf.lite.Optimize.DEFAULT]
    if precision is Precision.FLOAT16:
        options["target_spec"] = {"supported_types": [tf.float16]}
    if precision is Precision.INT8:
        options["representative_dataset"] = lambda: ([x[None].astype(np.float32)] for x in images)
    model.export(str(path), "litert", verbose=False, **options)
    converted = flatbuffer_utils.read_model(str(path))
    graph, signature = converted.subgraphs[0], converted.signatureDefs[0]
    probabilities, features = sorted(signature.outputs, key=lambda output: output.name)
    graph.tensors[features.tensorIndex].name = FEATURES_TENSOR.encode()
    graph.outputs, signature.outputs = [probabilities.tensorIndex], [probabilities]
    flatbuffer_utils.write_model(converted, str(path))
