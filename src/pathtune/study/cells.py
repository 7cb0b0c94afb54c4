"""Runs a study's cells. DVC's run cache lets them share stages and never repeat one."""

import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from pathtune.core.callbacks import DEVICE_PREFIX
from pathtune.core.executor import Executor
from pathtune.core.geopath import parse_geopath
from pathtune.core.model_card import ModelCard
from pathtune.core.paths import STAGES, ProjectPaths
from pathtune.core.serialization import read_csv, read_json
from pathtune.networks.heads import HiddenLayerConfig, count_parameters, describe_head
from pathtune.project.create import write_pipeline
from pathtune.project.dvc import run_dvc_repro
from pathtune.project.upgrade import remove_library_copy
from pathtune.report.results import get_reported_split
from pathtune.study.plan import Cell
from pathtune.tracking import UNTRACKED_VARIABLE

LOG_FILE_NAME = "log.txt"


@dataclass(frozen=True)
class CellResult:
    """A finished cell. Its accuracy is on `split`: test, or validation where there is no test."""

    cell: Cell
    split: str
    accuracy: float
    adjusted_parameters: int
    # Whether each gene, by name, ended adjustable.
    genes: dict[str, bool]
    head: str
    seconds: float
    # Scans of the training set, with the training and validation accuracy after them.
    curve: list[tuple[float, float, float]]
    trials: list[float]
    # The log's line that names the device. None if every stage came from the cache.
    device_message: str | None


def run_cells(
    cells: Sequence[Cell], output: Path, executor: Executor
) -> Iterator[tuple[Cell, CellResult | str]]:
    """Each cell's result, or why it failed."""
    output = output.resolve()
    run = executor.create_mapper(partial(_run_cell, output))
    for group in _group_by_dependency(cells):
        written = []
        for cell in group:
            # Here and not in the job: a cluster's workers get the package without its template.
            try:
                _write_cell(output, cell)
                written.append(cell)
            except Exception as error:
                yield cell, str(error)
        yield from zip(written, run(written), strict=True)


def _group_by_dependency(cells: Sequence[Cell]) -> list[list[Cell]]:
    """Cells that run side by side must not both compute the same images or features."""
    groups: list[list[Cell]] = [[], [], []]
    seen = set()
    for cell in cells:
        images = cell.params.model_dump_json(include={"seed", "data"})
        features = images + cell.params.backbone.model_dump_json()
        groups[(images in seen) + (features in seen)].append(cell)
        seen |= {images, features}
    return groups


@contextmanager
def _open_locked_log(directory: Path) -> Iterator[IO[str]]:
    """DVC inherits this lock with its output.

    A job that is started again after its worker died therefore waits for the stages that the first
    attempt left running.
    """
    with (directory / LOG_FILE_NAME).open("a") as log:
        fcntl.flock(log, fcntl.LOCK_EX)
        log.truncate(0)
        yield log


def _write_cell(output: Path, cell: Cell) -> None:
    directory = output / "cells" / cell.name
    directory.mkdir(parents=True, exist_ok=True)
    with _open_locked_log(directory):
        remove_library_copy(directory)
        write_pipeline(directory, cell.params_text)
        cache = os.path.relpath(output / "cache", directory / ".dvc")
        settings = f"[core]\nno_scm = true\n[cache]\ndir = {cache}\n"
        (directory / ".dvc/config.local").write_text(settings)


def _run_cell(output: Path, cell: Cell) -> CellResult | str:
    directory = output / "cells" / cell.name
    try:
        with _open_locked_log(directory) as log:
            message = run_dvc_repro(
                directory, "finetune", log=log, variables={UNTRACKED_VARIABLE: "1"}
            )
        return f"{message} ({log.name})" if message else read_cell_result(cell, directory)
    except Exception as error:
        return str(error)


def _find_log_line(log: Path, prefix: str) -> str | None:
    lines = log.read_text(errors="replace").splitlines()
    return next((line for line in lines if line.startswith(prefix)), None)


def read_cell_result(cell: Cell, directory: Path) -> CellResult:
    paths = ProjectPaths.from_root(directory)

    def read_columns(path: Path, *columns: str) -> list[list[float]]:
        rows = (row for row in read_csv(path) if row.get("won") != "False")
        return [[float(row[column] or "nan") for column in columns] for row in rows]

    metrics = read_json(paths.reports / "metrics.json")
    card = ModelCard.load(paths.model)
    genes = read_csv(paths.backbone / "genes.csv")
    adjusted = list(zip(genes, parse_geopath(card.geopath["genes"]), strict=True))
    head, classes = tuple(HiddenLayerConfig(**layer) for layer in card.head), len(card.classes)
    widths = read_json(paths.backbone / "block_widths.json")
    width = sum(widths[block - 1] for block in card.blocks or [len(widths)])
    backbone_parameter_count = sum(
        int(gene["parameters"]) for gene, is_adjustable in adjusted[:-1] if is_adjustable
    )
    accuracies = "training_accuracy", "validation_accuracy"
    bouts = read_columns(paths.pathnet / "generations.csv", "scans", *accuracies)
    epochs = read_columns(paths.finetune / "epochs.csv", "epoch", *accuracies)
    searched = bouts[-1][0] if bouts else 0
    split = get_reported_split(metrics)
    timings = (read_json(paths.get_timing_file(stage)) for stage in STAGES[:-1])
    return CellResult(
        cell=cell,
        split=split,
        accuracy=metrics[split]["accuracy"],
        adjusted_parameters=backbone_parameter_count + count_parameters(head, width, classes),
        genes={gene["name"]: is_adjustable for gene, is_adjustable in adjusted},
        head=describe_head(head),
        seconds=round(sum(timing["seconds"] for timing in timings), 2),
        curve=[(x, a, b) for x, a, b in bouts] + [(searched + x, a, b) for x, a, b in epochs],
        trials=[value for (value,) in read_columns(paths.autofcl / "trials.csv", accuracies[1])],
        device_message=_find_log_line(directory / LOG_FILE_NAME, DEVICE_PREFIX),
    )
