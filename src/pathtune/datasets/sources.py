"""Lists the entries of each kind of `data.source`."""

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np
from PIL import Image

from pathtune.core.callbacks import NO_PROGRESS, ProgressCallback
from pathtune.core.errors import MissingInputError, PathtuneError
from pathtune.core.params import DataParams
from pathtune.core.paths import ProjectPaths
from pathtune.datasets.archives import list_members, open_archive
from pathtune.datasets.entries import Entry, list_files
from pathtune.datasets.labelling import label_files
from pathtune.datasets.tables.source import is_table, list_table_images
from pathtune.datasets.tfds import read_tfds

DIGITS = "builtin:digits"
TFDS = "tfds:"


def is_named_source(source: str) -> bool:
    """Whether `source` names a data set, and is no path."""
    return source.startswith(("builtin:", TFDS))


def resolve_source(params: DataParams, paths: ProjectPaths) -> DataParams:
    if is_named_source(params.source):
        return params
    return params.model_copy(update={"source": str(paths.resolve_input(params.source))})


@contextmanager
def open_source(
    params: DataParams, progress: ProgressCallback = NO_PROGRESS
) -> Iterator[list[Entry]]:
    """Yield the source's files, sorted by path. They are readable until the context exits."""
    source = params.source
    with ExitStack() as stack:
        if source == DIGITS:
            entries = _list_digits()
        elif source.startswith(TFDS):
            name = source.removeprefix(TFDS)
            entries = read_tfds(name, stack.enter_context(TemporaryFile()), progress)
        else:
            try:
                entries = _list_files(params, stack)
            except OSError as error:
                raise PathtuneError(f"Cannot read the source {source}: {error}") from None
        yield sorted(entries, key=lambda entry: (entry.path, entry.label, entry.split))


def _list_files(params: DataParams, stack: ExitStack) -> list[Entry]:
    path = Path(params.source)
    if path.is_dir():
        return label_files(list_files(path), params)
    if path.is_file() and path.suffix.lower() == ".zip":
        archive = stack.enter_context(open_archive(path, params.encoding))
        return label_files(list_members(archive), params)
    if is_table(path):
        return list_table_images(path, params)
    problem = "has an unsupported file type" if path.exists() else "does not exist"
    raise (PathtuneError if path.exists() else MissingInputError)(
        f"The source {params.source} {problem}. Set data.source to a directory or a .zip of "
        f"images, a label table (.csv, .tsv, .jsonl or .xlsx), {TFDS}NAME, or {DIGITS}."
    )


def _list_digits() -> list[Entry]:
    from sklearn.datasets import load_digits  # slow to import, and only this source needs it

    def encode_png(values: np.ndarray) -> IO[bytes]:
        file = io.BytesIO()
        Image.fromarray((values * 255 / 16).round().astype(np.uint8)).save(file, "PNG")
        return file

    digits = load_digits()
    return [
        Entry(f"{label}/{index:04}.png", partial(encode_png, values), str(label))
        for index, (values, label) in enumerate(zip(digits.images, digits.target, strict=True))
    ]
