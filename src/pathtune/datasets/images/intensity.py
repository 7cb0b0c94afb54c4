"""Maps samples deeper than 8 bits to 0..255, by one range for a whole data set."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from pathtune.core.model_card import IntensityRange
from pathtune.datasets.images.raster import DeepImage

# Percentiles of an image's samples that exclude hot and dead pixels.
SAMPLE_PERCENTILES = (0.05, 99.95)
MAX_MEASURED_PIXELS = 250_000
# Percentiles of the images' ranges. Images far beyond them are outliers, and are clipped.
IMAGE_PERCENTILE = 2
# Values that geospatial tools use for missing data, often without declaring them.
NODATA_VALUES = (-9999, -32767, -32768, -99999)
MAX_FINITE_VALUE = 1e30
# Floating-point samples up to this magnitude are fractions of white, not sensor counts.
MAX_UNIT_VALUE = 2


def measure_range(image: DeepImage) -> IntensityRange | None:
    """The range of one image's valid samples. None if it has none."""
    step = math.ceil(math.sqrt(image.samples[..., 0].size / MAX_MEASURED_PIXELS))
    samples = image.samples[::step, ::step]
    valid = ~_find_missing(samples, image.nodata)
    if image.alpha is not None:
        valid &= image.alpha[::step, ::step, None] > 0
    if samples.dtype.kind != "f":
        # Also a fill value, and in data of fewer bits it would hide everything else.
        valid &= samples != np.iinfo(samples.dtype).max
    if not valid.any():
        return None
    low, high = np.percentile(samples[valid].astype(np.float64), SAMPLE_PERCENTILES).tolist()
    if low == high:
        low, high = float(samples[valid].min()), float(samples[valid].max())
    return IntensityRange(low=low, high=high, is_float=samples.dtype.kind == "f")


def fit_range(ranges: Sequence[IntensityRange], image_count: int) -> IntensityRange | None:
    """One range from the `ranges` of the deep images among `image_count` images."""
    if not ranges:
        return None
    is_minority = 2 * len(ranges) <= image_count
    if 2 * sum(map(_is_unit_scale, ranges)) > len(ranges):
        ranges = [one for one in ranges if one.is_float]
    elif not all(one.is_float for one in ranges):
        ranges = [one for one in ranges if not _is_unit_scale(one)]
    lows, highs = np.array([(one.low, one.high) for one in ranges]).T
    low = np.percentile(lows, IMAGE_PERCENTILE, method="higher")
    high = np.percentile(highs, 100 - IMAGE_PERCENTILE, method="lower")
    if high > low:
        margin = high - low
        lows, highs = lows[lows >= low - margin], highs[highs <= high + margin]
    is_float = all(one.is_float for one in ranges)
    fitted = IntensityRange(low=lows.min(), high=highs.max(), is_float=is_float)
    nominal, span = get_nominal_range(fitted), fitted.high - fitted.low
    # Among 8-bit images, deep ones must look the same as their 8-bit copies would.
    if is_minority or span == 0 or 0.8 <= span / (nominal.high - nominal.low) <= 1.05:
        return nominal
    # Rounded outwards, so that adding an image rarely changes the range.
    step = 2.0 ** (math.floor(math.log2(span)) - 4)
    low, high = math.floor(fitted.low / step) * step, math.ceil(fitted.high / step) * step
    return IntensityRange(low=low, high=high, is_float=is_float)


def get_nominal_range(measured: IntensityRange) -> IntensityRange:
    """Black to white of the usual bit depth that holds `measured`."""
    whites = (1, 255, 1023, 4095, 65535) if measured.is_float else (255, 1023, 4095, 65535)
    limit = max(measured.high, -measured.low)
    fitting = (w for w in whites if limit <= (MAX_UNIT_VALUE if w == 1 else 1.02 * w))
    white = next(fitting, limit)
    black = measured.low if measured.low < -0.1 * white else 0
    return IntensityRange(low=black, high=white, is_float=measured.is_float)


def scale_image(image: DeepImage, fitted: IntensityRange | None) -> Image.Image:
    """Without a range that was `fitted` to this kind of samples, the nominal one is used."""
    if fitted is None or fitted.is_float != (image.samples.dtype.kind == "f"):
        measured = measure_range(image) or IntensityRange(low=0, high=0, is_float=True)
        if fitted is None or _is_unit_scale(fitted) != _is_unit_scale(measured):
            fitted = get_nominal_range(measured)
    pixels = np.empty(image.samples.shape, np.uint8)
    # In blocks of rows, which bounds the memory of the float64 values.
    for start in range(0, len(pixels), 256):
        block = image.samples[start : start + 256]
        values = np.where(_find_missing(block, image.nodata), fitted.low, block.astype(np.float64))
        values = (values - fitted.low) * (255 / (fitted.high - fitted.low))
        pixels[start : start + 256] = values.round().clip(0, 255)
    if image.alpha is not None:
        pixels = np.dstack([pixels, image.alpha])
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def scale_format_1_image(image: DeepImage) -> Image.Image:
    """The scaling that models of format 1 were trained with."""
    values = np.nan_to_num(image.samples.astype(np.float32))
    values = values[..., 0] if values.shape[2] == 1 else values
    whites = (1, 255) if image.samples.dtype.kind == "f" else ()
    white = next((one for one in whites if values.max() <= one), 65535)
    return Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))


def _is_unit_scale(one: IntensityRange) -> bool:
    return one.is_float and max(one.high, -one.low) <= MAX_UNIT_VALUE


def _find_missing(samples: np.ndarray, nodata: float | None) -> np.ndarray:
    missing = np.zeros(samples.shape, bool) if nodata is None else samples == np.float64(nodata)
    if samples.dtype.kind != "u":
        missing |= np.isin(samples, NODATA_VALUES)
    if samples.dtype.kind == "f":
        missing |= ~(np.abs(samples) < np.float64(MAX_FINITE_VALUE))
    return np.asarray(missing)
