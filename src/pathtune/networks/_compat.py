"""Every use of a private API of Keras, TensorFlow or NumPy. Check it first after an upgrade."""

from typing import Any

from numpy._core._multiarray_umath import __cpu_features__


def has_cpu_feature(name: str) -> bool:
    return bool(__cpu_features__.get(name))


def list_sublayers(operation: Any) -> list[Any]:
    """A layer and every layer inside it. Empty for an operation that is no layer."""
    return list(operation._flatten_layers()) if hasattr(operation, "_flatten_layers") else []


def has_own_variables(layer: Any) -> bool:
    """Whether `layer` has variables that belong to none of its sublayers."""
    return bool(layer._trainable_variables or layer._non_trainable_variables)


def get_producer(tensor: Any) -> tuple[Any, Any, int]:
    """The operation and the Keras node that produced a symbolic `tensor`, and its output index."""
    operation, node_index, output_index = tensor._keras_history
    return operation, operation._inbound_nodes[node_index], output_index


def unwrap_sequential(operation: Any) -> Any:
    """The functional model of a built `Sequential`. Any other operation is returned as it is."""
    return getattr(operation, "_functional", None) or operation


def call_concrete_function(function: Any, tensors: list[Any]) -> Any:
    """Skips the public call's check of each tensor against its spec."""
    return function._call_flat(tensors, function.captured_inputs)
