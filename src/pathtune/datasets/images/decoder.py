"""From an image file to the square RGB array that a model takes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, UnidentifiedImageError
from pydantic import TypeAdapter

from pathtune.core.model_card import FORMAT_VERSION, IntensityRange, ModelCard
from pathtune.core.serialization import read_json, write_json
from pathtune.datasets.images.formats import (
    RAW_TIFF_SUFFIXES,
    UNSUPPORTED_SUFFIXES,
    UnreadableImageError,
    get_suffix,
)
from pathtune.datasets.images.intensity import measure_range, scale_format_1_image, scale_image
from pathtune.datasets.images.raster import DeepImage, Raster, convert_samples
from pathtune.datasets.images.readers import convert_pillow_image, read_raster, read_with_pillow

RESIZE_DESCRIPTION = (
    "whole image to a square, {} with antialiasing, after EXIF rotation, "
    "alpha on white or, where the visible pixels are mostly white, on grey"
)
# An image is composited on grey if most visible pixels have at least this luminance.
MIN_WHITE_LUMINANCE = 224
MIN_TRANSPARENT_FRACTION = 0.05
_TRANSPOSITIONS: dict[object, Image.Transpose] = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class Decoder:
    size: int
    interpolation: str = "bicubic"
    intensity_range: IntensityRange | None = None
    # A model gets its images decoded as they were for its training.
    format_version: int = FORMAT_VERSION

    @classmethod
    def from_card(cls, card: ModelCard) -> Decoder:
        return cls(card.image_size, card.interpolation, card.intensity_range, card.format_version)

    def decode(self, file: IO[bytes], name: str = "") -> np.ndarray:
        """The whole image as uint8 RGB, of shape (size, size, 3)."""
        with _translate_errors(name):
            read = read_with_pillow if self.format_version == 1 else read_raster
            return self.render(read(file, self.size))

    def decode_or_measure(self, file: IO[bytes], name: str = "") -> np.ndarray | IntensityRange:
        """As `decode`, but a deep image gives the range of its samples."""
        with _translate_errors(name):
            raster = read_raster(file, self.size)
            measured = measure_range(raster.image) if isinstance(raster.image, DeepImage) else None
            return measured or self.render(raster)

    def decode_pixels(self, pixels: Image.Image | np.ndarray) -> np.ndarray:
        """As `decode`, for a PIL image or an array of shape (height, width[, bands])."""
        with _translate_errors(""):
            if isinstance(pixels, Image.Image):
                return self.render(convert_pillow_image(pixels))
            if pixels.ndim not in (2, 3) or not pixels.size or np.atleast_3d(pixels).shape[2] > 4:
                raise UnreadableImageError(
                    f"unsupported format: an array of shape {pixels.shape}; use (height, width) "
                    "or (height, width, 1 to 4 bands)"
                )
            samples = np.atleast_3d(pixels * np.uint8(255) if pixels.dtype == bool else pixels)
            # NumPy's default integer type says nothing about the bit depth.
            if samples.dtype == np.int64 and samples.min() >= 0 and samples.max() <= 255:
                samples = samples if self.intensity_range else samples.astype(np.uint8)
            return self.render(Raster(convert_samples(samples, samples.shape[2] in (2, 4))))

    def render(self, raster: Raster) -> np.ndarray:
        image, is_format_1 = raster.image, self.format_version == 1
        if isinstance(image, DeepImage) and is_format_1:
            image = scale_format_1_image(image)
        elif isinstance(image, DeepImage):
            image = scale_image(image, self.intensity_range)
        size, resampling = (self.size, self.size), Image.Resampling[self.interpolation.upper()]
        if raster.box and not is_format_1:
            image = image.convert("RGB") if image.mode == "CMYK" else image
            image = image.resize(size, resampling, raster.box, reducing_gap=3)
        if isinstance(raster.orientation, int) and raster.orientation in _TRANSPOSITIONS:
            image = image.transpose(_TRANSPOSITIONS[raster.orientation])
        if image.has_transparency_data:
            image = image.convert("RGBA")
            background = "white" if is_format_1 else _choose_background(image)
            image = Image.alpha_composite(Image.new("RGBA", image.size, background), image)
        image = image if image.mode == "RGB" else image.convert("RGB")
        return np.asarray(image.resize(size, resampling, reducing_gap=3))


def save_decoder(decoder: Decoder, directory: Path) -> None:
    write_json(directory / "decoder.json", TypeAdapter(Decoder).dump_python(decoder))


def load_decoder(directory: Path) -> Decoder:
    return TypeAdapter(Decoder).validate_python(read_json(directory / "decoder.json"))


def _choose_background(image: Image.Image) -> str:
    """Grey shows both a white glyph and its dark details."""
    alpha = image.getchannel("A")
    if sum(alpha.histogram()[:128]) < MIN_TRANSPARENT_FRACTION * image.width * image.height:
        return "white"
    luminance_counts = image.convert("L").histogram(alpha)
    is_white = 2 * sum(luminance_counts[MIN_WHITE_LUMINANCE:]) > sum(luminance_counts)
    return "grey" if is_white else "white"


@contextmanager
def _translate_errors(name: str) -> Iterator[None]:
    unsupported = UnreadableImageError(
        "unsupported format: use JPEG, PNG, TIFF, WebP, HEIC, AVIF, BMP, GIF or PPM"
    )
    if get_suffix(name) in RAW_TIFF_SUFFIXES:
        raise unsupported
    try:
        yield
    except UnreadableImageError, MemoryError:
        raise
    except UnidentifiedImageError:
        if get_suffix(name) in UNSUPPORTED_SUFFIXES:
            raise unsupported from None
        raise UnreadableImageError("corrupt: not an image") from None
    except Exception as error:
        # Native codecs report a failed allocation as an ordinary error.
        if "out of memory" in str(error).lower():
            raise MemoryError from error
        # Damaged files make the decoders raise errors of many types.
        raise UnreadableImageError(f"corrupt: {' '.join(str(error).split())}") from error
