"""The blocks that feed a head, and cached features of all blocks. No Keras."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from pathtune.core.arrays import ArrayDataset, Splits, compute_feature_scale
from pathtune.core.serialization import read_json, write_json

# Block numbers, counted from 1. The highest is the backbone's own output.
Blocks = tuple[int, ...]


@dataclass(frozen=True)
class HeadInputs:
    """The head reads `(features - mean) / scale` of these blocks."""

    blocks: Blocks
    mean: np.ndarray
    scale: np.ndarray

    def save(self, path: Path) -> None:
        np.savez(path, blocks=self.blocks, mean=self.mean, scale=self.scale)

    @classmethod
    def load(cls, path: Path) -> HeadInputs:
        with np.load(path) as arrays:
            return cls(tuple(arrays["blocks"].tolist()), arrays["mean"], arrays["scale"])


@dataclass(frozen=True)
class BlockFeatures:
    """The columns of `splits` are the blocks' features, in order."""

    splits: Splits
    widths: Sequence[int]

    @property
    def last_block(self) -> Blocks:
        return (len(self.widths),)

    @cached_property
    def last(self) -> Splits:
        return self._map_inputs(lambda x: np.ascontiguousarray(x[:, -self.widths[-1] :]))

    def select_blocks(self, blocks: Blocks) -> tuple[Splits, HeadInputs | None]:
        """What a head on `blocks` reads. `HeadInputs` is None for the last block alone.

        Lower blocks are standardized to the last one's spread, so that one learning rate suits all.
        """
        if blocks == self.last_block:
            return self.last, None
        column_blocks = np.repeat(np.arange(1, len(self.widths) + 1), self.widths)
        columns = np.flatnonzero(np.isin(column_blocks, blocks))
        train = self.splits.train.inputs[:, columns]
        mean = train.mean(axis=0)
        target_variance = self.last.train.inputs.var(axis=0).mean() + 1e-12
        scale = np.ones_like(mean)
        for block in blocks:
            part = column_blocks[columns] == block
            if (block,) == self.last_block:
                mean[part] = 0
            else:
                scale[part] = compute_feature_scale(train[:, part]) / np.sqrt(target_variance)
        return self._map_inputs(lambda x: (x[:, columns] - mean) / scale), HeadInputs(
            blocks, mean, scale
        )

    def save(self, directory: Path) -> None:
        self.splits.save(directory)
        write_json(directory / "block_widths.json", list(self.widths))

    @classmethod
    def load(cls, directory: Path) -> BlockFeatures:
        return cls(Splits.load(directory), read_json(directory / "block_widths.json"))

    def _map_inputs(self, function: Callable[[np.ndarray], np.ndarray]) -> Splits:
        parts = self.splits.train, self.splits.validation
        return Splits(*(ArrayDataset(function(part.inputs), part.labels) for part in parts))


def describe_blocks(blocks: Blocks) -> str:
    return "+".join(map(str, blocks))
