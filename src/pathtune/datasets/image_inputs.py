"""Decodes the kinds of image that the Python API accepts."""

import io
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image

from pathtune.datasets.entries import Entry, create_file_entry, list_files, read_all
from pathtune.datasets.images.decoder import Decoder
from pathtune.datasets.images.formats import UnreadableImageError

# A path to an image or a directory, an image file's content, or decoded pixels.
type ImageInput = str | os.PathLike[str] | bytes | IO[bytes] | Image.Image | np.ndarray


def list_inputs(
    images: ImageInput | Iterable[ImageInput],
) -> list[Entry | Image.Image | np.ndarray]:
    """One item for each image: a directory gives its images, and a 4-D array its rows."""
    is_single = isinstance(images, str | os.PathLike | bytes | Image.Image | np.ndarray)
    inputs: Any = [images] if is_single or hasattr(images, "read") else images
    if not isinstance(inputs, Iterable):
        inputs = [inputs]
    return [item for value in inputs for item in _expand_input(value)]


def decode_inputs(
    items: Sequence[Entry | Image.Image | np.ndarray], decoder: Decoder
) -> Iterator[np.ndarray | str]:
    """The pixels of each item, or the cause of its failure."""
    files = read_all((item for item in items if isinstance(item, Entry)), decoder.decode)
    for item in items:
        try:
            yield next(files) if isinstance(item, Entry) else decoder.decode_pixels(item)
        except UnreadableImageError as error:
            yield str(error)


def get_input_path(item: Entry | Image.Image | np.ndarray) -> str:
    return item.path if isinstance(item, Entry) else ""


def _expand_input(value: Any) -> Iterable[Entry | Image.Image | np.ndarray]:
    if isinstance(value, Image.Image):
        return [value]
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "OU":
            return list_inputs(list(value))
        return value if value.ndim == 4 else [value]
    if isinstance(value, str | os.PathLike):
        if Path(value).is_dir():
            return filter(Entry.is_image, list_files(Path(value), os.path.join(value, "")))
        return [create_file_entry(Path(value), os.fspath(value))]
    name = getattr(value, "name", "")
    content = value.read() if hasattr(value, "read") else value
    if not isinstance(content, bytes):
        raise TypeError(
            "An image must be a path, bytes, a binary file object, a PIL image or a NumPy array, "
            f"and is {type(value).__name__}."
        )
    return [Entry(name if isinstance(name, str) else "", partial(io.BytesIO, content))]
