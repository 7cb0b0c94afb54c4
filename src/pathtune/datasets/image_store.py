"""The decoded images of a data set, in a temporary file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np

from pathtune.core.callbacks import ProgressCallback
from pathtune.core.errors import PathtuneError
from pathtune.core.model_card import IntensityRange
from pathtune.datasets.entries import OK, Entry, read_all
from pathtune.datasets.images.decoder import Decoder
from pathtune.datasets.images.intensity import fit_range


class ImageStore:
    """Holds one row for each readable image, in the order of the entries.

    Rows are written as a stream: a full disk is then an error, where a memory map would crash.
    """

    def __init__(self, file: IO[bytes], decoder: Decoder, progress: ProgressCallback) -> None:
        self.decoder, self._file, self._progress = decoder, file, progress
        self._row_bytes = 3 * decoder.size**2
        self._entries: list[Entry] = []
        # The sample range of each deep image, by row.
        self._ranges: dict[int, IntensityRange] = {}

    def add_images(self, entries: Sequence[Entry]) -> list[Entry]:
        """Returns `entries` with the status of each unreadable one set to the cause.

        Deep images stay black until `fit_intensity_range` is called.
        """
        result = list(entries)
        indices = [index for index, entry in enumerate(entries) if entry.status == OK]
        images = read_all((entries[index] for index in indices), self.decoder.decode_or_measure)
        for done, (index, image) in enumerate(zip(indices, images, strict=True), start=1):
            self._progress.update_progress("Reading images", done, len(indices))
            if isinstance(image, str):
                result[index] = replace(entries[index], status=image)
                continue
            if isinstance(image, IntensityRange):
                self._ranges[len(self._entries)] = image
                self._file.write(bytes(self._row_bytes))
            else:
                self._file.write(image.tobytes())
            self._entries.append(entries[index])
        return result

    def fit_intensity_range(self, rows: Sequence[int]) -> None:
        """Fit the range to the images in `rows`, and scale every deep image by it."""
        if not self._ranges:
            return
        fitted = fit_range([self._ranges[row] for row in rows if row in self._ranges], len(rows))
        if fitted is not None and fitted == self.decoder.intensity_range:
            return
        self.decoder = replace(self.decoder, intensity_range=fitted)
        images = read_all((self._entries[row] for row in self._ranges), self.decoder.decode)
        for done, (row, image) in enumerate(zip(self._ranges, images, strict=True), start=1):
            self._file.seek(row * self._row_bytes)
            self._file.write(self._require_image(row, image).tobytes())
            self._progress.update_progress("Scaling images", done, len(self._ranges))

    def map_images(self) -> np.ndarray:
        """A read-only array of all rows."""
        self._file.flush()
        size = self.decoder.size
        return np.memmap(self._file, np.uint8, "r", shape=(len(self._entries), size, size, 3))

    def read_image(self, row: int, size: int) -> np.ndarray:
        """Decode the row's file again, at another `size`."""
        decoder = replace(self.decoder, size=size)
        return self._require_image(row, self._entries[row].read(decoder.decode))

    def save_rows(self, rows: Sequence[int], path: Path) -> None:
        size = self.decoder.size
        with path.open("wb") as file:
            header = {"descr": "|u1", "fortran_order": False, "shape": (len(rows), size, size, 3)}
            np.lib.format.write_array_header_1_0(file, header)
            for row in rows:
                self._file.seek(row * self._row_bytes)
                file.write(self._file.read(self._row_bytes))

    def _require_image(self, row: int, image: np.ndarray | str) -> np.ndarray:
        if isinstance(image, str):
            raise PathtuneError(f"{self._entries[row].path} changed while it was read: {image}")
        return image
