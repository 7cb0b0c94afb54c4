"""Weights as immutable tensors, by gene. Sharing them between geopaths copies nothing.

Only the functions that create tensors import Keras.
"""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pathtune.core.geopath import Geopath

# A tensor of the Keras backend, or a NumPy array.
Tensor = Any
GeneWeights = dict[str, Tensor]
# One entry for each gene of a geopath, so the last one is the head's.
Weights = tuple[GeneWeights, ...]
# Ends the key of the constant that selects the activation of a padded head's layer.
SELECTOR_SUFFIX = ".activation_selector"


def is_statistic(key: str) -> bool:
    """Whether a weight is a running statistic of BatchNorm, which has no gradient."""
    return key.endswith(("moving_mean", "moving_variance"))


def has_gradient(key: str) -> bool:
    return not is_statistic(key) and not key.endswith(SELECTOR_SUFFIX)


def convert_to_tensors(arrays: Mapping[str, np.ndarray]) -> GeneWeights:
    from pathtune.networks.backend import put_on_device

    return {key: put_on_device(np.asarray(value, np.float32)) for key, value in arrays.items()}


def select_weights(geopath: Geopath, pretrained: Weights, bank: Weights) -> Weights:
    """The weights that `geopath` runs: the bank's where adjustable, else the pretrained ones."""
    return tuple(
        bank[gene] if is_adjustable else pretrained[gene]
        for gene, is_adjustable in enumerate(geopath)
    )


def reinitialize_weights(weights: GeneWeights, rng: np.random.Generator) -> GeneWeights:
    """Weights of the same shapes, from the distributions of Keras's default initializers."""

    def initialize(key: str, shape: tuple[int, ...]) -> np.ndarray:
        if key.endswith("kernel"):
            limit = math.sqrt(6 / (math.prod(shape[:-2]) * sum(shape[-2:])))
            return rng.uniform(-limit, limit, shape)
        return np.zeros(shape) if key.endswith(("bias", "beta", "mean")) else np.ones(shape)

    return convert_to_tensors(
        {key: initialize(key, tuple(value.shape)) for key, value in sorted(weights.items())}
    )


def save_weights(path: Path, genes: Mapping[int, GeneWeights]) -> None:
    arrays: dict[str, Any] = {
        f"{gene}/{key}": np.asarray(value)
        for gene, weights in genes.items()
        for key, value in sorted(weights.items())
    }
    np.savez(path, **arrays)


def load_weights(path: Path) -> dict[int, GeneWeights]:
    arrays_by_gene: dict[int, dict[str, np.ndarray]] = {}
    with np.load(path) as arrays:
        for name, value in arrays.items():
            gene, key = name.split("/")
            arrays_by_gene.setdefault(int(gene), {})[key] = value
    return {gene: convert_to_tensors(values) for gene, values in arrays_by_gene.items()}
