"""`pathtune.evaluate`: scores a model on labelled images, and reports and logs the result."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pathtune.core.callbacks import NO_PROGRESS, ProgressCallback
from pathtune.core.errors import PathtuneError
from pathtune.core.params import DataParams, check_params, flatten
from pathtune.report.evaluation import check_output, summarize_evaluation, write_evaluation
from pathtune.steps.predict import Classifier
from pathtune.steps.scoring import score_source
from pathtune.tracking import UNTRACKED_VARIABLE

SOURCE_KEYS = ("data.path_column", "data.label_column", "data.image_directory", "data.encoding")


def evaluate(
    model: str | os.PathLike[str],
    source: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    params: Mapping[str, Any] | None = None,
    force: bool = False,
    progress: ProgressCallback = NO_PROGRESS,
) -> dict[str, Any]:
    """Return the content of metrics.json. With `output`, also write the files to that directory.

    `model` is a model directory or an exported file. `params` has the `data` keys that say how to
    read `source`.
    """
    model, data = Path(model).expanduser(), _create_data_params(source, flatten(params or {}))
    directory = None if output is None else Path(output).expanduser()
    if directory:
        check_output(directory, force)
    evaluation = score_source(Classifier(model), data, progress)
    if directory:
        write_evaluation(evaluation, f"{model} on {Path(data.source).name}", directory)
    progress.log_message("\n".join(summarize_evaluation(evaluation)))
    if (root := _find_project(model)) and UNTRACKED_VARIABLE not in os.environ:
        from pathtune.tracking.evaluations import log_evaluation

        try:
            log_evaluation(root, model, data.source, evaluation, directory)
        except Exception as error:
            progress.log_message(f"The evaluation is done, but MLflow did not log it: {error}")
    return evaluation.metrics


def _create_data_params(source: str | os.PathLike[str], values: dict[str, Any]) -> DataParams:
    if unknown := values.keys() - SOURCE_KEYS:
        raise PathtuneError(f"{min(unknown)} does not apply. Use: {', '.join(SOURCE_KEYS)}.")
    data = {key.removeprefix("data."): value for key, value in values.items()}
    return check_params({"data": data | {"source": os.path.expanduser(source)}}).data


def _find_project(model: Path) -> Path | None:
    """The project whose data/model is `model`, or else the one around the working directory."""
    model, working_directory = model.resolve(), Path.cwd()
    own = [model.parents[1]] if model.match("data/model") else []
    directories = (*own, working_directory, *working_directory.parents)
    return next((path for path in directories if (path / "stages/fingerprint.py").is_file()), None)
