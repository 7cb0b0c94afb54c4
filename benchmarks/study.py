"""`pathtune study` for a host without DVC, MLflow or Ray, with several cells on one GPU.

python -m benchmarks.study studies/pathnet-small.yaml --output DIRECTORY [--workers 8]

The stages are those of `pathtune study`, but cells share none. A rerun skips finished cells.
"""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from tempfile import TemporaryDirectory

from pathtune.core.paths import STAGES
from pathtune.project.create import write_pipeline
from pathtune.study.cells import LOG_FILE_NAME, CellResult, read_cell_result
from pathtune.study.figures import write_figures
from pathtune.study.plan import Cell, load_study
from pathtune.study.tables import group_results, write_tables
from pathtune.tracking import UNTRACKED_VARIABLE

SCRIPT = "; ".join(f"import stages.{stage}" for stage in STAGES[:-1])


def run_cell(cell: Cell) -> dict:
    """All stages run in one process, which imports Keras and opens the GPU once."""
    with TemporaryDirectory() as name:
        directory, log_path = Path(name), Path(name, LOG_FILE_NAME)
        write_pipeline(directory, cell.params_text)
        command, environment = (
            [sys.executable, "-c", SCRIPT],
            os.environ | {UNTRACKED_VARIABLE: "1"},
        )
        with log_path.open("w") as log:
            process = subprocess.run(
                command, cwd=name, env=environment, stdout=log, stderr=log, check=False
            )
        if process.returncode:
            raise RuntimeError(f"{cell.name} failed:\n{log_path.read_text()[-2000:]}")
        return vars(read_cell_result(cell, directory)) | {"cell": cell.name}


def read_results(path: Path, cells: list[Cell]) -> list[CellResult]:
    rows = {row["cell"]: row for row in map(json.loads, path.read_text().splitlines())}
    return [CellResult(**rows[cell.name] | {"cell": cell}) for cell in cells if cell.name in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()
    study, cells = load_study(options.study)
    options.output.mkdir(parents=True, exist_ok=True)
    path = options.output / "cells.jsonl"
    with path.open("a") as file, ThreadPoolExecutor(options.workers) as pool:
        finished = {result.cell.name for result in read_results(path, cells)}
        for job in as_completed(pool.submit(run_cell, x) for x in cells if x.name not in finished):
            if error := job.exception():
                print(error, flush=True)
                continue
            print(json.dumps(row := job.result()), file=file, flush=True)
            print(f"{row['cell']}: {row['accuracy']:.1%} in {row['seconds']:.0f} s", flush=True)
    results = read_results(path, cells)
    print(write_tables(results, study.published, options.output))
    write_figures(group_results(results), options.output / "figures")
    sys.exit(len(results) < len(cells))


if __name__ == "__main__":
    main()
