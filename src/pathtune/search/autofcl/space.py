"""AutoFCL's search space: the head's inputs, and 8,191 choices of hidden layers."""

import itertools
from dataclasses import dataclass
from functools import cache

import numpy as np

from pathtune.networks.head_inputs import Blocks
from pathtune.networks.heads import ACTIVATIONS, LINEAR_HEAD, HeadConfig, HiddenLayerConfig

UNITS = (64, 128, 256, 512, 1024)
DROPOUTS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5)
LAYER_OPTIONS = {"units": UNITS, "activation": ACTIVATIONS, "dropout": DROPOUTS}
MAX_HIDDEN_LAYERS = 2


@dataclass(frozen=True)
class HeadChoice:
    """A point of the search space: the blocks that feed the head, and its hidden layers."""

    blocks: Blocks
    head: HeadConfig = LINEAR_HEAD


def list_block_sets(block_count: int) -> list[Blocks]:
    """The last block, all but the last, and then the last with lower ones."""
    numbers = tuple(range(1, block_count + 1))
    sets = [numbers[-1:], numbers[:-1], numbers[-2:], numbers, numbers[-3:]]
    return list(filter(None, dict.fromkeys(sets)))


@cache
def list_heads() -> tuple[HeadConfig, ...]:
    """Every head once, the linear one first."""
    layers = [
        HiddenLayerConfig(*choice) for choice in itertools.product(UNITS, ACTIVATIONS, DROPOUTS)
    ]
    depths = range(MAX_HIDDEN_LAYERS + 1)
    return tuple(head for depth in depths for head in itertools.product(layers, repeat=depth))


@cache
def encode_heads() -> np.ndarray:
    """A row in the unit cube for each head. Activations are one-hot; an absent layer is zeros."""
    rows = np.zeros((len(list_heads()), MAX_HIDDEN_LAYERS, 2 + len(ACTIVATIONS)))
    for row, head in zip(rows, list_heads(), strict=True):
        for encoding, layer in zip(row, head, strict=False):
            encoding[0] = UNITS.index(layer.units) / (len(UNITS) - 1)
            encoding[1] = layer.dropout / DROPOUTS[-1]
            encoding[2 + ACTIVATIONS.index(layer.activation)] = 1
    return rows.reshape(len(rows), -1)


def get_original_head(backbone_name: str) -> HeadConfig:
    """The hidden layers of the backbone's original classifier."""
    return (
        (HiddenLayerConfig(4096, "relu", 0.5),) * 2
        if "vgg" in backbone_name.lower()
        else LINEAR_HEAD
    )
