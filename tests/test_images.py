import io
import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, PngImagePlugin

from pathtune.core.errors import PathtuneError
from pathtune.datasets.entries import Entry, read_all
from pathtune.datasets.images.decoder import Decoder
from pathtune.datasets.images.formats import UnreadableImageError, has_image_signature
from tests.support.images import create_image, decode, encode_image, encode_tiff

COLOUR = create_image(0)
GREY = COLOUR.convert("L")
PALETTE = COLOUR.quantize(256)
SIXTEEN = np.asarray(GREY).astype(np.uint16) * 257


def difference(content, expected):
    return np.abs(decode(content, 64).astype(int) - expected.convert("RGB")).mean()


@pytest.mark.parametrize(
    ("image", "file_format", "expected"),
    [
        *[(COLOUR, name, COLOUR) for name in ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "PPM")],
        (COLOUR, "AVIF", COLOUR),
        (Image.fromarray(SIXTEEN), "PPM", GREY),
        (PALETTE, "GIF", PALETTE),
        (GREY, "JPEG", GREY),
        (GREY.convert("LA"), "PNG", GREY),
        (PALETTE, "PNG", PALETTE),
        (COLOUR.convert("RGBA"), "PNG", COLOUR),
        (COLOUR.convert("CMYK"), "JPEG", COLOUR),
        (COLOUR.convert("CMYK"), "TIFF", COLOUR),
        (Image.fromarray(SIXTEEN), "PNG", GREY),
        (Image.fromarray(SIXTEEN.astype(">u2")), "TIFF", GREY),
        (Image.fromarray(np.asarray(GREY, np.float32) / 255), "TIFF", GREY),
        (GREY.convert("1"), "TIFF", GREY.convert("1")),
    ],
)
def test_every_format_and_mode_gives_the_same_picture(image, file_format, expected):
    assert has_image_signature(encode_image(image, file_format)[:32])
    assert difference(encode_image(image, file_format), expected) < 8


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
def test_exif_orientation_is_applied_once(file_format):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert difference(encode_image(COLOUR.rotate(90), file_format, exif=exif), COLOUR) < 8


def test_transparency_becomes_white():
    hidden = COLOUR.convert("RGBA")
    hidden.putalpha(0)
    palette = encode_image(Image.new("P", (8, 8)), transparency=0)
    for content in (encode_image(hidden), palette):
        assert decode(content, 32).min() == 255


def test_a_wide_image_is_kept_whole():
    wide = Image.new("RGB", (400, 40))
    wide.paste("red", (0, 0, 40, 40))
    wide.paste("blue", (360, 0, 400, 40))
    pixels = decode(encode_image(wide), 32)
    assert (pixels[16, 0].tolist(), pixels[16, -1].tolist()) == ([255, 0, 0], [0, 0, 255])


def test_a_reduced_jpeg_is_not_shifted():
    image = create_image(0, 513)
    expected = image.resize((64, 64), Image.Resampling.BICUBIC)
    assert difference(encode_image(image, "JPEG", quality=98), expected) < 1.5


