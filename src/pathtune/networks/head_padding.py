"""Heads of one shape for each depth, so that XLA compiles once for all widths and activations.

A layer is widened with zeros, and a selector weights each activation for each unit. It is 0 for the
added units, whose output and gradients therefore stay 0.
"""

from dataclasses import replace

import numpy as np

from pathtune.networks.heads import (
    ACTIVATIONS,
    OUTPUT_BIAS,
    OUTPUT_KERNEL,
    SELECTED_ACTIVATION,
    HeadConfig,
    get_weight_shapes,
)
from pathtune.networks.weights import SELECTOR_SUFFIX, GeneWeights


def pad_head(head: HeadConfig, weights: GeneWeights, units: int) -> tuple[HeadConfig, GeneWeights]:
    """An equivalent head whose hidden layers have at least `units` units."""
    padded_head = tuple(
        replace(layer, units=max(units, layer.units), activation=SELECTED_ACTIVATION)
        for layer in head
    )
    padded = {}
    for key, shape in _get_shapes(padded_head, weights).items():
        padded[key] = np.zeros(shape, np.float32)
        padded[key][tuple(map(slice, weights[key].shape))] = weights[key]
    for index, layer in enumerate(head):
        selector = np.zeros((len(ACTIVATIONS), padded_head[index].units), np.float32)
        selector[ACTIVATIONS.index(layer.activation), : layer.units] = 1
        padded[f"{index}{SELECTOR_SUFFIX}"] = selector
    return padded_head, padded


def unpad_weights(head: HeadConfig, padded: GeneWeights) -> GeneWeights:
    """The weights of `head`, from those of its padded form."""
    shapes = _get_shapes(head, padded)
    return {key: np.asarray(padded[key])[tuple(map(slice, shapes[key]))] for key in shapes}


def _get_shapes(head: HeadConfig, weights: GeneWeights) -> dict[str, tuple[int, ...]]:
    width = weights["0.kernel" if head else OUTPUT_KERNEL].shape[0]
    return get_weight_shapes(head, width, weights[OUTPUT_BIAS].shape[0])
