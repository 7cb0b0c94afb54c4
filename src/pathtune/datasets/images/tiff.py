"""Grey and RGB TIFF files of any sample type and band layout."""

from contextlib import suppress
from typing import IO, Any

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TIFF, TiffFile

from pathtune.datasets.images.formats import UnreadableImageError, check_pixel_count
from pathtune.datasets.images.raster import Raster, convert_samples

_PHOTOMETRICS = (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
_ALPHA_SAMPLES = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
# tifffile stores an array of shape (height, width, bands) as `height` grey pages.
MAX_TRAILING_BANDS = 16


def read_tiff(file: IO[bytes]) -> Raster | None:
    """None for what Pillow reads: palette, CMYK and YCbCr files, and those under 8 bits."""
    with TiffFile(file, name="image.tif") as tiff:
        if not tiff.pages:
            raise UnreadableImageError("corrupt: the TIFF file has no image")
        page: Any = tiff.pages.first
        if page.photometric not in _PHOTOMETRICS or np.max(page.bitspersample) < 8:
            return None
        check_pixel_count(page.imagewidth * page.imagelength * page.imagedepth)
        if page.dtype is None or page.dtype.kind not in "uif":
            raise UnreadableImageError(f"unsupported format: TIFF with {page.dtype} samples")
        if page.compression not in TIFF.DECOMPRESSORS:
            return None
        samples, has_alpha = _read_bands(tiff, page)
        if has_alpha and page.extrasamples[0] == EXTRASAMPLE.ASSOCALPHA:
            samples = _divide_by_alpha(samples)
        if page.photometric == PHOTOMETRIC.MINISWHITE:
            white = {"u": 2**page.bitspersample - 1, "i": -1, "f": 1}[samples.dtype.kind]
            color = samples[..., : -1 if has_alpha else None]
            color[:] = white - color
        nodata = None
        with suppress(TypeError, ValueError):
            nodata = float(page.tags.valueof("GDAL_NODATA"))
        return Raster(convert_samples(samples, has_alpha, nodata), page.tags.valueof("Orientation"))


def _read_bands(tiff: TiffFile, page: Any) -> tuple[np.ndarray, bool]:
    """The samples with the bands last, and whether the last band is alpha."""
    has_alpha = bool(page.extrasamples) and page.extrasamples[0] in _ALPHA_SAMPLES
    if page.samplesperpixel == 1 and (tiff.is_imagej or tiff.is_ome or tiff.is_shaped):
        series = tiff.series[0]
        if "C" in series.axes and set(series.axes) <= set("CTZYX"):
            # Microscopes store each channel as a page.
            indices = np.arange(np.prod(series.shape[:-2])).reshape(series.shape[:-2])
            channels = indices[tuple(slice(None) if a == "C" else 0 for a in series.axes[:-2])]
            _check_band_count(len(channels))
            return np.dstack([series.asarray(key=int(index)) for index in channels]), False
        if series.axes == "QYX" and series.shape[2] <= min(MAX_TRAILING_BANDS, *series.shape):
            _check_band_count(series.shape[2])
            check_pixel_count(series.shape[0] * series.shape[1])
            return series.asarray(), False
    # Beside bands that are declared as RGB, further bands are no part of the picture.
    color_count = 3 if page.photometric == PHOTOMETRIC.RGB else page.samplesperpixel - has_alpha
    _check_band_count(color_count)
    check_pixel_count(page.imagewidth * page.imagelength * page.samplesperpixel / 4)
    # The axes are planar bands, depth, height, width and interleaved bands.
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    samples = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)
    return samples[..., : color_count + has_alpha], has_alpha


def _check_band_count(band_count: int) -> None:
    if band_count not in (1, 3):
        raise UnreadableImageError(
            f"unsupported format: TIFF with {band_count} bands; convert it to 1 or 3 bands"
        )


def _divide_by_alpha(samples: np.ndarray) -> np.ndarray:
    opaque = 1 if samples.dtype.kind == "f" else np.iinfo(samples.dtype).max
    alpha = samples[..., -1:].astype(np.float32) / opaque
    color = samples[..., :-1] / np.where(alpha > 0, alpha, 1)
    color = color if samples.dtype.kind == "f" else color.round().clip(max=opaque)
    return np.dstack([color.astype(samples.dtype), samples[..., -1]])
