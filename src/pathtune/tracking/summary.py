"""The one summary run of a finished pipeline, built from its output files."""

import os
import time
from importlib.metadata import version
from pathlib import Path

import mlflow
from mlflow.entities import Run
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, DataType, Schema
from mlflow.types.schema import Map

from pathtune.core.errors import PathtuneError
from pathtune.core.output_suppression import suppress_output
from pathtune.core.params import Params, describe_run, flatten
from pathtune.core.paths import ProjectPaths
from pathtune.networks.head_inputs import describe_blocks
from pathtune.report.results import Results
from pathtune.report.summary import summarize_result
from pathtune.tracking.runs import flatten_metrics, log_batch, log_dataset
from pathtune.tracking.store import (
    NAME_VARIABLE,
    STAGE_EXPERIMENT,
    SUMMARY_EXPERIMENT,
    Experiment,
    compute_results_digest,
    format_runs_url,
    get_dvc_tags,
    open_experiment,
)

SERVING_PACKAGES = (
    *("mlflow", "tensorflow", "keras", "keras-hub", "huggingface-hub"),
    *("numpy", "scipy", "pandas", "pillow", "pydantic", "optree", "ruamel.yaml"),
    *("imagecodecs", "pillow-heif", "threadpoolctl", "tifffile"),
)


def log_summary(
    paths: ProjectPaths, params: Params, results: Results, source_digest: str
) -> tuple[str, str]:
    """The URI of the run's model, and the URL of all runs. No result is logged twice."""
    try:
        with open_experiment(paths, STAGE_EXPERIMENT, "report") as experiment:
            stage_runs = _find_stage_runs(experiment, results)
        with open_experiment(paths, SUMMARY_EXPERIMENT, "report") as experiment:
            uri = _log_summary(experiment, paths, params, results, source_digest, stage_runs)
            return uri, format_runs_url(experiment)
    except Exception as error:
        raise PathtuneError(
            f"The model and the report are finished, but MLflow did not log the summary: {error}\n"
            "Run `dvc repro` again when that is fixed; no training will be repeated."
        ) from error


def _find_stage_runs(experiment: Experiment, results: Results) -> dict[str, Run]:
    """By stage. A stage from the cache has the run of the pipeline that first ran it."""
    matches = {
        stage: experiment.search_runs(f"tags.checkpoint = '{key}' AND status = 'FINISHED'")
        for stage, key in results.stage_keys.items()
    }
    return {stage: runs[0] for stage, runs in matches.items() if runs}


def _log_summary(
    experiment: Experiment,
    paths: ProjectPaths,
    params: Params,
    results: Results,
    source_digest: str,
    stage_runs: dict[str, Run],
) -> str:
    client = experiment.client
    settings = flatten(params.model_dump(exclude={"executor"}))
    digest = compute_results_digest(
        [settings, results.metrics, results.predictions.rows, results.epochs]
    )
    for run in experiment.search_runs(f"tags.results = '{digest}'"):
        if run.info.status == "FINISHED":
            return str(run.data.tags["model_uri"])
        client.delete_run(run.info.run_id)
    accuracy = results.metrics["validation"]["accuracy"]
    tags = experiment.tags | get_dvc_tags() | {"results": digest}
    description = tags.get("dvc_experiment") or describe_run(params, results.backbone["name"])
    name = f"{accuracy:.1%} {description}"
    tags |= {f"run.{stage}": run.info.run_id for stage, run in stage_runs.items()}
    # Stages from the cache count with the time that they took.
    seconds = max(results.pipeline_seconds, sum(results.seconds.values()))
    run = client.create_run(experiment.id, int(1000 * (time.time() - seconds)), tags, name)
    run_id = run.info.run_id
    client.set_tag(run_id, "mlflow.note.content", _format_description(results, run, stage_runs))
    log_dataset(client, run_id, params.data.source, source_digest, "training")
    message = {"params": settings | _list_selections(results), "values": _list_metrics(results)}
    log_batch(client, run_id, message)
    for row in results.epochs:
        values = {
            f"finetune.{key}": float(value)
            for key, value in row.items()
            if value and key != "epoch"
        }
        log_batch(client, run_id, {"step": int(row["epoch"]), "values": values})
    for path in _list_artifacts(paths):
        client.log_artifact(run_id, str(path))
    # Only the fluent API logs a model, and it would follow these variables to another run.
    for variable in ("MLFLOW_RUN_ID", "MLFLOW_EXPERIMENT_ID", NAME_VARIABLE):
        os.environ.pop(variable, None)
    mlflow.set_tracking_uri(client.tracking_uri)
    with mlflow.start_run(run_id):
        uri = _log_model(paths.model)
        client.set_tag(run_id, "model_uri", uri)
    return uri


