"""A head's layers: their weights, their computation in training, and their Keras form.

Only the functions that compute import Keras.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pathtune.networks.weights import SELECTOR_SUFFIX, GeneWeights, Tensor, has_gradient

# Low enough for the running statistics to converge within a short trial.
BATCH_NORM_MOMENTUM = 0.9
BATCH_NORM_EPSILON = 1e-3
OUTPUT_KERNEL, OUTPUT_BIAS = "output.kernel", "output.bias"
ACTIVATIONS = ("relu", "tanh", "sigmoid")
# The activation of a padded layer, which its selector chooses from `ACTIVATIONS`.
SELECTED_ACTIVATION = "selected"


@dataclass(frozen=True)
class HiddenLayerConfig:
    units: int
    activation: str
    dropout: float


# The hidden layers between the features and the output layer.
HeadConfig = tuple[HiddenLayerConfig, ...]
LINEAR_HEAD: HeadConfig = ()


@dataclass(frozen=True)
class _Layer:
    """`kind` is dense, dropout or norm. `index` is that of its hidden layer, or None."""

    kind: str
    index: int | None
    config: HiddenLayerConfig

    @property
    def keys(self) -> list[str]:
        """The keys of its weights, in Keras's order."""
        prefix = "output" if self.index is None else self.index
        return [f"{prefix}.{name}" for name in _WEIGHT_NAMES[self.kind]]


_WEIGHT_NAMES = {
    "dense": ("kernel", "bias"),
    "dropout": (),
    "norm": ("gamma", "beta", "moving_mean", "moving_variance"),
}


def _list_layers(head: HeadConfig, class_count: int) -> list[_Layer]:
    """The one definition of a head's structure."""
    hidden = [
        _Layer(kind, index, config)
        for index, config in enumerate(head)
        for kind in ("dense", "dropout", "norm")
    ]
    return [*hidden, _Layer("dense", None, HiddenLayerConfig(class_count, "linear", 0))]


def get_weight_shapes(head: HeadConfig, width: int, class_count: int) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {}
    for layer in _list_layers(head, class_count):
        units = layer.config.units
        shapes |= {
            key: (width, units) if key.endswith("kernel") else (units,) for key in layer.keys
        }
        width = units
    return shapes


def describe_head(head: HeadConfig) -> str:
    parts = [f"{layer.units} {layer.activation}, dropout {layer.dropout:g}" for layer in head]
    return " > ".join(parts) or "linear"


def count_head_layers(hidden_layer_count: int) -> int:
    """The number of Keras layers that `attach_head` adds."""
    return len(_list_layers((HiddenLayerConfig(1, "linear", 0),) * hidden_layer_count, 1))


def get_activations(head: HeadConfig) -> tuple[str, ...]:
    """Heads with equal activations can share one compiled `run_head`."""
    return tuple(layer.activation for layer in head)


def count_parameters(head: HeadConfig, width: int, class_count: int) -> int:
    """The number of trainable weights of `head` on `width` features."""
    shapes = get_weight_shapes(head, width, class_count)
    return sum(math.prod(shape) for key, shape in shapes.items() if has_gradient(key))


def initialize_head(
    head: HeadConfig,
    width: int,
    class_count: int,
    rng: np.random.Generator,
    is_output_he_normal: bool = False,
) -> GeneWeights:
    """Hidden kernels are He normal, and the output kernel by default Glorot uniform."""

    def initialize(key: str, shape: tuple[int, ...]) -> np.ndarray:
        if key == OUTPUT_KERNEL and not is_output_he_normal:
            limit = (6 / sum(shape)) ** 0.5
            return rng.uniform(-limit, limit, shape).astype(np.float32)
        if key.endswith("kernel"):
            return np.asarray(rng.standard_normal(shape, np.float32) * (2 / shape[0]) ** 0.5)
        return np.full(shape, key.endswith(("gamma", "variance")), np.float32)

    shapes = get_weight_shapes(head, width, class_count)
    return {key: initialize(key, shape) for key, shape in shapes.items()}


def create_dropout_masks(
    head: HeadConfig, row_count: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Masks are inputs, so that heads with different dropout rates share their compiled code."""
    return [
        (rng.random((row_count, layer.units), np.float32) >= layer.dropout)
        / np.float32(1 - layer.dropout)
        for layer in head
    ]


def run_head(
    head: HeadConfig, weights: GeneWeights, x: Tensor, masks: Sequence[Tensor] | None = None
) -> tuple[Tensor, GeneWeights]:
    """The logits and the new BatchNorm statistics. `masks` selects training mode."""
    from keras import activations, ops

    statistics: GeneWeights = {}
    for layer in _list_layers(head, weights[OUTPUT_BIAS].shape[0]):
        values = [weights[key] for key in layer.keys]
        if layer.kind == "dense":
            x = ops.matmul(x, values[0]) + values[1]
            if layer.config.activation == SELECTED_ACTIVATION:
                selector = weights[f"{layer.index}{SELECTOR_SUFFIX}"]
                x = sum(selector[n] * activations.get(f)(x) for n, f in enumerate(ACTIVATIONS))
            else:
                x = activations.get(layer.config.activation)(x)
        elif layer.kind == "norm":
            gamma, beta, mean, variance = values
            if masks is not None:
                mean = ops.mean(x, axis=0)
                variance = ops.mean(ops.square(x - mean), axis=0)
                for key, new in zip(layer.keys[2:], (mean, variance), strict=True):
                    statistics[key] = (
                        BATCH_NORM_MOMENTUM * weights[key] + (1 - BATCH_NORM_MOMENTUM) * new
                    )
            x = (x - mean) * (gamma * ops.rsqrt(variance + BATCH_NORM_EPSILON)) + beta
        elif masks is not None and layer.index is not None:
            x = x * masks[layer.index]
    return x, statistics


def attach_head(features: Any, head: HeadConfig, weights: GeneWeights, temperature: float) -> Any:
    """Class probabilities from the symbolic `features`, through stock Keras layers."""
    from keras import layers

    x = features
    for layer in _list_layers(head, weights[OUTPUT_BIAS].shape[0]):
        config, name = layer.config, f"head_{layer.kind}_{layer.index}"
        values = [weights[key] for key in layer.keys]
        if layer.index is None:
            keras_layer = layers.Dense(config.units, "softmax", name="probabilities")
            values = [value / temperature for value in values]
        elif layer.kind == "dense":
            keras_layer = layers.Dense(config.units, config.activation, name=name)
        elif layer.kind == "dropout":
            keras_layer = layers.Dropout(config.dropout, name=name)
        else:
            keras_layer = layers.BatchNormalization(
                momentum=BATCH_NORM_MOMENTUM, epsilon=BATCH_NORM_EPSILON, name=name
            )
        x = keras_layer(x)
        keras_layer.set_weights(values)
    return x
