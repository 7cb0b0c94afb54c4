"""One MLflow run for each `pathtune evaluate`."""

from pathlib import Path

from pathtune.core.paths import ProjectPaths
from pathtune.report.evaluation import FILE_MARKERS
from pathtune.steps.scoring import Evaluation
from pathtune.tracking.runs import flatten_metrics, log_batch, log_dataset
from pathtune.tracking.store import EVALUATION_EXPERIMENT, compute_results_digest, open_experiment


def log_evaluation(
    root: Path, model: Path, source: str, evaluation: Evaluation, directory: Path | None
) -> None:
    """`directory` has the evaluation's files, if they were written."""
    paths, metrics = ProjectPaths.from_root(root), evaluation.metrics
    unknown_count = sum(metrics["unknown_classes"].values())
    values = flatten_metrics(metrics | {"unknown_classes": unknown_count})
    digest = compute_results_digest([(one.path, label) for label, one in evaluation.scored])
    with open_experiment(paths, EVALUATION_EXPERIMENT, "evaluate") as experiment:
        client, name = experiment.client, f"{metrics['accuracy']:.1%} on {Path(source).name}"
        run_id = client.create_run(experiment.id, None, experiment.tags, name).info.run_id
        log_batch(client, run_id, {"params": {"model": model, "source": source}, "values": values})
        log_dataset(client, run_id, source, digest, "evaluation")
        for path in [directory / name for name in FILE_MARKERS] if directory else []:
            client.log_artifact(run_id, str(path))
        client.set_terminated(run_id)
