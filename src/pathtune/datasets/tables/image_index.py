"""Resolves the paths and ids in a label table to image files."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from pathtune.core.errors import MissingInputError, PathtuneError
from pathtune.datasets.directory_names import find_split, format_names, is_generic_name
from pathtune.datasets.entries import TRAIN, normalize_label
from pathtune.datasets.images.formats import has_image_suffix
from pathtune.datasets.tables.columns import format_columns
from pathtune.datasets.tables.records import Record, Table

MISSING = "missing: no such file"
MIN_COVERAGE = 0.9
# Ranking more images than this for each row would take quadratic time.
MAX_CANDIDATE_COUNT = 16


class ImageIndex:
    """Looks up images by their path, or by its trailing components with any extension."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = {normalize_label(path): path for path in paths}

    @cached_property
    def _by_suffix(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for normalized, path in self._paths.items():
            parts = _create_key(normalized).split("/")
            for start in range(len(parts)):
                index["/".join(parts[start:])].append(path)
        return dict(index)

    def resolve(self, table: Table, directory: str, split: str = "") -> list[str | None]:
        """Return each record's image path, or None. `directory` and `split` are the table's."""
        paths = [self._find_exact(directory, record.path) for record in table.records]
        # If most paths are exact, the others are missing; an image elsewhere is another image.
        if 2 * paths.count(None) < len(paths):
            return paths
        by_split = defaultdict(list)
        for index, record in enumerate(table.records):
            if paths[index] is None:
                by_split[record.split or split].append(index)
        for row_split, indices in by_split.items():
            records = [table.records[index] for index in indices]
            found = self._search(records, directory, row_split, table.path)
            for index, path in zip(indices, found, strict=True):
                paths[index] = path
        return paths

    def _find_exact(self, directory: str, name: str) -> str | None:
        return self._paths.get(normalize_label(posixpath.normpath(posixpath.join(directory, name))))

    def _find_candidates(
        self, record: Record, directory: str, table_path: str
    ) -> dict[str, list[str]]:
        """Return the matching paths by the directory that the record's path is relative to."""
        name = normalize_label(posixpath.normpath(record.path))
        parts = name.split("/")
        key = _create_key(name)
        # A path that repeats in every class directory is unique together with its label.
        paths = self._by_suffix.get(f"{record.label}/{key}") or self._by_suffix.get(key, [])
        if len(paths) > MAX_CANDIDATE_COUNT:
            if not (local_paths := self._by_suffix.get(normalize_label(f"{directory}/{key}"))):
                raise _create_ambiguity_error(table_path, record, paths)
            paths = local_paths
        if not paths:
            # The table can have paths of another machine, such as /kaggle/input/birds/train/1.jpg.
            tails = ("/".join(parts[start:]) for start in range(1, len(parts)))
            exact = (self._find_exact(directory, tail) for tail in tails)
            return next(({directory: [path]} for path in exact if path), {})
        candidates = defaultdict(list)
        for path in paths:
            parents = path.split("/")[: -len(parts)]
            if parents and normalize_label(parents[-1]) == record.label:
                parents.pop()
            candidates["/".join(parents)].append(path)
        for parent, matches in candidates.items():
            candidates[parent] = [
                path
                for path in matches
                if parts[-1] in (base := posixpath.basename(path), base.rpartition(".")[0])
            ] or matches
        return candidates

    def _search(
        self, records: Sequence[Record], directory: str, split: str, table_path: str
    ) -> list[str | None]:
        candidates = [self._find_candidates(record, directory, table_path) for record in records]
        counts = Counter(parent for by_parent in candidates for parent in by_parent)
        ranks = {}
        for parent, count in counts.items():
            names = parent.split("/")
            parent_split = find_split(reversed(names))
            ranks[parent] = (
                bool(split) and parent_split == split,
                parent_split in ("", TRAIN),
                count >= MIN_COVERAGE * len(records),
                parent == directory or is_generic_name(names[-1]),
            )
        # Ids repeat between train/ and test/, so a directory that loses one row supplies no row.
        rejected: set[str] = set()
        for by_parent in candidates:
            best_rank = max(map(ranks.__getitem__, by_parent), default=())
            rejected.update(parent for parent in by_parent if ranks[parent] < best_rank)
        paths: list[str | None] = []
        for record, by_parent in zip(records, candidates, strict=True):
            matches = [path for key in by_parent.keys() - rejected for path in by_parent[key]]
            if len(matches) > 1:
                raise _create_ambiguity_error(table_path, record, matches)
            paths.append(matches[0] if matches else None)
        return paths


def create_unresolved_error(table: Table, directory: str) -> MissingInputError:
    tried_path = posixpath.join(directory, table.records[0].path)
    return MissingInputError(
        f"No row of {table.path} names an existing image. Its columns are "
        f"{format_columns(table.header)}, and paths were read from "
        f"{table.header[table.columns.path]!r}. Tried {tried_path}, also with image extensions "
        "and in subdirectories. Set data.image_directory or data.path_column."
    )


def _create_ambiguity_error(table_path: str, record: Record, paths: Iterable[str]) -> PathtuneError:
    return PathtuneError(
        f"{table_path}: {record.path!r} matches several images: {format_names(paths)}. Set "
        "data.image_directory to the directory of the table's images, or use full paths."
    )


def _create_key(path: str) -> str:
    """Remove the extension and an integer id's leading zeros, which spreadsheets drop."""
    directory, separator, name = path.rpartition("/")
    if has_image_suffix(name):
        name = name.rpartition(".")[0]
    if name.isdecimal():
        name = name.lstrip("0") or "0"
    return directory + separator + name
