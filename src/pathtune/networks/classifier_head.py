"""Removes the head from a finished classifier, so that it can be a backbone."""

import math
from collections.abc import Iterator
from typing import Any

import keras
from keras import activations, layers

from pathtune.networks._compat import get_producer, unwrap_sequential

_OUTPUT_ACTIVATIONS = (activations.softmax, activations.sigmoid, activations.log_softmax)


def remove_head(model: keras.Model) -> keras.Model:
    """`model` up to its pooled features, if it ends in probabilities or logits."""
    chain = list(_trace_vector_operations(model.outputs[0]))
    operations = [operation for operation, _ in chain]
    if not _is_classifier(operations):
        return model
    # The input of the lowest layer with a kernel. Hidden layers belong to the head.
    features = [x for operation, x in chain if hasattr(operation, "kernel")]
    bodies = (keras.Model(model.inputs[0], x, name=model.name) for x in reversed(features))
    return next((body for body in bodies if body.weights), model)


def _trace_vector_operations(tensor: Any) -> Iterator[tuple[Any, Any]]:
    """Each operation with its input, from `tensor` down to the pooling, also in nested models."""
    while True:
        operation, node, output_index = get_producer(tensor)
        operation = unwrap_sequential(operation)
        if isinstance(operation, keras.Function):
            outputs = keras.Function.call(operation, node.arguments.args[0])
            tensor = keras.tree.flatten(outputs)[output_index]
            continue
        if len(node.input_tensors) != 1:
            return
        (tensor,) = node.input_tensors
        yield operation, tensor
        if math.prod(size or 2 for size in tensor.shape[1:-1]) > 1:
            return


def _is_classifier(operations: list[Any]) -> bool:
    for operation in operations:
        activation = getattr(operation, "activation", None)
        if isinstance(operation, layers.Softmax) or activation in _OUTPUT_ACTIVATIONS:
            return True
        if isinstance(operation, layers.Dense):
            # Logits, or an embedding: the probe can learn any linear layer from that layer's input.
            return activation is activations.linear
        if not isinstance(operation, layers.Flatten | layers.Reshape | layers.Identity):
            return False
    return False