def test_too_many_pixels_are_refused_from_the_header():
    content = bytearray(encode_image(COLOUR))
    content[16:24] = struct.pack(">II", 50_000, 50_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    with pytest.raises(UnreadableImageError, match="over 250 megapixels"):
        decode(content, 32)


def test_heic_is_read_with_its_orientation():
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    pillow_heif.from_pillow(COLOUR.rotate(90)).save(file, exif=exif.tobytes(), quality=90)
    assert difference(file.getvalue(), COLOUR) < 8


RGB_16 = np.asarray(COLOUR).astype(np.uint16) * 257
PLANES_16 = np.moveaxis(RGB_16, -1, 0)
OPAQUE_16 = np.full((64, 64), 65535, np.uint16)


@pytest.mark.parametrize(
    ("samples", "options", "expected"),
    [
        (RGB_16, {"photometric": "rgb", "compression": "lzw", "predictor": True}, COLOUR),
        (RGB_16, {"photometric": "rgb", "tile": (32, 32), "byteorder": ">"}, COLOUR),
        (RGB_16, {"photometric": "minisblack", "planarconfig": "contig"}, COLOUR),
        (RGB_16, {"photometric": "minisblack"}, COLOUR),
        (PLANES_16, {"photometric": "rgb", "planarconfig": "separate"}, COLOUR),
        (PLANES_16, {"photometric": "minisblack", "planarconfig": "separate"}, COLOUR),
        (np.stack([PLANES_16, PLANES_16 // 2]), {"imagej": True}, COLOUR),
        (
            PLANES_16,
            {"ome": True, "photometric": "minisblack", "metadata": {"axes": "CYX"}},
            COLOUR,
        ),
        (np.dstack([RGB_16, OPAQUE_16]), {"photometric": "rgb"}, COLOUR),
        (np.asarray(COLOUR), {"photometric": "minisblack", "planarconfig": "contig"}, COLOUR),
        (np.asarray(COLOUR), {"compression": "jpeg"}, COLOUR),
        ((RGB_16 / 65535).astype(np.float32), {"photometric": "rgb"}, COLOUR),
        (SIXTEEN / 65535, {}, GREY),
        ((SIXTEEN / 65535).astype(np.float16), {}, GREY),
        (SIXTEEN.astype(np.int32), {"bigtiff": True}, GREY),
        (SIXTEEN >> 4, {"bitspersample": 12}, GREY),
        (~SIXTEEN, {"photometric": "miniswhite"}, GREY),
        (~np.asarray(GREY), {"photometric": "miniswhite"}, GREY),
        (np.stack([SIXTEEN, ~SIXTEEN] * 3), {}, GREY),
        (np.rot90(SIXTEEN), {"extratags": [(274, "H", 1, 6, True)]}, GREY),
    ],
)
def test_a_tiff_of_any_layout_and_sample_type(samples, options, expected):
    assert difference(encode_tiff(samples, **options), expected) < 2


@pytest.mark.parametrize("band_count", [2, 5, 13])
@pytest.mark.parametrize("planarconfig", ["contig", None])
def test_an_unsupported_band_count_is_named(band_count, planarconfig):
    samples = np.dstack([SIXTEEN] * band_count)
    with pytest.raises(UnreadableImageError, match=f"unsupported format: .* {band_count} bands"):
        decode(encode_tiff(samples, photometric="minisblack", planarconfig=planarconfig))


def test_16_bit_colour_keeps_its_low_byte():
    samples = np.asarray(COLOUR).astype(np.uint16) * 4
    ppm = b"P6 64 64 65535\n" + samples.astype(">u2").tobytes()
    for content in (imagecodecs.png_encode(samples), ppm):
        assert difference(content, COLOUR) < 1


def create_png(bit_depth, color_type, row, key):
    def create_chunk(name, data):
        return (
            struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        )

    header = struct.pack(">IIBBBBB", 32, 32, bit_depth, color_type, 0, 0, 0)
    chunks = {
        b"IHDR": header,
        b"tRNS": key,
        b"IDAT": zlib.compress((b"\0" + row) * 32),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(create_chunk(*item) for item in chunks.items())


@pytest.mark.parametrize(
    ("bit_depth", "color_type"), [(2, 0), (4, 0), (8, 0), (16, 0), (8, 2), (16, 2)]
)
def test_a_png_transparency_key_works_at_every_depth(bit_depth, color_type):
    band_count = 3 if color_type else 1
    half = 2 * bit_depth * band_count
    key = struct.pack(">H", (2**bit_depth - 1) // 3) * band_count
    pixels = decode(create_png(bit_depth, color_type, b"\x55" * half + b"\xaa" * half, key), 32)
    assert (pixels[:, :16] == 255).all()
    assert (pixels[:, 16:] == 0xAA).all()


@pytest.mark.parametrize("color", ["white", "#f0f0f0", "black", "grey", "red"])
def test_a_glyph_on_transparency_is_visible(color):
    image = Image.new("RGBA", (64, 64))
    ImageDraw.Draw(image).rectangle((16, 16, 48, 48), outline=color, width=6)
    pixels = decode(encode_image(image)).astype(int)
    assert np.abs(pixels[18, 32] - pixels[0, 0]).max() > 100


def test_metadata_never_makes_an_image_corrupt():
    large = PngImagePlugin.PngInfo()
    large.add_itxt("XML:com.adobe.xmp", "x" * 3 * 10**6, zip=True)
    # Orientation 6, and an exposure time of -1/0, which Pillow cannot write back.
    entries = struct.pack("<H HHIHH HHII I ii", 2, 274, 3, 1, 6, 0, 33434, 10, 1, 38, 0, -1, 0)
    for content in (
        encode_image(COLOUR, pnginfo=large),
        encode_image(COLOUR, icc_profile=bytes(3 * 10**6)),
        encode_image(COLOUR.rotate(90), "JPEG", exif=b"Exif\0\0II*\0\x08\0\0\0" + entries),
        encode_image(COLOUR, "JPEG", exif=b"Exif\0\0garbage"),
        encode_image(COLOUR, exif=b"garbage!"),
    ):
        assert difference(content, COLOUR) < 8


def test_pillows_pixel_limit_neither_changes_nor_applies(monkeypatch):
    code = "from PIL import Image as I; a = I.MAX_IMAGE_PIXELS; import pathtune.steps.prepare;"
    subprocess.run([sys.executable, "-c", code + "assert I.MAX_IMAGE_PIXELS == a"], check=True)
    contents = [encode_image(COLOUR, name) for name in ("JPEG", "PNG", "WEBP")]
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert all(difference(content, COLOUR) < 8 for content in contents)
    assert Image.MAX_IMAGE_PIXELS == 100


def test_running_out_of_memory_is_retried_and_then_an_error(monkeypatch):
    failures, render = [MemoryError()], Decoder.render

    def render_or_fail(self, raster):
        if failures:
            raise failures.pop()
        return render(self, raster)

    monkeypatch.setattr(Decoder, "render", render_or_fail)
    entries = [Entry("large.png", lambda: io.BytesIO(encode_image(COLOUR)))]
    assert np.array_equal(next(read_all(entries, Decoder(64).decode)), COLOUR)
    failures += [MemoryError(), OSError("out of memory when reading image file")]
    with pytest.raises(PathtuneError, match=r"Out of memory while decoding large\.png"):
        next(read_all(entries, Decoder(64).decode))


@given(st.sampled_from(["JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF"]), st.floats(0, 0.7))
def test_a_truncated_file_is_corrupt(file_format, share):
    content = encode_image(COLOUR, file_format)
    with pytest.raises(UnreadableImageError, match="corrupt"):
        decode(content[: int(share * len(content))], 32)
