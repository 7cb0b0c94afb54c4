"""Parses CSV, TSV, JSON Lines and Excel files into rows of text cells."""

import csv
import io
import json
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import PurePath

from python_calamine import CalamineError, CalamineWorkbook

from pathtune.core.errors import PathtuneError
from pathtune.datasets.entries import Entry

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".xlsx")
DELIMITERS = ",;\t|"

# A line number and the cells of that line.
type Row = tuple[int, list[str]]
type RowReader = Callable[[], Iterator[Row]]


def has_table_suffix(path: str) -> bool:
    return path.lower().endswith(TABLE_SUFFIXES)


def create_row_readers(file: Entry, encoding: str | None) -> list[RowReader]:
    """Return one reader for each interpretation of `file`: a delimiter or a worksheet."""
    try:
        with file.open() as stream:
            content = stream.read()
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise PathtuneError(f"Cannot read {file.path}: {error}") from None
    suffix = PurePath(file.path).suffix.lower()
    if suffix == ".xlsx":
        return [partial(_read_worksheet, rows) for rows in _load_worksheets(content, file.path)]
    text = _decode_text(content, encoding or json.detect_encoding(content), file.path)
    if suffix == ".jsonl":
        return [partial(iter, _parse_json_lines(text, file.path))]
    return [partial(_read_delimited, text, delimiter, file.path) for delimiter in DELIMITERS]


def _decode_text(content: bytes, encoding: str, name: str) -> str:
    remedy = (
        f"the text is not valid {encoding.removesuffix('-sig')}. Set data.encoding to its "
        "encoding (Excel on Windows writes cp1252 for 'CSV'), or save it as 'CSV UTF-8'."
    )
    try:
        text = content.decode(encoding)
    except UnicodeError as error:
        line_number = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise PathtuneError(f"{name}, line {line_number}: {remedy}") from None
    if "\0" in text:
        raise PathtuneError(f"{name}: {remedy}")
    return text.removeprefix("\ufeff")


def _read_delimited(text: str, delimiter: str, name: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise PathtuneError(f"{name}, line {reader.line_num}: {error}") from None


def _parse_json_lines(text: str, name: str) -> list[Row]:
    records = {}
    for line_number, line in enumerate(io.StringIO(text, newline=None), start=1):
        if not line.strip():
            continue
        try:
            records[line_number] = json.loads(line)
        except ValueError as error:
            raise PathtuneError(f"{name}, line {line_number} is not valid JSON: {error}") from None
        if not isinstance(records[line_number], dict):
            raise PathtuneError(f"{name}, line {line_number} is not a JSON object.")
    header = list(dict.fromkeys(key for record in records.values() for key in record))
    return [(0, header)] + [
        (line_number, [_format_cell(record.get(key)) for key in header])
        for line_number, record in records.items()
    ]


def _load_worksheets(content: bytes, name: str) -> list[list[list[object]]]:
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
            load_sheet = partial(workbook.get_sheet_by_name, load_merged_cells=False)
            sheets = map(load_sheet, workbook.sheet_names)
            return [list(map(list, sheet.to_python(skip_empty_area=False))) for sheet in sheets]
    except CalamineError as error:
        raise PathtuneError(f"{name} is damaged or is not an Excel workbook: {error}") from None


def _read_worksheet(rows: list[list[object]]) -> Iterator[Row]:
    for line_number, values in enumerate(rows, start=1):
        yield line_number, list(map(_format_cell, values))


def _format_cell(value: object) -> str:
    match value:
        case None | []:
            return ""
        case [item]:
            return _format_cell(item)
        # Excel stores the id 7 as 7.0.
        case float() if value.is_integer():
            return str(int(value))
        case _:
            return str(value).strip()
