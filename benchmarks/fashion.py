"""Writes the first training images of each Fashion-MNIST class as class directories.

python -m benchmarks.fashion DIRECTORY --per-class 300    # needs Debian's dataset-fashion-mnist
"""

import argparse
import gzip
from pathlib import Path

import numpy as np
from PIL import Image

DEBIAN = Path("/usr/share/datasets/fashion-mnist")


def _read(kind: str, header: int) -> np.ndarray:
    files = (DEBIAN / f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k"))
    return np.concatenate(
        [
            np.frombuffer(gzip.decompress(file.read_bytes()), np.uint8, offset=header)
            for file in files
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--per-class", type=int, default=300, help="7,000 at most")
    options = parser.parse_args()
    images, labels = _read("images-idx3", 16).reshape(-1, 28, 28), _read("labels-idx1", 8)
    for label in range(10):
        (options.directory / str(label)).mkdir(parents=True)
        for row in np.flatnonzero(labels == label)[: options.per_class]:
            Image.fromarray(images[row]).save(options.directory / f"{label}/{row}.png")


if __name__ == "__main__":
    main()
