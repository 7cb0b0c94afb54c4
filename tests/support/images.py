"""Images that the tests make."""

import io

import numpy as np
import tifffile
from PIL import Image, ImageDraw

from pathtune.datasets.images.decoder import Decoder

CLASS_COLORS = [(220, 40, 40), (40, 200, 60), (50, 70, 230), (230, 220, 40), (210, 50, 220)]


def create_image(seed, size=64, tint=None):
    """A smooth picture that is unlike any other seed's, and in a class's colour if tinted."""
    grid = np.random.default_rng(seed).integers(0, 256, (6, 6, 3))
    if tint is not None:
        grid = 0.45 * grid + 0.55 * np.array(CLASS_COLORS[tint])
    return Image.fromarray(grid.astype(np.uint8)).resize((size, size), Image.Resampling.BICUBIC)


def encode_image(image, file_format="PNG", **options):
    file = io.BytesIO()
    image.save(file, file_format, **options)
    return file.getvalue()


def decode(content, size=64, **settings):
    return Decoder(size, **settings).decode(io.BytesIO(content))


def encode_tiff(samples, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, samples, **options)
    return file.getvalue()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else encode_image(content))


def write_classes(directory, counts, first_seed=0):
    """`counts` pictures in each class directory; the classes differ in colour."""
    for number, (name, count) in enumerate(counts.items()):
        for index in range(count):
            image = create_image((first_seed, number, index), tint=number % len(CLASS_COLORS))
            write(directory / name / f"{index:03}.png", image)
    return directory


def write_shapes(directory, count):
    """Classes that differ in shape alone, which a random network's features hardly tell apart."""
    rng = np.random.default_rng(0)
    for name in ("ellipse", "rectangle", "line"):
        for index in range(count):
            image = create_image(int(rng.integers(2**31)), 32).point(lambda value: value // 2)
            box = [*rng.integers(2, 11, 2).tolist(), *rng.integers(21, 30, 2).tolist()]
            getattr(ImageDraw.Draw(image), name)(box, fill="white", width=2)
            write(directory / name / f"{index:03}.png", image)
    return directory