def _format_description(results: Results, run: Run, stage_runs: dict[str, Run]) -> str:
    """Markdown, with links inside the MLflow UI."""

    def format_link(text: str, target: Run, page: str) -> str:
        return (
            f"[{text}](#/experiments/{target.info.experiment_id}/runs/{target.info.run_id}/{page})"
        )

    links = [
        format_link("Report", run, "artifacts/report.html"),
        format_link("Geopath", run, "artifacts/figures/geopaths.png"),
        *(format_link(f"{stage} stage", one, "model-metrics") for stage, one in stage_runs.items()),
    ]
    return f"{' · '.join(links)}\n\n{summarize_result(results)}"


def _list_selections(results: Results) -> dict[str, object]:
    """What the searches chose, and what `auto` resolved to."""
    return {
        "selected": results.metrics["selected"],
        "backbone": results.backbone["name"],
        "geopath": results.card.geopath["genes"],
        "blocks": describe_blocks(results.head["blocks"] or ()) or "last",
        "head": results.head["description"],
        "input_size": results.backbone["input_size"],
        "precision": results.backbone["precision"],
        "learning_rate": f"{results.settings['learning_rate']:.3g}",
        "flips": results.settings["flips"],
        "epochs": len(results.epochs),
    }


def _list_metrics(results: Results) -> dict[str, float]:
    seconds = results.seconds | {"total": sum(results.seconds.values())}
    return flatten_metrics(results.metrics | {"seconds": seconds, "model": results.cost})


def _list_artifacts(paths: ProjectPaths) -> list[Path]:
    names = ("report.html", "metrics.json", "predictions.csv", "label_issues.csv", "figures")
    files = [
        *(paths.reports / name for name in names),
        paths.params,
        paths.backbone / "genes.csv",
        paths.pathnet / "geopath.json",
        paths.pathnet / "generations.csv",
        paths.autofcl / "head.json",
        paths.autofcl / "trials.csv",
    ]
    # DVC restores label_issues.csv only once `pathtune upgrade` has declared it.
    return [path for path in files if path.exists()]


def _log_model(model_directory: Path) -> str:
    outputs = [
        ColSpec(DataType.string, "predicted", required=False),
        ColSpec(DataType.double, "confidence", required=False),
        ColSpec(Map(DataType.double), "probabilities"),
        ColSpec(DataType.string, "error", required=False),
        ColSpec(DataType.double, "ood_score", required=False),
        ColSpec(DataType.boolean, "out_of_distribution", required=False),
    ]
    # MLflow prints advice on type hints and input examples, whatever the warning filters.
    with suppress_output():
        info = mlflow.pyfunc.log_model(
            name="model",
            python_model=str(Path(__file__).with_name("served_model.py")),
            artifacts={"model": model_directory.as_uri()},
            code_paths=[str(Path(__file__).parents[1])],
            signature=ModelSignature(Schema([ColSpec(DataType.binary, "image")]), Schema(outputs)),
            pip_requirements=[f"{name}=={version(name)}" for name in SERVING_PACKAGES],
        )
    return str(info.model_uri)
