"""Reads and validates the rows of a label table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from pathtune.core.errors import PathtuneError
from pathtune.core.params import DataParams
from pathtune.datasets.entries import OK, SPLIT_NAMES, TEST, UNLABELLED, Entry, normalize_label
from pathtune.datasets.tables.columns import (
    Columns,
    MissingColumnError,
    find_columns,
    find_header,
    get_cell,
    is_data_row,
    parse_binary,
)
from pathtune.datasets.tables.formats import create_row_readers

NO_LABEL = "no label"
SEVERAL_LABELS = "several labels"
MAX_MULTI_LABEL_FRACTION = 0.05


@dataclass(frozen=True)
class Record:
    """A row. `path` is the cell's text, which can be an id without directory or extension."""

    path: str
    label: str
    split: str
    group: str
    status: str

    def apply(self, file: Entry, split: str = "") -> Entry:
        """Return `file` with this row's values. `split` applies if the row states none."""
        return replace(
            file,
            label=self.label,
            split=self.split or split,
            group=self.group,
            status=self.status if file.status == OK or self.status != OK else file.status,
        )


@dataclass(frozen=True)
class Table:
    path: str
    header: list[str]
    columns: Columns
    records: list[Record]


def read_table(file: Entry, params: DataParams) -> Table:
    """Return one record for each distinct row."""
    found = find_header(create_row_readers(file, params.encoding), params)
    if found is None:
        raise MissingColumnError(
            f"{file.path} has no header with at least 2 columns, such as path and label, "
            "separated by commas, semicolons or tabs."
        )
    reader, header_index = found
    first_row, *rows = islice(reader(), header_index, None)
    header = first_row[1]
    if is_data_row(header, rows):
        rows.insert(0, first_row)
        header = [f"column {index + 1}" if cell else "" for index, cell in enumerate(header)]
    rows = [(line_number, cells) for line_number, cells in rows if any(cells) and cells != header]
    if not rows:
        raise PathtuneError(f"{file.path} has no rows below its header.")
    columns = find_columns(header, rows, file.path, params)
    records = dict.fromkeys(
        _parse_row(cells, header, columns, f"{file.path}, line {line_number}")
        for line_number, cells in rows
    )
    _check_multi_label(list(records), file.path)
    _check_spelling(Counter(record.label for record in records), file.path)
    return Table(file.path, header, columns, list(records))


def _parse_row(cells: list[str], header: list[str], columns: Columns, location: str) -> Record:
    if any(cells[len(header) :]):
        raise PathtuneError(
            f"{location} has more cells than the header. Quote cells that contain the delimiter."
        )
    indices = columns.path, columns.labels[0], columns.split, columns.group
    path, label, split_name, group = values = [get_cell(cells, index) for index in indices]
    if any("\n" in value or "\r" in value for value in values):
        raise PathtuneError(f"{location}: a cell spans several lines. Check for an unclosed quote.")
    if not path:
        raise PathtuneError(f"{location} has no path.")
    if split_name and split_name.lower() not in SPLIT_NAMES:
        raise PathtuneError(
            f"{location}: the split is {split_name!r}; use {', '.join(SPLIT_NAMES)}."
        )
    split = SPLIT_NAMES.get(split_name.lower(), "")
    if len(columns.labels) > 1:
        label, status = _decode_one_hot(cells, header, columns.labels)
    else:
        status = OK if label else UNLABELLED if split == TEST else NO_LABEL
    group = normalize_label(group).casefold()
    return Record(path.replace("\\", "/"), normalize_label(label), split, group, status)


def _decode_one_hot(cells: list[str], header: list[str], indices: Sequence[int]) -> tuple[str, str]:
    """Return the label and the status."""
    labels = [header[index] for index in indices if parse_binary(get_cell(cells, index))]
    if len(labels) > 1:
        return "", f"{SEVERAL_LABELS}: {', '.join(labels)}"
    # Roboflow adds the column Unlabeled for images without a class.
    return ("", UNLABELLED) if labels in ([], ["Unlabeled"]) else (labels[0], OK)


def _check_multi_label(records: Sequence[Record], name: str) -> None:
    multi_label = [record for record in records if record.status.startswith(SEVERAL_LABELS)]
    if len(multi_label) > MAX_MULTI_LABEL_FRACTION * len(records):
        raise PathtuneError(
            f"{name} has a 1 in several class columns in {len(multi_label)} of {len(records)} rows "
            f"({multi_label[0].path} has {multi_label[0].status}). Each image needs exactly one "
            "class. Correct these rows, or set data.label_column to one column to classify 0 and 1."
        )


def _check_spelling(counts: Counter[str], name: str) -> None:
    """`a` and `A` can be two classes, but a few `Cat` among many `cat` are probably a typo."""
    most_common: dict[str, str] = {}
    for label, count in counts.most_common():
        common = most_common.setdefault(label.casefold(), label)
        if 3 * count <= counts[common]:
            raise PathtuneError(
                f"{name} has the label {common!r} {counts[common]} times and {label!r} {count} "
                "times. Use one spelling, or rename one if they are two classes."
            )
