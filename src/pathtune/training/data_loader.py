"""The order of the training batches, and the augmented view that each epoch uses."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pathtune.core.arrays import Splits
from pathtune.networks import backend
from pathtune.networks.network import Network
from pathtune.networks.weights import Tensor
from pathtune.training.augment import Augmentation
from pathtune.training.batch_sources import BatchSource, DeviceSource, HostSource

# If the fixed part has this fraction of the network's cost, each image has at most
# `CACHED_VIEW_COUNT` augmented views, so that their activations can be cached.
MIN_CACHED_COST_FRACTION = 0.4
CACHED_VIEW_COUNT = 4


@dataclass(frozen=True)
class Batch:
    """The result of `BatchSource.load_inputs`, the labels, and the seed of the step's dropout."""

    inputs: Any
    labels: np.ndarray
    seed: tuple[int, ...]


class DataLoader:
    """Yields batches by step: the same step gives the same images to every geopath."""

    def __init__(
        self,
        network: Network,
        data: Splits,
        batch_size: int,
        seed: tuple[int, ...],
        augmentation: Augmentation | None = None,
        cache_bytes: int = 0,
    ) -> None:
        self.network, self.data = network, data
        self.batch_size = min(batch_size, len(data.train))
        self.steps_per_epoch = -(-len(data.train) // self.batch_size)
        self._seed, self._augmentation, self._cache_bytes = seed, augmentation, cache_bytes

    @cached_property
    def source(self) -> BatchSource:
        """Created on first use: a cluster's worker can have another device than its driver."""
        create = DeviceSource if backend.uses_xla() else HostSource
        return create(self.network, self.data, self._seed, self._augmentation, self._cache_bytes)

    def iter_batches(
        self,
        cut_index: int,
        first_step: int = 0,
        reuse: bool = False,
        with_validation: bool = False,
    ) -> Iterator[Batch]:
        """Endless training batches from `first_step` on. `reuse` limits and caches the views.

        `with_validation` adds the validation images, as the rows after the training images.
        """
        costs = [gene.cost for gene in self.network.genes]
        fixed_cost = sum(costs[gene] for gene in self.network.list_genes_between(0, cut_index))
        reuse = reuse and fixed_cost > MIN_CACHED_COST_FRACTION * sum(costs)
        view_count = (self._augmentation or Augmentation()).limit_view_count(CACHED_VIEW_COUNT)
        labels = np.concatenate([self.data.train.labels, self.data.validation.labels])
        row_count = len(self.data if with_validation else self.data.train)
        epoch_steps = -(-row_count // self.batch_size)
        for epoch in itertools.count(first_step // epoch_steps):
            order = np.random.default_rng((*self._seed, epoch)).permutation(row_count)
            view = epoch % view_count if reuse else epoch
            # The last batch is filled from the first, so that all have one shape.
            for step, rows in enumerate(np.resize(order, (epoch_steps, self.batch_size))):
                if epoch * epoch_steps + step >= first_step:
                    inputs = self.source.load_inputs(cut_index, rows, view, reuse)
                    yield Batch(inputs, labels[rows], (*self._seed, epoch, step + 1))

    def iter_validation_batches(self, cut_index: int) -> Iterator[tuple[Tensor, int]]:
        """Activations at `cut_index`, and how many of their first rows are no padding."""
        rows, size = np.arange(len(self.data.train), len(self.data)), self.network.batch_size
        for part in np.split(rows, range(size, len(rows), size)):
            yield self.source.load_validation_batch(cut_index, part), len(part)
