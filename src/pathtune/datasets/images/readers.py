"""Reads each file format with the library that keeps all of its samples."""

import io
import logging
import struct
import threading
from typing import IO

import numpy as np
from PIL import ExifTags, Image

from pathtune.datasets.images.formats import (
    HEADER_BYTES,
    MAX_PIXELS,
    PILLOW_FORMATS,
    PNG_SIGNATURE,
    TIFF_SIGNATURES,
    check_pixel_count,
    is_heic,
)
from pathtune.datasets.images.raster import Raster, convert_samples

# Without a handler, these libraries print warnings that do not name the file.
for _name in ("imagecodecs", "tifffile"):
    logging.getLogger(_name).addHandler(logging.NullHandler())

_PNG_METADATA_CHUNKS = (b"tEXt", b"zTXt", b"iTXt", b"iCCP")
_PIXEL_LIMIT_LOCK = threading.Lock()


def read_raster(file: IO[bytes], size: int) -> Raster:
    """The first frame of `file`. A JPEG is reduced while decoding, to no less than `size`."""
    header = file.read(HEADER_BYTES)
    file.seek(0)
    if header.startswith(TIFF_SIGNATURES):
        from pathtune.datasets.images.tiff import read_tiff

        return read_tiff(file) or read_with_pillow(file, size)
    if header.startswith(PNG_SIGNATURE):
        return _read_png(file.read(), size)
    if is_heic(header):
        return _read_heic(file)
    return (header.startswith(b"P6") and _read_deep_ppm(file)) or read_with_pillow(file, size)


def read_with_pillow(file: IO[bytes], size: int) -> Raster:
    try:
        return _load_with_pillow(file, size)
    except Image.DecompressionBombError, Image.DecompressionBombWarning:
        # Pillow's limit is below a phone's 200 megapixels, and can only be set process-wide.
        with _PIXEL_LIMIT_LOCK:
            previous_limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
            try:
                return _load_with_pillow(file, size)
            except Image.DecompressionBombError, Image.DecompressionBombWarning:
                check_pixel_count(np.inf)
                raise
            finally:
                Image.MAX_IMAGE_PIXELS = previous_limit


def _load_with_pillow(file: IO[bytes], size: int) -> Raster:
    opened = Image.open(file, formats=PILLOW_FORMATS)
    check_pixel_count(opened.width * opened.height)
    _, box = opened.draft(None, (size, size)) or (None, None)
    return convert_pillow_image(opened, box)


def convert_pillow_image(
    image: Image.Image, box: tuple[float, float, float, float] | None = None
) -> Raster:
    image.load()
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    except SyntaxError, ValueError, TypeError, OSError, struct.error:
        orientation = None
    if image.mode.startswith(("I", "F")):
        return Raster(convert_samples(np.asarray(image)[..., None]), orientation)
    return Raster(image, orientation, box)


def _read_png(content: bytes, size: int) -> Raster:
    try:
        raster = read_with_pillow(io.BytesIO(content), size)
    except ValueError:
        # Pillow rejects a metadata chunk that decompresses to over 1 MB.
        raster = read_with_pillow(io.BytesIO(_remove_png_metadata(content)), size)
    bit_depth, color_type = content[24:26]
    has_color_key = color_type in (0, 2) and b"tRNS" in content[: content.find(b"IDAT")]
    if bit_depth < 16 and not has_color_key:
        return raster
    # Pillow drops the low byte of 16-bit colour, and applies a colour key only at 8 bits.
    import imagecodecs

    samples = np.atleast_3d(imagecodecs.png_decode(_remove_png_metadata(content)))
    return Raster(convert_samples(samples, samples.shape[2] in (2, 4)), raster.orientation)


def _remove_png_metadata(content: bytes) -> bytes:
    parts, offset = [content[:8]], 8
    while offset < len(content):
        end = offset + 12 + int.from_bytes(content[offset : offset + 4])
        if content[offset + 4 : offset + 8] not in _PNG_METADATA_CHUNKS:
            parts.append(content[offset:end])
        offset = end
    return b"".join(parts)


def _read_heic(file: IO[bytes]) -> Raster:
    """libheif applies the orientation."""
    import pillow_heif

    heif = pillow_heif.open_heif(file)
    check_pixel_count(heif.size[0] * heif.size[1])
    if ";" in heif.mode:
        return Raster(convert_samples(np.atleast_3d(np.asarray(heif))))
    return Raster(heif.to_pillow())


def _read_deep_ppm(file: IO[bytes]) -> Raster | None:
    """Pillow would reduce 16-bit colour samples to 8 bits. None for an 8-bit file."""
    opened = Image.open(file, formats=["PPM"])
    decoder, _, offset, arguments = opened.tile[0]
    if decoder != "ppm" or not isinstance(arguments, tuple) or arguments[-1] < 256:
        return None
    check_pixel_count(opened.width * opened.height)
    file.seek(offset)
    samples = np.frombuffer(file.read(6 * opened.width * opened.height), ">u2")
    # Pillow scales a grey file's maximum value to 65535, too.
    scaled = (samples * np.float32(65535 / arguments[-1])).round().clip(0, 65535).astype(np.uint16)
    return Raster(convert_samples(scaled.reshape(opened.height, opened.width, 3)))
