"""`pathtune.train`: creates an ordinary project and runs its pipeline."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pathtune.core.errors import PathtuneError
from pathtune.core.params import check_params, flatten, load_params, read_yaml
from pathtune.core.paths import ProjectPaths
from pathtune.core.serialization import read_json
from pathtune.project.create import init_project
from pathtune.project.dvc import run_dvc_repro
from pathtune.project.git import commit_path, run_git
from pathtune.project.params_file import format_params, load_preset


@dataclass(frozen=True)
class TrainResult:
    project_directory: Path
    model_directory: Path
    report_path: Path
    # The content of reports/metrics.json.
    metrics: dict[str, Any]


def train(
    source: str | os.PathLike[str],
    directory: str | os.PathLike[str],
    preset: str = "accurate",
    params: Mapping[str, Any] | None = None,
) -> TrainResult:
    """Train on `source` in the project `directory`, which is created if it does not exist.

    `params` overrides the preset, with nested or dotted keys. In an existing project, it replaces
    and commits params.yaml, and only the stages that the change concerns run again.
    """
    paths = ProjectPaths.from_root(Path(directory).expanduser())
    values = load_preset(preset) | {"data.source": source} | flatten(params or {})
    params_text = format_params(values, Path())
    if (paths.root / "stages/fingerprint.py").is_file():
        _update_params(paths, params_text)
    else:
        init_project(paths.root, params_text)
    if error := run_dvc_repro(paths.root):
        raise PathtuneError(error)
    metrics = read_json(paths.reports / "metrics.json")
    return TrainResult(paths.root, paths.model, paths.reports / "report.html", metrics)


def _update_params(paths: ProjectPaths, params_text: str) -> None:
    if check_params(read_yaml(params_text)) == load_params(paths.params):
        return
    if run_git(paths.root, "status", "--porcelain", "--", paths.params.name):
        raise PathtuneError(
            f"{paths.params} has other parameters, and uncommitted changes that would be lost. "
            "Commit them, or specify another directory."
        )
    paths.params.write_text(params_text, encoding="utf-8")
    commit_path(paths.root, paths.params.name, "Set the parameters of pathtune.train")
