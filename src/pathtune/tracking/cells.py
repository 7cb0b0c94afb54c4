"""One MLflow run for each cell of a study."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from pathtune.core.errors import PathtuneError
from pathtune.core.paths import ProjectPaths
from pathtune.tracking.runs import log_batch
from pathtune.tracking.store import STUDY_EXPERIMENT, compute_results_digest, open_experiment


@dataclass(frozen=True)
class CellRun:
    name: str
    params: Mapping[str, Any]
    metrics: Mapping[str, float]
    curve: Sequence[Mapping[str, float]]


def log_cells(root: Path, cells: Sequence[CellRun]) -> None:
    """The same result is never logged twice."""
    try:
        with open_experiment(ProjectPaths.from_root(root), STUDY_EXPERIMENT, "study") as experiment:
            client = experiment.client
            logged = {
                run.data.tags.get("results")
                for run in experiment.search_runs("status = 'FINISHED'")
            }
            for cell in cells:
                digest = compute_results_digest(astuple(cell))
                if digest in logged:
                    continue
                tags = experiment.tags | {"results": digest}
                run = client.create_run(experiment.id, None, tags, cell.name).info.run_id
                log_batch(client, run, {"params": cell.params, "values": cell.metrics})
                for step, values in enumerate(cell.curve, start=1):
                    log_batch(client, run, {"step": step, "values": values})
                client.set_terminated(run)
    except Exception as error:
        raise PathtuneError(
            f"The tables and figures are written, but MLflow did not log the cells: {error}\n"
            "Run the study again when it is reachable; no training will be repeated."
        ) from error
