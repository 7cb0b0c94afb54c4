"""Lists the images of a label table that `data.source` names."""

import os
import posixpath
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pathtune.core.errors import PathtuneError
from pathtune.core.params import DataParams
from pathtune.datasets.directory_names import find_split, is_generic_name
from pathtune.datasets.entries import Entry, create_file_entry, is_system_name
from pathtune.datasets.images.formats import has_image_suffix
from pathtune.datasets.tables.formats import has_table_suffix
from pathtune.datasets.tables.image_index import MISSING, ImageIndex, create_unresolved_error
from pathtune.datasets.tables.records import Table, read_table

# Bounds the search when a table is in a large directory, such as the home directory.
MAX_SEARCH_DEPTH = 4


def is_table(path: Path) -> bool:
    return has_table_suffix(path.name) and path.is_file()


def list_table_images(path: Path, params: DataParams) -> list[Entry]:
    """Return one entry for each row. Its path is absolute or relative to the table's directory."""
    table = read_table(create_file_entry(path, str(path)), params)
    base = path.parent
    directory = os.path.expanduser(params.image_directory or "").replace("\\", "/")
    if directory and not os.path.isdir(base / directory):
        raise PathtuneError(
            f"data.image_directory is {params.image_directory!r}, but {base / directory} is not "
            "a directory. A relative path starts at the table's directory."
        )
    names = [posixpath.join(directory, record.path) for record in table.records]
    exists = [os.path.isfile(os.path.join(base, name)) for name in names]
    found: list[str | None] = [None] * len(names)
    if 2 * sum(exists) <= len(names):
        found = _search_images(table, base, directory)
        if not any(exists) and not any(found):
            raise create_unresolved_error(table, str(base / directory))
    entries = []
    for record, name, is_file, match in zip(table.records, names, exists, found, strict=True):
        if match and not is_file:
            # Only the directories that the search added can state a split.
            parents = match.split("/")[: -len(record.path.split("/"))]
            entries.append(
                record.apply(create_file_entry(base / match, match), find_split(parents))
            )
        else:
            file = create_file_entry(base / name, name)
            entries.append(record.apply(file if is_file else replace(file, status=MISSING)))
    return entries


def _search_images(table: Table, base: Path, directory: str) -> list[str | None]:
    split = find_split([Path(table.path).stem])
    normalized = posixpath.normpath(directory) if directory else ""
    paths = ImageIndex(_list_images(base, directory)).resolve(table, normalized, split)
    if any(paths) or directory:
        return paths
    # The table can be in annotations/, beside images/.
    _, siblings, _ = next(os.walk(base / ".."), ("", [], []))
    images = (
        path
        for name in siblings
        if is_generic_name(name)
        for path in _list_images(base, f"../{name}")
    )
    return ImageIndex(images).resolve(table, "..", split)


def _list_images(base: Path, directory: str) -> Iterator[str]:
    root = base / directory
    for parent, directory_names, file_names in os.walk(root, followlinks=True):
        relative = Path(parent).relative_to(root)
        is_leaf = len(relative.parts) >= MAX_SEARCH_DEPTH
        directory_names[:] = [n for n in directory_names if not is_leaf and not is_system_name(n)]
        prefix = posixpath.join(directory, *relative.parts)
        for name in file_names:
            if has_image_suffix(name) and not is_system_name(name):
                yield posixpath.normpath(posixpath.join(prefix, name))
