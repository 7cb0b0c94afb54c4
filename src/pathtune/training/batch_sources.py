"""Where a batch's activations come from: main memory, or arrays that stay on the device.

Rows count the training images first, and then the validation images. Each source keeps arrays until
`cache_bytes` are used.
"""

import math
from abc import ABC, abstractmethod
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from keras import ops

from pathtune.core.arrays import Splits
from pathtune.networks.backend import Function, compile_function, put_on_device
from pathtune.networks.network import Network
from pathtune.networks.weights import GeneWeights, Tensor
from pathtune.training.augment import Augmentation

UNAUGMENTED_VIEW = -1


class BatchSource(ABC):
    def __init__(
        self,
        network: Network,
        data: Splits,
        seed: tuple[int, ...],
        augmentation: Augmentation | None,
        cache_bytes: int,
    ) -> None:
        self._network, self._data, self._seed = network, data, seed
        self._augmentation = augmentation
        self._cache_bytes = self._free_bytes = cache_bytes
        self._cache: dict[tuple[int, ...], Tensor] = {}
        self._functions: dict[int, Function] = {}
        self._latest_transforms = UNAUGMENTED_VIEW, np.empty(0)

    @abstractmethod
    def load_inputs(self, cut_index: int, rows: np.ndarray, view: int, should_cache: bool) -> Any:
        """What `resolve_inputs` turns into the activations of `rows` at `cut_index`."""

    @abstractmethod
    def resolve_inputs(self, cut_index: int, inputs: Any) -> Tensor:
        """The part of loading a batch that is compiled into the training step."""

    @abstractmethod
    def load_validation_batch(self, cut_index: int, rows: np.ndarray) -> Tensor:
        """Unaugmented activations. They can be followed by rows of padding."""

    def _read_rows(self, rows: np.ndarray) -> np.ndarray:
        train, validation = self._data.train, self._data.validation
        inputs = np.asarray(train.inputs[np.minimum(rows, len(train) - 1)])
        if (is_validation := rows >= len(train)).any():
            inputs[is_validation] = validation.inputs[rows[is_validation] - len(train)]
        return inputs

    def _get_transforms(self, rows: np.ndarray, view: int) -> np.ndarray | None:
        if self._augmentation is None or view == UNAUGMENTED_VIEW:
            return None
        if self._latest_transforms[0] != view:
            transforms = self._augmentation.draw_transforms(len(self._data), self._seed, view)
            self._latest_transforms = view, transforms
        return np.asarray(self._latest_transforms[1][rows])

    def _reserve_bytes(self, byte_count: int) -> bool:
        fits = byte_count <= self._free_bytes
        self._free_bytes -= fits * byte_count
        return fits


class HostSource(BatchSource):
    """Computes each image's activations when it is first used. The cache changes no result."""

    def load_inputs(
        self, cut_index: int, rows: np.ndarray, view: int, should_cache: bool
    ) -> np.ndarray:
        if cut_index == 0:
            return self._load_images(rows, view)
        cached = {row: self._cache.get((cut_index, view, row)) for row in rows.tolist()}
        ready = {row: value for row, value in cached.items() if value is not None}
        if missing := [row for row in cached if row not in ready]:
            images = self._load_images(np.array(missing), view)
            computed = self._network.infer(self._network.pretrained, images, 0, cut_index)
            ready.update(zip(missing, computed, strict=True))
            if should_cache and self._reserve_bytes(computed.nbytes):
                self._cache.update({(cut_index, view, row): ready[row] for row in missing})
        return np.stack([ready[row] for row in rows.tolist()])

    def resolve_inputs(self, cut_index: int, inputs: Tensor) -> Tensor:
        return inputs

    def load_validation_batch(self, cut_index: int, rows: np.ndarray) -> np.ndarray:
        return self.load_inputs(cut_index, rows, UNAUGMENTED_VIEW, True)

    def _load_images(self, rows: np.ndarray, view: int) -> np.ndarray:
        images, transforms = self._read_rows(rows), self._get_transforms(rows, view)
        if transforms is None:
            return images
        return np.asarray(self._apply_transforms(images, transforms))

    @cached_property
    def _apply_transforms(self) -> Function:
        assert self._augmentation is not None
        return compile_function(self._augmentation.apply_transforms, dynamic_axes="all")


