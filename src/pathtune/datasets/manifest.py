"""manifest.csv: the label, split and status of each file of the source."""

from collections.abc import Iterable
from pathlib import Path

from pathtune.core.serialization import read_csv, write_csv
from pathtune.datasets.entries import TEST, VALIDATION, Entry

MANIFEST_FILE_NAME = "manifest.csv"


def write_manifest(directory: Path, entries: Iterable[Entry]) -> None:
    rows = [(entry.path, entry.label, entry.split, entry.status) for entry in entries]
    write_csv(directory / MANIFEST_FILE_NAME, ("path", "label", "split", "status"), rows)


def read_manifest(directory: Path) -> list[dict[str, str]]:
    return read_csv(directory / MANIFEST_FILE_NAME)


def read_split_paths(directory: Path, split: str) -> list[str]:
    """In the order of the split's array."""
    return [row["path"] for row in read_manifest(directory) if row["split"] == split]


def read_evaluation_split(directory: Path) -> tuple[str, list[str]]:
    """The test split and its image paths, or the validation split if there is no test split."""
    if paths := read_split_paths(directory, TEST):
        return TEST, paths
    return VALIDATION, read_split_paths(directory, VALIDATION)
