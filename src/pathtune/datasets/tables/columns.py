"""Finds the header of a label table, and the columns of its paths, labels, splits and groups."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from pathtune.core.errors import PathtuneError
from pathtune.core.params import DataParams
from pathtune.datasets.images.formats import has_image_suffix
from pathtune.datasets.tables.formats import Row, RowReader

SAMPLE_ROW_COUNT = 100
MAX_LISTED_COLUMNS = 30
# The first name of each column takes precedence over the others.
COLUMN_NAMES = {
    "path": ("path", "filepath", "imagepath", "filename", "file", "image"),
    "label": ("label", "class", "classname", "category"),
    "split": ("split", "subset"),
    "group": ("group", "groupid"),
}
# These apply, in this order, to a table that has none of the names above.
_FALLBACK_PATH_NAMES = ("imageid", "imagename", "imgid", "imgname", "img", "fname", "idcode", "id")
_FALLBACK_LABEL_NAMES = ("labels", "target", "labelname", "classid", "labelid", "categoryid")
_CAPTION_NAMES = ("text", "caption", "prompt", "description")
_COMMENT_NAME = re.compile(r"(remark|note|comment)s?")


class MissingColumnError(PathtuneError):
    """The table has no column of paths or none of labels."""


@dataclass(frozen=True)
class Columns:
    """Column indices. A one-hot table has several `labels`; any other table has one."""

    path: int
    labels: tuple[int, ...]
    split: int | None
    group: int | None
    has_label_name: bool


def normalize_name(name: str) -> str:
    return re.sub(r"[\s_\-]", "", name).lower()


def get_cell(cells: Sequence[str], index: int | None) -> str:
    return cells[index] if index is not None and index < len(cells) else ""


@lru_cache(maxsize=256)
def parse_binary(cell: str) -> bool | None:
    """Return the value of a one-hot cell, or None if it is neither 0 nor 1."""
    if cell.lower() in ("true", "false", ""):
        return cell.lower() == "true"
    try:
        return {0.0: False, 1.0: True}.get(float(cell))
    except ValueError:
        return None


def find_header(readers: Sequence[RowReader], params: DataParams) -> tuple[RowReader, int] | None:
    """Return the reader that yields a table, and the index of its first row below any titles."""
    path_names = {normalize_name(params.path_column or ""), *COLUMN_NAMES["path"]} - {""}
    label_names = {normalize_name(params.label_column or ""), *COLUMN_NAMES["label"]} - {""}
    known_names = path_names | label_names | {*_FALLBACK_PATH_NAMES, *_FALLBACK_LABEL_NAMES}
    candidates = []
    for reader in readers:
        rows = [cells for _, cells in islice(reader(), SAMPLE_ROW_COUNT)]
        names = [set(map(normalize_name, cells)) - {""} for cells in rows]
        for index, row_names in enumerate(names):
            if row_names & path_names and row_names & label_names:
                return reader, index
        indices = [index for index, row_names in enumerate(names) if len(row_names) > 1]
        if not indices:
            continue
        named = [index for index in indices if names[index] & known_names]
        data_index = next((i for i in indices if any(map(has_image_suffix, rows[i]))), None)
        if data_index is not None:
            above = [index for index in indices if index < data_index]
            index = max(above, default=data_index)
        else:
            # An empty row separates a title from the table.
            adjacent = [index for index in indices if index + 1 in indices]
            index = (named or adjacent or indices)[0]
        width, row_count = Counter(len(rows[index]) for index in indices).most_common(1)[0]
        score = bool(named), data_index is not None, row_count, width
        candidates.append((score, reader, index))
    return max(candidates, key=lambda candidate: candidate[0])[1:] if candidates else None


def is_data_row(cells: Sequence[str], rows: Sequence[Row]) -> bool:
    """Whether `cells`, the first row of a table, is data and the header is absent."""
    if any(map(has_image_suffix, cells)):
        return True
    return len(cells) == 2 and any(row[1:2] == [cells[1]] and row != cells for _, row in rows)


def find_columns(header: list[str], rows: Sequence[Row], name: str, params: DataParams) -> Columns:
    finder = _ColumnFinder(header, rows, name)
    path = finder.take_explicit(params.path_column, "path")
    label = finder.take_explicit(params.label_column, "label")
    path = finder.take_standard("path") if path is None else path
    label = finder.take_standard("label") if label is None else label
    split, group = finder.take_standard("split"), finder.take_standard("group")
    finder.discard_comments()
    path = finder.infer_path() if path is None else path
    if label is None and group is not None and not finder.unused:
        # In a table of `file,group`, the only other column is the label.
        return Columns(path, (group,), split, None, False)
    labels = finder.infer_labels() if label is None else (label,)
    has_label_name = label is not None or normalize_name(header[labels[0]]) in _FALLBACK_LABEL_NAMES
    return Columns(path, labels, split, group, has_label_name)


def format_columns(header: Sequence[str]) -> str:
    names = [repr(name[:40]) for name in header if name]
    return ", ".join(names[:MAX_LISTED_COLUMNS]) + ", ..." * (len(names) > MAX_LISTED_COLUMNS)


class _ColumnFinder:
    """Assigns each column at most one role."""

    def __init__(self, header: list[str], rows: Sequence[Row], table_name: str) -> None:
        self.header, self.rows, self.table_name = header, rows, table_name
        # pandas writes its index as a column without a name.
        self.unused = {
            index: normalize_name(name)
            for index, name in enumerate(header)
            if name and not name.startswith("Unnamed: ")
        }

    def take_explicit(self, name: str | None, role: str) -> int | None:
        if name is None:
            return None
        indices = [index for index in self.unused if self.header[index] == name]
        indices = indices or self._find([normalize_name(name)])
        if not indices:
            raise self._create_error(f"no unused column {name!r}", role)
        return self._take(indices, role)

    def take_standard(self, role: str) -> int | None:
        indices = self._find(COLUMN_NAMES[role][:1]) or self._find(COLUMN_NAMES[role])
        return self._take(indices, role) if indices else None

    def discard_comments(self) -> None:
        for index, name in list(self.unused.items()):
            if _COMMENT_NAME.fullmatch(name) and not self._is_binary(index):
                del self.unused[index]

    def infer_path(self) -> int:
        indices = [
            index
            for index in self.unused
            if any(map(has_image_suffix, self._get_values(index, SAMPLE_ROW_COUNT)))
        ]
        for name in _FALLBACK_PATH_NAMES:
            indices = indices or self._find([name])
        if not indices and self.unused:
            index = max(self.unused, key=lambda index: len(set(self._get_values(index))))
            others = self.unused.keys() - {index}
            if len(others) < 2 or all(map(self._is_binary, others)):
                indices = [index]
        if not indices:
            raise self._create_error("no column of image paths", "path")
        return self._take(indices, "path")

    def infer_labels(self) -> tuple[int, ...]:
        named = [indices for name in _FALLBACK_LABEL_NAMES if (indices := self._find([name]))]
        if len(self.unused) > 1 and all(map(self._is_binary, self.unused)):
            one_counts = (
                sum(bool(parse_binary(get_cell(cells, index))) for index in self.unused)
                for _, cells in self.rows
            )
            if not named or all(count == 1 for count in one_counts):
                return tuple(self.unused)
        if named:
            return (self._take(named[0], "label"),)
        if len(self.unused) == 1:
            ((index, name),) = self.unused.items()
            # Captions and measurements differ in nearly every row.
            distinct_count = len(set(self._get_values(index)))
            if name not in _CAPTION_NAMES and distinct_count <= max(20, 0.9 * len(self.rows)):
                return (index,)
        self._check_one_hot_cells()
        raise self._create_error("no column of class labels", "label")

    def _check_one_hot_cells(self) -> None:
        """Name the first invalid cell of a table that is one-hot in most rows."""
        invalid_rows = [
            (line_number, cells)
            for line_number, cells in self.rows
            if any(parse_binary(get_cell(cells, index)) is None for index in self.unused)
        ]
        if len(self.unused) > 1 and 0 < 2 * len(invalid_rows) < len(self.rows):
            line_number, cells = invalid_rows[0]
            index = next(i for i in self.unused if parse_binary(get_cell(cells, i)) is None)
            raise PathtuneError(
                f"{self.table_name}, line {line_number}: the one-hot column "
                f"{self.header[index]!r} has the value {cells[index]!r}; use 0 or 1."
            )

    def _find(self, names: Sequence[str]) -> list[int]:
        return [index for index, name in self.unused.items() if name in names]

    def _take(self, indices: Sequence[int], role: str) -> int:
        if len(indices) > 1:
            names = " and ".join(repr(self.header[index]) for index in indices)
            remedy = f"Set data.{role}_column, or name" if role in ("path", "label") else "Name"
            raise PathtuneError(
                f"{self.table_name}: the columns {names} could each be the {role}. "
                f"{remedy} exactly one of them {role}."
            )
        del self.unused[indices[0]]
        return indices[0]

    def _get_values(self, index: int, row_count: int | None = None) -> list[str]:
        return [get_cell(cells, index) for _, cells in self.rows[:row_count]]

    def _is_binary(self, index: int) -> bool:
        return all(parse_binary(get_cell(cells, index)) is not None for _, cells in self.rows)

    def _create_error(self, problem: str, role: str) -> MissingColumnError:
        return MissingColumnError(
            f"{self.table_name} has {problem}. Its columns are {format_columns(self.header)}. "
            f"Set data.{role}_column to one of them."
        )