class DeviceInputs(NamedTuple):
    """Rows of an array, their augmentation, and the weights of the genes that they must pass."""

    array: Tensor
    rows: Tensor
    transforms: Tensor | None = None
    weights: dict[int, GeneWeights] | None = None


class DeviceSource(BatchSource):
    """Keeps whole views on the device, so that a step sends only row numbers and transforms."""

    def load_inputs(
        self, cut_index: int, rows: np.ndarray, view: int, should_cache: bool
    ) -> DeviceInputs:
        if should_cache and (activations := self._get_view(cut_index, view, len(rows))) is not None:
            return DeviceInputs(activations, rows.astype(np.int32))
        network, transforms = self._network, self._get_transforms(rows, view)
        weights = {n: network.pretrained[n] for n in network.list_genes_between(0, cut_index)}
        if (images := self._get_images()) is None:
            images, rows = self._read_rows(rows), np.arange(len(rows))
        return DeviceInputs(images, rows.astype(np.int32), transforms, weights)

    def resolve_inputs(self, cut_index: int, inputs: DeviceInputs) -> Tensor:
        x = ops.take(inputs.array, inputs.rows, axis=0)
        if self._augmentation and inputs.transforms is not None:
            x = self._augmentation.apply_transforms(x, inputs.transforms)
        return self._network.run(inputs.weights, x, 0, cut_index)[0] if inputs.weights else x

    def load_validation_batch(self, cut_index: int, rows: np.ndarray) -> Tensor:
        key = cut_index, UNAUGMENTED_VIEW, int(rows[0]), len(rows)
        if key in self._cache:
            return self._cache[key]
        network = self._network
        images = self._read_rows(np.resize(rows, max(len(rows), network.batch_size)))
        activations = network.infer(network.pretrained, images, 0, cut_index)
        if self._reserve_bytes(activations.nbytes):
            self._cache[key] = put_on_device(activations)
        return self._cache.get(key, activations)

    @property
    def _image_bytes(self) -> int:
        return self._data.train.inputs.nbytes + self._data.validation.inputs.nbytes

    def _get_images(self) -> Tensor | None:
        if () not in self._cache:
            rows, fits = np.arange(len(self._data)), self._reserve_bytes(self._image_bytes)
            self._cache[()] = put_on_device(self._read_rows(rows)) if fits else None
        return self._cache[()]

    def _get_view(self, cut_index: int, view: int, batch_size: int) -> Tensor | None:
        """The activations of every row, or None if they do not fit."""
        key = cut_index, view
        if key not in self._cache:
            function = compile_function(partial(self.resolve_inputs, cut_index))
            compute = self._functions.setdefault(cut_index, function)
            shape = -(-len(self._data) // batch_size), batch_size
            batches = (
                compute(self.load_inputs(cut_index, rows, view, False))
                for rows in np.resize(np.arange(len(self._data)), shape)
            )
            first = next(batches)
            row_bytes = math.prod(first.shape[1:]) * (4 if self._network.dtype == "float32" else 2)
            # A cached view can round differently, so this must not depend on the order in which
            # views are first used: a resumed run has another.
            row_count = (view + 1) * math.prod(shape) + len(self._data.validation)
            image_bytes = 0 if self._get_images() is None else self._image_bytes
            fits = image_bytes + row_count * row_bytes <= self._cache_bytes
            self._free_bytes -= fits * math.prod(shape) * row_bytes
            self._cache[key] = ops.concatenate([first, *batches]) if fits else None
        return self._cache[key]
