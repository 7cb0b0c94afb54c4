"""Reads and writes JSON and CSV."""

import csv
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import astuple, fields
from pathlib import Path
from typing import IO, Any

# What a spreadsheet would run as a formula. Signed numbers are harmless and stay as they are.
_FORMULA = re.compile(r"'*(?![+-]\d+(\.\d+)?\Z)[=+\-@\t\r]")


def format_json(value: Any) -> str:
    return json.dumps(value, indent=2) + "\n"


def write_json(path: Path, value: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(format_json(value))


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def write_rows(file: IO[str], header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """CSV in which a text that starts like a formula gets an apostrophe in front."""
    writer = csv.writer(file, lineterminator="\n")
    # With this line ending, the csv module would leave a lone carriage return unquoted.
    quoting_writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
    writer.writerow(header)
    for row in rows:
        cells = [f"'{c}" if isinstance(c, str) and _FORMULA.match(c) else c for c in row]
        (quoting_writer if any("\r" in str(cell) for cell in cells) else writer).writerow(cells)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        write_rows(file, header, rows)


def write_records(path: Path, record_type: type, records: Iterable[Any]) -> None:
    """Instances of the dataclass `record_type`, with its fields as the columns."""
    write_csv(path, [column.name for column in fields(record_type)], map(astuple, records))


def read_csv(path: Path) -> list[dict[str, str]]:
    """The rows that `write_csv` was given, as text."""
    with path.open(newline="", encoding="utf-8") as file:
        return [
            {
                key: cell.removeprefix("'") if _FORMULA.match(cell) else cell
                for key, cell in row.items()
            }
            for row in csv.DictReader(file)
        ]
