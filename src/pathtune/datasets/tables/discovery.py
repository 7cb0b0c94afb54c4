"""Finds the label tables among the files of a directory or an archive, and applies them."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import IO

from pathtune.core.errors import PathtuneError
from pathtune.core.params import DataParams
from pathtune.datasets.directory_names import find_split
from pathtune.datasets.entries import OK, TEST, UNLABELLED, Entry
from pathtune.datasets.tables.columns import MissingColumnError
from pathtune.datasets.tables.formats import has_table_suffix
from pathtune.datasets.tables.image_index import MISSING, ImageIndex, create_unresolved_error
from pathtune.datasets.tables.records import NO_LABEL, Table, read_table

# More tables than this in one directory are annotations of single images.
MAX_TABLES_PER_DIRECTORY = 20
_OUTPUT_NAME = re.compile(r"submi(ssion|t)|prediction|^sample$|^~\$", re.IGNORECASE)


@dataclass(frozen=True)
class LabelTable:
    """A table, and an entry for each of its rows."""

    table: Table
    entries: list[Entry]


def read_label_tables(
    files: Sequence[Entry], images: Sequence[Entry], params: DataParams
) -> tuple[list[LabelTable], dict[str, PathtuneError]]:
    """Return the tables among `files` that label `images`, and each other table's error by path."""
    candidates = _find_candidates(files)
    if not candidates:
        return [], {}
    by_path = {image.path: image for image in images}
    index = ImageIndex(by_path)
    tables, errors = [], {}
    for file in candidates:
        try:
            tables.append(_resolve_table(read_table(file, params), index, by_path))
        except PathtuneError as error:
            errors[file.path] = error
    return _remove_auxiliary_tables(tables), errors


def check_table_errors(tables: Sequence[LabelTable], errors: dict[str, PathtuneError]) -> None:
    """Raise the error of a table whose omission would lose a split or part of the labels."""
    names = {posixpath.basename(item.table.path) for item in tables}
    for path, error in errors.items():
        split = _find_table_split(path)
        is_unlabelled_test = split == TEST and isinstance(error, MissingColumnError)
        is_covered = any(split == _find_table_split(item.table.path) for item in tables)
        is_required = posixpath.basename(path) in names or (split and not is_covered)
        if is_required and not is_unlabelled_test:
            raise error


def merge_tables(tables: Sequence[LabelTable], images: Sequence[Entry]) -> list[Entry]:
    """Return the tables' entries, and the images that no table lists as unlabelled."""
    by_path: dict[str, list[Entry]] = {}
    origins: dict[str, str] = {}
    for item in tables:
        for entry in item.entries:
            previous = by_path.setdefault(entry.path, [])
            origin = origins.setdefault(entry.path, item.table.path)
            if (
                origin != item.table.path
                and entry.label
                and previous[0].label not in ("", entry.label)
            ):
                raise PathtuneError(
                    f"{entry.path} has the label {previous[0].label!r} in {origin} and "
                    f"{entry.label!r} in {item.table.path}. Set data.source to one of these "
                    "tables, or remove the other."
                )
            previous.append(entry)
    entries = [replace(image, status=UNLABELLED) for image in images if image.path not in by_path]
    for rows in by_path.values():
        if len(rows) > 1:
            # labels.csv can repeat the rows of train.csv and test.csv without their splits.
            rows = [row for row in rows if row.label] or rows
            group = max(row.group for row in rows)
            rows = [replace(row, group=group) for row in rows if row.split] or rows
            rows = list({(row.label, row.split): row for row in rows}.values())
        entries += rows
    return entries


def _find_candidates(files: Sequence[Entry]) -> list[Entry]:
    tables = []
    for file in files:
        if has_table_suffix(file.path):
            path = PurePosixPath(file.path)
            is_text = path.suffix.lower() == ".txt" and "label" not in path.stem.lower()
            if not is_text and not _OUTPUT_NAME.search(path.stem):
                tables.append(file)
    counts = Counter(posixpath.dirname(file.path) for file in tables)
    return sorted(
        (
            file
            for file in tables
            if counts[posixpath.dirname(file.path)] <= MAX_TABLES_PER_DIRECTORY
        ),
        key=lambda file: file.path,
    )


def _find_table_split(path: str) -> str:
    # Higher directories are wrappers, whose names say nothing about the table.
    table_path = PurePosixPath(path)
    return find_split([table_path.stem, table_path.parent.name])


def _resolve_table(table: Table, index: ImageIndex, images: dict[str, Entry]) -> LabelTable:
    directory = posixpath.dirname(table.path)
    split = _find_table_split(table.path)
    paths = index.resolve(table, directory, split)
    if not any(paths):
        raise create_unresolved_error(table, directory)
    # A directory that contains all images is a wrapper, also if it is called train_data.
    wrapper_depth = len(PurePosixPath(posixpath.commonpath(list(filter(None, paths)))).parts)
    entries = []
    for record, path in zip(table.records, paths, strict=True):
        if split == TEST and record.status == NO_LABEL:
            record = replace(record, status=UNLABELLED)
        if path is None:
            missing_path = posixpath.join(directory, record.path)
            entries.append(record.apply(Entry(missing_path, _open_missing, status=MISSING), split))
        else:
            parents = path.split("/")[wrapper_depth:-1]
            row_split = split or find_split(name for name in parents if name != record.label)
            entries.append(record.apply(images[path], row_split))
    return LabelTable(table, entries)


def _open_missing() -> IO[bytes]:
    raise FileNotFoundError


def _remove_auxiliary_tables(tables: Sequence[LabelTable]) -> list[LabelTable]:
    """Remove tables whose second column was mistaken for labels."""
    feature_names = {
        name
        for item in tables
        for index, name in enumerate(item.table.header)
        if index not in item.table.columns.labels
    }
    max_row_count = max((len(item.entries) for item in tables), default=0)

    def is_auxiliary(item: LabelTable) -> bool:
        table = item.table
        # test.csv has the columns of train.csv except for the label.
        if (
            not table.columns.has_label_name
            and table.header[table.columns.labels[0]] in feature_names
        ):
            return True
        # A table of class ids and names matches the images 0.jpg, 1.jpg and so on.
        labels = {entry.label for entry in item.entries if entry.status == OK}
        is_mapping = len(labels) == len(item.entries) < max_row_count
        return is_mapping and not _find_table_split(table.path)

    return [item for item in tables if not is_auxiliary(item)]
