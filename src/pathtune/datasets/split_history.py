"""splits.json: which images are test images, so that relabelling or adding others moves none."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ValidationError

from pathtune.core.atomic import replace_atomically
from pathtune.core.errors import PathtuneError
from pathtune.core.params import DataParams
from pathtune.core.serialization import write_json
from pathtune.datasets.entries import SPLITS, TEST
from pathtune.datasets.manifest import read_manifest
from pathtune.datasets.training_images import hash_pixels

SPLIT_HISTORY_FILE_NAME = "splits.json"


class _Assignments(BaseModel):
    """Digests of the images' pixels and paths. The file is in git, so it holds no name."""

    test: list[str] = []
    other: list[str] = []


class _Document(BaseModel):
    format_version: int = 1
    splits: dict[str, _Assignments] = {}


@dataclass
class SplitHistory:
    """The assignments under one seed and test fraction. Those under others stay in the file."""

    _document: _Document
    _settings: str
    _is_test: dict[str, bool]

    @classmethod
    def load(cls, path: Path, params: DataParams, seed: int) -> SplitHistory:
        try:
            document = (
                _Document.model_validate_json(path.read_bytes()) if path.exists() else _Document()
            )
        except ValidationError:
            raise PathtuneError(
                f"{path} is damaged, as by a merge conflict. Restore it from git, or delete it to "
                "keep the split of data/prepared."
            ) from None
        if document.format_version > 1:
            raise PathtuneError(f"{path} has a newer format. Install a newer pathtune.")
        settings = f"seed {seed}, test_fraction {params.test_fraction}, {params.stated_split}"
        stored = document.splits.get(settings, _Assignments())
        is_test = dict.fromkeys(stored.other, False) | dict.fromkeys(stored.test, True)
        return cls(document, settings, is_test)

    def find_assignments(self, paths: Sequence[str], digests: Sequence[int]) -> dict[int, bool]:
        """Whether each known image is a test image, by its index. Pixels outrank the path."""
        assignments = {}
        for index, (path, digest) in enumerate(zip(paths, digests, strict=True)):
            for key in (_hash_path(path), _format_digest(digest)):
                if key in self._is_test:
                    assignments[index] = self._is_test[key]
        return assignments

    def record(self, images: Iterable[tuple[str, int, str]], overwrite: bool = True) -> None:
        """`images` are the path, the pixel digest and the split of each."""
        for path, digest, split in images:
            for key in (_hash_path(path), _format_digest(digest)):
                if overwrite or key not in self._is_test:
                    self._is_test[key] = split == TEST

    def record_prepared(self, directory: Path) -> bool:
        """Add the unknown images of an earlier `prepare`, and return whether there were any."""
        rows = [row for row in read_manifest(directory) if row["split"]]
        if all(_hash_path(row["path"]) in self._is_test for row in rows):
            return False
        for split in SPLITS:
            paths = [row["path"] for row in rows if row["split"] == split]
            digests = map(hash_pixels, np.load(directory / f"{split}.npy", mmap_mode="r"))
            self.record(zip(paths, digests, [split] * len(paths), strict=True), overwrite=False)
        return True

    def save(self, path: Path) -> None:
        self._document.splits[self._settings] = _Assignments(
            test=sorted(key for key, is_test in self._is_test.items() if is_test),
            other=sorted(key for key, is_test in self._is_test.items() if not is_test),
        )
        with replace_atomically(path) as draft:
            write_json(draft, self._document.model_dump())


def _format_digest(digest: int) -> str:
    return f"{digest:016x}"[:12]


def _hash_path(path: str) -> str:
    # Undecodable bytes are escaped as in manifest.csv.
    return hashlib.sha256(path.encode(errors="backslashreplace")).hexdigest()[:12]
