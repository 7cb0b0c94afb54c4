"""CPU time of the duplicate search, by image count, on alike and on distinct images.

python -m benchmarks.duplicates [--counts 10000 30000 100000] [--image-size 32]

`time_ratio` is the time per image relative to the first count; 1 is linear. One image in 100 has a
mirrored copy, and `recall` is the fraction of them that is found.
"""

import argparse
import io
import json
import time
import tracemalloc
from functools import partial

import numpy as np
from PIL import Image

from pathtune.datasets.duplicates.search import find_duplicates
from pathtune.datasets.entries import Entry


def create_images(count: int, size: int, is_alike: bool) -> np.ndarray:
    """Return smooth images with noise. The last `count // 100` mirror the first ones."""
    rng = np.random.default_rng(0)
    images = np.empty((count, size, size, 3), np.uint8)
    for index in range(count):
        if index == 0 or not is_alike:
            grid = Image.fromarray(rng.integers(30, 220, (6, 6, 3), np.uint8))
            scene = np.asarray(grid.resize((size, size), Image.Resampling.BICUBIC))
        images[index] = (scene + rng.normal(0, 2, (size, size, 1))).clip(0, 255)
    images[count - count // 100 :] = images[: count // 100, :, ::-1]
    return images


def measure_search(images: np.ndarray) -> dict:
    def open_image(index: int) -> io.BytesIO:
        file = io.BytesIO()
        Image.fromarray(images[index]).save(file, "BMP")
        return file

    def read_image(index: int, size: int) -> np.ndarray:
        return np.asarray(Image.fromarray(images[index]).resize((size, size)))

    count, copy_count = len(images), len(images) // 100
    entries = [Entry(str(index), partial(open_image, index), "a") for index in range(count)]
    start = time.process_time()
    duplicates = find_duplicates(images, entries, read_image, similar=True)
    cpu_seconds = time.process_time() - start
    # Tracing slows allocation, so memory is measured in a second run.
    tracemalloc.start()
    find_duplicates(images, entries, read_image, similar=True)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    pairs = {tuple(sorted(pair)) for pair in duplicates.confirmed + duplicates.probable}
    expected = {(index, count - copy_count + index) for index in range(copy_count)}
    return {
        "cpu_seconds": round(cpu_seconds, 3),
        "peak_megabytes": peak_bytes // 10**6,
        "recall": round(len(pairs & expected) / max(copy_count, 1), 3),
        "false_pairs": len(pairs - expected),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counts", type=int, nargs="+", default=[10_000, 30_000, 100_000])
    parser.add_argument("--image-size", type=int, default=32)
    options = parser.parse_args()
    for kind in ("alike", "distinct"):
        seconds_per_image = []
        for count in options.counts:
            row = measure_search(create_images(count, options.image_size, kind == "alike"))
            seconds_per_image.append(row["cpu_seconds"] / count)
            ratio = round(seconds_per_image[-1] / seconds_per_image[0], 2)
            print(
                json.dumps({"images": kind, "count": count, "time_ratio": ratio} | row), flush=True
            )


if __name__ == "__main__":
    main()
