"""The project's MLflow store and its experiments."""

import hashlib
import json
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from filelock import FileLock, Timeout
from mlflow import MlflowClient
from mlflow.entities import Run, ViewType

from pathtune.core.paths import ProjectPaths

# Summary runs have an experiment to themselves, so that one row is one finished pipeline.
SUMMARY_EXPERIMENT = "pathtune"
STAGE_EXPERIMENT = "pathtune stages"
STUDY_EXPERIMENT = "pathtune studies"
EVALUATION_EXPERIMENT = "pathtune evaluations"
# Its value replaces "pathtune" in these names.
NAME_VARIABLE = "MLFLOW_EXPERIMENT_NAME"
ARTIFACT_DIRECTORY = "mlruns"
# Where MLflow's database holds absolute paths of artifacts.
_LOCATION_COLUMNS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}
MAX_SEARCH_RESULTS = 50_000


@dataclass(frozen=True)
class Experiment:
    """Every new run must carry `tags`, by which it is found if its writer dies."""

    client: MlflowClient
    id: str
    tags: dict[str, str]

    def search_runs(self, condition: str) -> list[Run]:
        return list(self.client.search_runs([self.id], condition, max_results=MAX_SEARCH_RESULTS))


@contextmanager
def open_experiment(paths: ProjectPaths, name: str, writer: str) -> Iterator[Experiment]:
    """Creates the store and the experiment if need be, and closes the runs of dead writers.

    It waits until an earlier `writer` in `paths.root` is done.
    """
    root = paths.workspace.resolve()
    lock_directory = root / ".dvc" / "tmp" / "mlflow"
    server = os.environ.get("MLFLOW_TRACKING_URI")
    name = name.replace(SUMMARY_EXPERIMENT, os.environ.get(NAME_VARIABLE) or SUMMARY_EXPERIMENT)
    owner = hashlib.sha256(os.fsencode((paths.root / writer).resolve())).hexdigest()[:16]
    with FileLock(lock_directory / f"{owner}.writer"):
        # Two processes that create the database at once would both crash.
        with FileLock(lock_directory / "store"):
            if not server:
                _create_database(root / "mlflow.db", lock_directory)
                relink(root)
            uri = server or _format_database_uri(root / "mlflow.db")
            client = MlflowClient(uri, uri)
            directory = root / ARTIFACT_DIRECTORY / re.sub(r"\W", "-", name)[:100]
            artifacts = None if server else directory.as_uri()
            tags = {"writer": owner, "project": _get_project_id(lock_directory)}
            experiment = Experiment(client, _get_experiment_id(client, name, artifacts), tags)
            _close_abandoned_runs(experiment, lock_directory)
        yield experiment


def format_runs_url(experiment: Experiment) -> str:
    """For `mlflow ui`. Its start page is the GenAI view, unless the browser has saved another."""
    return f"http://127.0.0.1:5000/#/experiments/{experiment.id}/runs?workflowType=machine_learning"


def get_dvc_tags() -> dict[str, str]:
    """The name of the `dvc exp run` that started this process, if there is one."""
    name = os.environ.get("DVC_EXP_NAME")
    return {"dvc_experiment": name} if name else {}


def compute_results_digest(results: object) -> str:
    """For a run's `results` tag, which keeps the same results from being logged twice."""
    return hashlib.sha256(json.dumps(results).encode()).hexdigest()


def relink(root: Path) -> int:
    """Point the store's artifacts at `root`, if the project was moved. Returns how many moved."""
    new_location, moved_count = (root.resolve() / ARTIFACT_DIRECTORY).as_uri(), 0
    with closing(sqlite3.connect(root / "mlflow.db", timeout=60)) as database, database:
        query = (
            "SELECT artifact_location FROM experiments WHERE name LIKE 'pathtune%' "
            "OR experiment_id IN "
            "(SELECT experiment_id FROM experiment_tags WHERE value = 'pathtune')"
        )
        old_locations = {location.rpartition("/")[0] for (location,) in database.execute(query)}
        for old_location in (
            old_location
            for old_location in old_locations - {new_location}
            if old_location.endswith(f"/{ARTIFACT_DIRECTORY}")
        ):
            for table, column in _LOCATION_COLUMNS.items():
                moved_count += database.execute(
                    f"UPDATE {table} SET {column} = :here || substr({column}, length(:home) + 1) "
                    f"WHERE instr({column}, :home || '/') = 1",
                    {"here": new_location, "home": old_location},
                ).rowcount
    return moved_count


def _format_database_uri(path: Path) -> str:
    return "sqlite:///" + re.sub("[%?]", lambda match: quote(match[0]), str(path))


def _create_database(path: Path, temporary_directory: Path) -> None:
    """Under another name first, because a creation that was killed could not be resumed."""
    if not path.exists():
        with TemporaryDirectory(dir=temporary_directory) as directory:
            MlflowClient(_format_database_uri(Path(directory, "new.db"))).search_experiments()
            Path(directory, "new.db").rename(path)


def _get_project_id(lock_directory: Path) -> str:
    """Tells this project's runs from those of others on a shared server."""
    if not (lock_directory / "id").exists():
        (lock_directory / "id").write_text(os.urandom(8).hex())
    return (lock_directory / "id").read_text()


def _get_experiment_id(client: MlflowClient, name: str, artifacts: str | None) -> str:
    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        tags = {"mlflow.experimentKind": "custom_model_development", "created_by": "pathtune"}
        return str(client.create_experiment(name, artifacts, tags))
    if experiment.lifecycle_stage == "deleted":
        # MLflow keeps a deleted experiment's name taken. Its runs stay deleted.
        runs = client.search_runs([experiment.experiment_id], "", ViewType.ALL, MAX_SEARCH_RESULTS)
        client.restore_experiment(experiment.experiment_id)
        for run in runs:
            client.delete_run(run.info.run_id)
    return str(experiment.experiment_id)


def _close_abandoned_runs(experiment: Experiment, lock_directory: Path) -> None:
    """A writer holds its lock for as long as it lives, also when the machine loses power."""
    project = experiment.tags["project"]
    for run in experiment.search_runs(f"status = 'RUNNING' AND tags.project = '{project}'"):
        owner = run.data.tags["writer"]
        with suppress(Timeout):
            if owner != experiment.tags["writer"]:
                FileLock(lock_directory / f"{Path(owner).name}.writer").acquire(
                    timeout=0
                ).lock.release()
            experiment.client.set_terminated(run.info.run_id, "KILLED")
