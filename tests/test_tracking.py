import pytest

from pathtune.core.paths import ProjectPaths
from pathtune.tracking.store import STAGE_EXPERIMENT, open_experiment
from pathtune.tracking.stream import RunStream


@pytest.fixture
def paths(tmp_path, monkeypatch):
    """As under `dvc exp run --temp`, the store is not where the stage runs."""
    (tmp_path / "project/.dvc/tmp").mkdir(parents=True)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "")
    return ProjectPaths.from_root(tmp_path, tmp_path / "project")


def test_stages_that_start_together_share_a_new_store_and_a_killed_one_is_closed(paths):
    finished, killed = RunStream(paths, "finished", {"seed": 0}), RunStream(paths, "killed", {})
    finished.send(step=3, values={"loss": 0.5})
    assert finished.finish() == ""
    # All that the writer sees of a killed stage is the end of its input.
    killed._writer.communicate()
    with open_experiment(paths, STAGE_EXPERIMENT, "test") as experiment:
        runs = {run.info.run_name: run for run in experiment.search_runs("")}
    assert {name: run.info.status for name, run in runs.items()} == {
        "finished": "FINISHED",
        "killed": "KILLED",
    }
    assert runs["finished"].data.metrics == {"loss": 0.5}
    assert (paths.workspace / "mlflow.db").exists()

    experiment.client.delete_experiment(experiment.id)
    with open_experiment(paths, STAGE_EXPERIMENT, "test") as again:
        assert again.search_runs("") == []

    with open_experiment(paths, STAGE_EXPERIMENT, "alive") as alive:
        with open_experiment(paths, STAGE_EXPERIMENT, "dead") as dead:
            for name, one in (("alive", alive), ("dead", dead)):
                one.client.create_run(one.id, None, one.tags, name)
        with open_experiment(paths, STAGE_EXPERIMENT, "later") as later:
            actual = {run.info.run_name: run.info.status for run in later.search_runs("")}
    assert actual == {"alive": "RUNNING", "dead": "KILLED"}
