"""Writes the report and logs the summary run."""

import gc
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

from pathtune.core.params import Params
from pathtune.core.paths import ProjectPaths
from pathtune.pipeline.digests import hash_json
from pathtune.pipeline.fingerprint import read_fingerprint
from pathtune.report.results import Results
from pathtune.report.summary import summarize_checks, summarize_result, summarize_stages
from pathtune.search.context import StepContext


def run_report(paths: ProjectPaths, params: Params, context: StepContext) -> None:
    # Most of this short process is imports, which create little garbage.
    gc.disable()
    results = Results.load(paths)
    # The figures are drawn while MLflow is imported. Only Linux can fork safely.
    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
        if sys.platform == "linux"
        else ThreadPoolExecutor(1)
    ) as pool:
        report = pool.submit(_write_report, params, results, paths.reports)
        from pathtune.tracking.summary import log_summary

        report.result()
    model_uri, runs_url = log_summary(paths, params, results, _get_source_digest(paths, params))
    reports, model = (path.relative_to(paths.root) for path in (paths.reports, paths.model))
    stages = "\n".join([*summarize_stages(results, params), *summarize_checks(results)])
    context.callbacks.progress.log_message(
        f"\n{stages}\n\n{summarize_result(results)}\n\n"
        f"  Report    {reports / 'report.html'}\n"
        f"  Metrics   {reports / 'metrics.json'}\n"
        f"  Compare   mlflow ui, then open {runs_url}\n"
        f"  Predict   pathtune predict {model} IMAGE_OR_DIRECTORY\n"
        f"  Serve     mlflow models serve -m {model_uri} --env-manager local\n"
    )


def _get_source_digest(paths: ProjectPaths, params: Params) -> str:
    """Of the images and their labels, whatever the split and the image size."""
    fingerprint = read_fingerprint("prepare", paths)
    digest = fingerprint.get("images") or fingerprint.get("source file")
    return digest or hash_json(params.data.source)


def _write_report(params: Params, results: Results, directory: Path) -> None:
    from pathtune.report.page import write_report

    write_report(params, results, directory)
