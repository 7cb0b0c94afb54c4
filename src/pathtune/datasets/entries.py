"""The files that a source lists."""

import os
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import IO

from pathtune.core.errors import PathtuneError
from pathtune.datasets.images.formats import (
    HEADER_BYTES,
    UnreadableImageError,
    has_image_signature,
    has_image_suffix,
)

TRAIN, VALIDATION, TEST = "train", "validation", "test"
SPLITS = (TRAIN, VALIDATION, TEST)
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation"), VALIDATION),
    **dict.fromkeys(("test", "testing"), TEST),
}

OK = "ok"
NOT_AN_IMAGE = "not an image"
NO_CLASS_DIRECTORY = "not in a class folder"
UNLABELLED = "unlabelled"
# Files with these statuses were never meant for training, and do not count as lost.
IGNORED_STATUSES = (NOT_AN_IMAGE, NO_CLASS_DIRECTORY, UNLABELLED)
_READ_ERRORS = (OSError, EOFError, zipfile.BadZipFile, zlib.error)
_SYSTEM_NAMES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "icon\r"}


@dataclass(frozen=True)
class Entry:
    """A file. `split` and `group` are empty unless the source states them."""

    path: str
    open: Callable[[], IO[bytes]]
    label: str = ""
    split: str = ""
    group: str = ""
    status: str = OK
    # None unless the content is a file of its own on disk.
    file: Path | None = None

    def is_image(self) -> bool:
        if has_image_suffix(self.path):
            return True
        try:
            with self.open() as file:
                return has_image_signature(file.read(HEADER_BYTES))
        except _READ_ERRORS:
            return False

    def read[T](self, decode: Callable[[IO[bytes], str], T]) -> T | str:
        """The result of `decode` for the file and its path, or the cause of its failure."""
        try:
            with self.open() as file:
                return decode(file, self.path)
        except FileNotFoundError:
            return "missing: no such file"
        except _READ_ERRORS as error:
            return f"unreadable: {getattr(error, 'strerror', None) or error}"
        except UnreadableImageError as error:
            return str(error)


def read_all[T](
    entries: Iterable[Entry], decode: Callable[[IO[bytes], str], T]
) -> Iterator[T | str]:
    """`Entry.read` of each entry, on all cores, with a bounded number of images in memory."""

    def try_read(entry: Entry) -> T | str | None:
        try:
            return entry.read(decode)
        except MemoryError:
            return None

    with ThreadPoolExecutor(min(os.process_cpu_count() or 1, 16)) as pool:
        for chunk in batched(entries, 256, strict=False):
            for entry, image in zip(chunk, list(pool.map(try_read, chunk)), strict=True):
                # An image that ran out of memory beside others may fit alone.
                result = try_read(entry) if image is None else image
                if result is None:
                    raise PathtuneError(
                        f"Out of memory while decoding {entry.path}. Free memory, or downscale it."
                    )
                yield result


def normalize_label(text: str) -> str:
    """NFC: macOS stores accents as combining characters, and other systems do not."""
    return unicodedata.normalize("NFC", text)


def is_system_name(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


def create_file_entry(path: Path, name: str) -> Entry:
    return Entry(name, lambda: path.open("rb"), file=path)


def list_files(root: Path, prefix: str = "", ancestors: tuple[Path, ...] = ()) -> Iterator[Entry]:
    """Every file below `root` but hidden and system files. Links are followed, loops are not."""
    real = root.resolve()
    for child in sorted(os.scandir(root), key=lambda child: child.name):
        if is_system_name(child.name):
            continue
        if not child.is_dir():
            yield create_file_entry(Path(child.path), prefix + child.name)
        elif Path(child.path).resolve() not in (*ancestors, real):
            yield from list_files(Path(child.path), f"{prefix}{child.name}/", (*ancestors, real))
