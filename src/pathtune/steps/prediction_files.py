"""Predictions, and their CSV and JSON forms."""

import itertools
import json
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from pathtune.core.atomic import replace_atomically
from pathtune.core.errors import PathtuneError
from pathtune.core.serialization import write_rows

TABLE_FORMATS = ("csv", "json")
# A report shows this many of the most confident mistakes.
MISTAKE_COUNT = 12
OOD_COLUMNS = ("ood_score", "out_of_distribution")
# How a file that `write_predictions` wrote starts. A spreadsheet or editor saves it otherwise.
_OWN_HEADER = re.compile(
    rb"path,predicted,confidence(,predicted_\d+,confidence_\d+)*(,ood_score,out_of_distribution)?\n"
    rb'|\[\n  \{\n    "path": .*,\n    "predicted": .*,\n    "confidence": .*,\n    "top": \['
)


@dataclass(frozen=True)
class Prediction:
    """`top` has the best classes with their probabilities. It is empty if `error` is set."""

    path: str
    top: list[tuple[str, float]] = field(default_factory=list)
    error: str | None = None
    # None for an unreadable image, and for a model from before 0.4.0.
    ood_score: float | None = None
    out_of_distribution: bool | None = None

    @property
    def predicted(self) -> str | None:
        return self.top[0][0] if self.top else None

    @property
    def confidence(self) -> float | None:
        return self.top[0][1] if self.top else None

    def format_ood_cells(self) -> tuple[float | str, str]:
        """The values of `OOD_COLUMNS` in a CSV file."""
        if self.ood_score is None:
            return "", ""
        return self.ood_score, "true" if self.out_of_distribution else "false"


def check_output(output: Path, force: bool) -> None:
    """Without `force`, only earlier predictions or an empty file may be replaced."""
    if output.suffix.lower()[1:] not in TABLE_FORMATS:
        raise PathtuneError(f"--output must end in .csv or .json, and is {output}.")
    if force or not output.exists():
        return
    with output.open("rb") as file:
        header = file.read(10**6)
    if header and not _OWN_HEADER.match(header):
        raise PathtuneError(
            f"--output={output} exists and is no earlier output of `pathtune predict`. "
            "Specify another path, or --force to overwrite it."
        )


def save_predictions(
    predictions: list[Prediction], output: Path | None, table_format: str | None
) -> None:
    """Write to `output`, or else to standard output."""

    def write(target: Path | int, default_format: str) -> None:
        is_path = isinstance(target, Path)
        with open(
            target, "w", newline="", encoding="utf-8", errors="backslashreplace", closefd=is_path
        ) as file:
            write_predictions(file, predictions, table_format or default_format)

    if output is None:
        write(sys.stdout.fileno(), "csv")
    else:
        with replace_atomically(output) as draft:
            write(draft, output.suffix.lower()[1:])


def write_predictions(file: IO[str], predictions: list[Prediction], table_format: str) -> None:
    """As JSON, or as CSV with two more columns for each class after the first."""
    if table_format == "json":
        records = [
            {
                "path": one.path,
                "predicted": one.predicted,
                "confidence": one.confidence,
                "top": [{"class": name, "probability": share} for name, share in one.top],
                "error": one.error,
                "ood_score": one.ood_score,
                "out_of_distribution": one.out_of_distribution,
            }
            for one in predictions
        ]
        print(json.dumps(records, indent=2, ensure_ascii=False), file=file)
        return
    ranks = ["", *(f"_{rank}" for rank in range(2, max(len(one.top) for one in predictions) + 1))]
    header = ["path", *(name + rank for rank in ranks for name in ("predicted", "confidence"))]
    blank = [("", "")] * len(ranks)
    rows = (
        [one.path, *itertools.chain(*(one.top or blank)), *one.format_ood_cells()]
        for one in predictions
    )
    write_rows(file, [*header, *OOD_COLUMNS], rows)
