"""Chooses between directory names and label tables for the files of a directory or an archive."""

import posixpath
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from pathtune.core.errors import PathtuneError
from pathtune.core.params import DataParams
from pathtune.datasets.directory_names import (
    find_split,
    format_names,
    is_generic_name,
    is_partition_name,
)
from pathtune.datasets.entries import (
    NO_CLASS_DIRECTORY,
    NOT_AN_IMAGE,
    OK,
    UNLABELLED,
    Entry,
    normalize_label,
)
from pathtune.datasets.layouts import label_by_directory
from pathtune.datasets.tables.discovery import (
    LabelTable,
    check_table_errors,
    merge_tables,
    read_label_tables,
)

MAX_DISAGREEMENT = 0.1
MAX_LISTED_ERRORS = 3


def label_files(files: Iterable[Entry], params: DataParams) -> list[Entry]:
    """Return an entry for each file, with a label or with the reason why it has none."""
    directory = posixpath.normpath(
        normalize_label(params.image_directory or ".").replace("\\", "/")
    )
    prefix = "" if directory == "." else f"{directory}/"
    images, other_files, excluded = [], [], []
    for file in files:
        if not file.is_image():
            other_files.append(file)
        elif not prefix or normalize_label(file.path).startswith(prefix):
            images.append(file)
        else:
            excluded.append(replace(file, status=NO_CLASS_DIRECTORY))
    if prefix and not images:
        directories = format_names(posixpath.dirname(file.path) or "." for file in excluded)
        raise PathtuneError(
            f"data.image_directory is {params.image_directory!r}, but {params.source} has no "
            f"images in {prefix}. The path must be relative to data.source, whose directories "
            f"with images are: {directories or 'none'}."
        )
    excluded += [replace(file, status=NOT_AN_IMAGE) for file in other_files]
    return excluded + _label_images(images, other_files, params)


def match_classes(labels: Iterable[str], classes: Sequence[str]) -> dict[str, str]:
    """The class of each label that has one: by its exact name, or else in any letter case."""
    counts = Counter(name.casefold() for name in classes)
    folded = {name.casefold(): name for name in classes if counts[name.casefold()] == 1}
    matches = {one: one if one in classes else folded.get(one.casefold()) for one in labels}
    return {label: name for label, name in matches.items() if name is not None}


def _label_images(images: list[Entry], files: list[Entry], params: DataParams) -> list[Entry]:
    tables, errors = read_label_tables(files, images, params)
    messages = [str(error) for error in errors.values()][:MAX_LISTED_ERRORS]
    entries: list[Entry] = []
    if params.path_column or params.label_column:
        if not tables and not errors:
            messages.append(
                f"data.path_column or data.label_column is set, but {params.source} contains no "
                "label table. Set data.source to the table, or set both to null."
            )
    else:
        try:
            entries = label_by_directory(images, check_nesting=params.image_directory is None)
        except PathtuneError as error:
            messages.append(str(error))
    classes = {entry.label for entry in entries if entry.status == OK}
    are_containers = all(is_generic_name(name) or _is_numbered_part(name) for name in classes)
    if len(classes) > 1 and are_containers and params.image_directory != "." and (tables or errors):
        messages.append(f"If {format_names(classes)} are the classes, set data.image_directory: .")
    elif len(classes) > 1:
        tables = [item for item in tables if item.table.columns.has_label_name or _is_one_hot(item)]
        if params.image_directory == "." or not _tables_override_directories(tables, entries):
            return _label_held_out_images(entries, tables, classes)
    if tables:
        check_table_errors(tables, errors)
        return merge_tables(tables, images)
    if messages:
        raise PathtuneError("\n".join(messages))
    return entries


def _is_numbered_part(name: str) -> bool:
    # Dates can be classes.
    return is_partition_name(name) and any(map(str.isalpha, name))


def _is_one_hot(item: LabelTable) -> bool:
    return len(item.table.columns.labels) > 1


def _tables_override_directories(tables: Sequence[LabelTable], entries: Sequence[Entry]) -> bool:
    """Whether the tables' labels vary within directories, which are then sites or batches."""
    classes = {entry.path: entry.label for entry in entries if entry.status == OK}
    pairs = Counter(
        (classes[entry.path], entry.label)
        for item in tables
        for entry in item.entries
        if entry.status == OK and entry.path in classes
    )
    majority_counts: dict[str, int] = {}
    for (directory, _), count in pairs.most_common():
        majority_counts.setdefault(directory, count)
    agreement_count = sum(majority_counts.values())
    if (
        2 * pairs.total() < len(classes)
        or agreement_count >= (1 - MAX_DISAGREEMENT) * pairs.total()
    ):
        return False
    if any(label in majority_counts for _, label in pairs):
        raise PathtuneError(
            f"{format_names(item.table.path for item in tables)} and the class directories "
            f"{format_names(majority_counts)} give different labels to the same images. Set "
            "data.source to the table to use its labels, or data.image_directory: . to use the "
            "directories."
        )
    return True


def _label_held_out_images(
    entries: list[Entry], tables: Sequence[LabelTable], classes: set[str]
) -> list[Entry]:
    """Label a flat test directory beside train/CLASS from a table that uses the same classes."""
    unlabelled = {entry.path for entry in entries if entry.status == UNLABELLED}
    labelled: dict[str, Entry] = {}
    for item in tables:
        rows = [row for row in item.entries if row.path in unlabelled and row.status == OK]
        labels = {row.label for row in rows}
        # One constant label is a placeholder.
        if len(labels) > 1 and labels <= classes:
            for row in rows:
                if split := row.split or find_split(reversed(row.path.split("/")[:-1])):
                    labelled[row.path] = replace(row, split=split)
    return [labelled.get(entry.path, entry) for entry in entries]
