"""The supported file formats, and the limit on an image's size."""

import re
from pathlib import PurePath

MAX_PIXELS = 250_000_000
PILLOW_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "AVIF", "PPM")
SUFFIXES = {
    *("jpg", "jpeg", "jpe", "jfif", "png", "tif", "tiff", "webp", "bmp", "gif"),
    *("heic", "heif", "hif", "avif", "pbm", "pgm", "ppm", "pnm"),
}
# These are TIFF files whose first image is only the camera's preview.
RAW_TIFF_SUFFIXES = {"dng", "cr2", "nef", "arw"}
UNSUPPORTED_SUFFIXES = {
    *RAW_TIFF_SUFFIXES,
    *("jxl", "jp2", "j2k", "svg", "psd", "tga", "exr", "hdr", "dcm", "nii"),
    *("cr3", "orf", "raf", "rw2", "raw"),
}
HEADER_BYTES = 32
PNG_SIGNATURE = b"\x89PNG"
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"mif1", b"msf1", b"avif", b"avis")
_PPM_HEADER = re.compile(rb"P[1-6]\s+(#|\d+\s+\d)")


class UnreadableImageError(Exception):
    """The message is the manifest's status: a category, a colon and the cause."""


def get_suffix(path: str) -> str:
    return PurePath(path).suffix[1:].lower()


def has_image_suffix(path: str) -> bool:
    return get_suffix(path) in SUFFIXES | UNSUPPORTED_SUFFIXES


def has_image_signature(header: bytes) -> bool:
    """Whether the first `HEADER_BYTES` of a file are those of a supported format."""
    return (
        header.startswith((b"\xff\xd8\xff", PNG_SIGNATURE, *TIFF_SIGNATURES, b"GIF87a", b"GIF89a"))
        or _is_heif_container(header)
        or header[8:12] == b"WEBP"
        or (header.startswith(b"BM") and header[6:10] == bytes(4))
        or bool(_PPM_HEADER.match(header))
    )


def is_heic(header: bytes) -> bool:
    """AVIF uses the same container, and lists its brand in the header."""
    return _is_heif_container(header) and b"avif" not in header and b"avis" not in header


def check_pixel_count(pixel_count: float) -> None:
    if pixel_count > MAX_PIXELS:
        raise UnreadableImageError(f"too large: over {MAX_PIXELS // 10**6} megapixels")


def _is_heif_container(header: bytes) -> bool:
    return header[4:8] == b"ftyp" and header[8:12] in _HEIF_BRANDS
