"""An image's samples as the file stores them, before scaling and resizing."""

from dataclasses import dataclass

import numpy as np
from PIL import Image


@dataclass(frozen=True)
class DeepImage:
    """Samples that are wider than 8 bits, signed or floating-point."""

    # Of shape (height, width, 1 or 3).
    samples: np.ndarray
    # uint8, of shape (height, width).
    alpha: np.ndarray | None = None
    # The sample value that marks missing data.
    nodata: float | None = None


@dataclass(frozen=True)
class Raster:
    image: Image.Image | DeepImage
    # The EXIF orientation that is still to be applied.
    orientation: object = 1
    # The part of a reduced JPEG that the image covers; its last row and column can be partial.
    box: tuple[float, float, float, float] | None = None


def convert_samples(
    samples: np.ndarray, has_alpha: bool = False, nodata: float | None = None
) -> Image.Image | DeepImage:
    """`samples` has the shape (height, width, bands), with alpha as the last band."""
    if samples.dtype == np.uint8:
        return Image.fromarray(samples[..., 0] if samples.shape[2] == 1 else samples)
    if not has_alpha:
        return DeepImage(samples, nodata=nodata)
    opacity = np.nan_to_num(samples[..., -1].astype(np.float32))
    opaque = 1 if samples.dtype.kind == "f" else np.iinfo(samples.dtype).max
    # Files that add an alpha band to deep samples often keep it in 0..255.
    opaque = 255 if opacity.max() == 255 else opaque
    alpha = (opacity * (255 / opaque)).round().clip(0, 255).astype(np.uint8)
    return DeepImage(samples[..., :-1], alpha, nodata)
