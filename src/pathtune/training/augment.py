"""Random changes to training images that keep their labels.

The random numbers are drawn on the host, and applied by operations that compile into a step.
"""

from dataclasses import dataclass

import numpy as np
from keras import ops

from pathtune.networks.weights import Tensor

FLIP_FORM_COUNTS = {"none": 1, "horizontal": 2, "all": 8}


@dataclass(frozen=True)
class Augmentation:
    """`flips` is none, horizontal, or all: the eight mirrorings and quarter turns of a square."""

    flips: str = "none"
    shift: float = 0.0
    zoom: float = 0.0
    rotation: float = 0.0

    @property
    def has_warp(self) -> bool:
        return bool(self.shift or self.zoom or self.rotation)

    def limit_view_count(self, max_count: int) -> int:
        """The number of distinct views of an image, up to `max_count`."""
        return max_count if self.has_warp else min(max_count, FLIP_FORM_COUNTS[self.flips])

    def draw_transforms(self, row_count: int, seed: tuple[int, ...], view: int) -> np.ndarray:
        """For each image: three flip bits, a scaled cosine and sine, and a shift in x and y.

        An image starts at a random flip, and takes the next one in each view.
        """
        form_count = FLIP_FORM_COUNTS[self.flips]
        first_forms = np.random.default_rng((*seed, 0, 0, 2)).integers(form_count, size=row_count)
        bits = ((first_forms + view) % form_count)[:, None] >> np.arange(3) & 1
        noise = np.random.default_rng((*seed, view, 0, 1)).uniform(-1, 1, (row_count, 4))
        angle = np.deg2rad(self.rotation * noise[:, 0])
        scale = 1 - self.zoom * np.abs(noise[:, 1])
        columns = bits, scale * np.cos(angle), scale * np.sin(angle), self.shift * noise[:, 2:]
        return np.column_stack(columns).astype(np.float32)

    def apply_transforms(self, images: Tensor, transforms: Tensor) -> Tensor:
        """`images` are square and uint8, with one row of `draw_transforms` each."""

        def select(column: int, flipped: Tensor) -> Tensor:
            return ops.where(transforms[:, column, None, None, None] > 0, flipped, images)

        if self.flips != "none":
            images = select(0, ops.flip(images, 2))
        if self.flips == "all":
            images = select(1, ops.flip(images, 1))
            images = select(2, ops.transpose(images, (0, 2, 1, 3)))
        return _warp_images(images, transforms[:, 3:]) if self.has_warp else images


def _warp_images(images: Tensor, transforms: Tensor) -> Tensor:
    """Bilinear, with the edge repeated. Keras's `affine_transform` has no XLA kernel."""
    count, size = ops.shape(images)[:2]
    side = ops.cast(size, "float32")
    cos, sin, x_shift, y_shift = (transforms[:, column, None, None] for column in range(4))
    offsets = ops.cast(ops.arange(size), "float32") - (side - 1) / 2
    x, y = offsets[None, None, :], offsets[None, :, None]

    def list_neighbors(offset: Tensor) -> list[tuple[Tensor, Tensor]]:
        position = ops.clip(offset + (side - 1) / 2, 0, side - 1)
        low, high = ops.floor(position), ops.ceil(position)
        weight = (position - low)[..., None]
        return [(ops.cast(low, "int32"), 1 - weight), (ops.cast(high, "int32"), weight)]

    rows = list_neighbors(sin * x + cos * y + side * y_shift)
    columns = list_neighbors(cos * x - sin * y + side * x_shift)
    pixels, first_rows = ops.reshape(images, (-1, 3)), size * ops.arange(count)[:, None, None]
    warped = sum(
        ops.cast(ops.take(pixels, (first_rows + row) * size + column, axis=0), "float32")
        * (row_weight * column_weight)
        for row, row_weight in rows
        for column, column_weight in columns
    )
    return ops.cast(ops.round(warped), "uint8")
