"""`pathtune study`."""

from pathlib import Path

from pathtune.core.callbacks import ProgressCallback
from pathtune.core.errors import PathtuneError
from pathtune.core.params import flatten
from pathtune.pipeline.cluster import open_executor
from pathtune.study.cells import CellResult, run_cells
from pathtune.study.figures import write_figures
from pathtune.study.plan import load_study
from pathtune.study.tables import group_results, write_tables
from pathtune.tracking.cells import CellRun, log_cells

GITIGNORE_TEXT = "# Made by `pathtune study`.\n/*\n!/*.csv\n!/*.md\n!/figures/\n"


def run_study(path: Path, output: Path, progress: ProgressCallback) -> None:
    study, cells = load_study(path)
    _create_output_directory(output)
    results: dict[str, CellResult | str] = {}
    reported_devices = set()
    for cell, result in run_cells(cells, output, open_executor(study.executor)):
        device_message = result.device_message if isinstance(result, CellResult) else None
        if device_message and device_message not in reported_devices:
            reported_devices.add(device_message)
            progress.log_message(device_message)
        results[cell.name] = result
        text = result if isinstance(result, str) else f"{result.accuracy:.1%} on {result.split}"
        progress.log_message(f"[{len(results)}/{len(cells)}] {cell.name}: {text}")
    finished = [one for cell in cells if isinstance(one := results[cell.name], CellResult)]
    progress.log_message("\n" + write_tables(finished, study.published, output))
    write_figures(group_results(finished), output / "figures")
    log_cells(output, [_create_cell_run(one) for one in finished])
    progress.log_message(
        f"The tables and figures are in {output}. `mlflow ui` there shows the cells."
    )
    if failed := len(cells) - len(finished):
        raise PathtuneError(
            f"{failed} of {len(cells)} cells failed. Run again to retry only those."
        )


def _create_output_directory(output: Path) -> None:
    gitignore = output / ".gitignore"
    if output.exists() and any(output.iterdir()) and not (output / "cells").is_dir():
        raise PathtuneError(
            f"--output={output} is not empty and has no cells/ subdirectory. "
            "Specify an empty or new directory."
        )
    (output / "cells").mkdir(parents=True, exist_ok=True)
    if not gitignore.exists():
        gitignore.write_text(GITIGNORE_TEXT)


def _create_cell_run(one: CellResult) -> CellRun:
    cell = one.cell
    selections = {"study.method": cell.method, "study.data": cell.data, "head": one.head}
    return CellRun(
        cell.name,
        flatten(cell.params.model_dump(exclude={"executor"})) | selections,
        {
            f"{one.split}.accuracy": one.accuracy,
            "adjusted_parameters": one.adjusted_parameters,
            "seconds": one.seconds,
        },
        [{"scans": x, "training_accuracy": a, "validation_accuracy": b} for x, a, b in one.curve],
    )
