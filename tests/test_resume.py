"""Interrupted steps and stages end as uninterrupted ones do."""

import pickle
import resource
import shutil
import signal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlflow import MlflowClient

from pathtune.core.callbacks import Callbacks, CheckpointCallback
from pathtune.core.params import AutoFCLParams, Params, PathNetParams, TrainingParams
from pathtune.pipeline.checkpoint import Checkpoint
from pathtune.search.autofcl.search import search_head
from pathtune.search.context import StepContext
from pathtune.search.pathnet.search import search_geopath
from pathtune.training.finetuning import finetune
from tests.support.images import write_shapes
from tests.support.networks import (
    create_probe_candidate,
    is_bit_identical,
)
from tests.support.projects import (
    edit,
    init,
    interrupt,
    list_executed_stages,
    rows,
    run,
    run_pipeline_until,
    run_repro_untracked,
)


class Recorder(CheckpointCallback):
    """Keeps every state, and starts from a given one."""

    def __init__(self, start=None):
        self.start, self.states = start, []

    def save_checkpoint(self, state):
        self.states.append(pickle.dumps(state))

    def load_checkpoint(self, default):
        return pickle.loads(self.start) if self.start else default


def search_layers(backbone, shapes, context):
    params = PathNetParams(
        enabled=True, generations=4, bout_steps=2, start="random", population=3, margin=0.0
    )
    adapted, bouts = search_geopath(backbone, shapes, params, TrainingParams(), 0, context)
    return adapted.merge(backbone.network.pretrained), bouts


def search_heads(backbone, shapes, context):
    params = AutoFCLParams(trials=7, random_trials=3, epochs=3, parallel_trials=2)
    best, trials = search_head(backbone.features, params, 0, context)
    return [best.weights], trials


def run_finetuning(backbone, shapes, context):
    params = Params.model_validate({"finetune": {"epochs": 4}, "training": {"shift": 0.1}})
    best, curve = finetune(
        backbone, shapes, create_probe_candidate(backbone), params, context.callbacks
    )
    return best.state.weights, curve


@pytest.mark.parametrize("step", [search_layers, search_heads, run_finetuning])
def test_a_step_goes_on_from_a_kept_state_to_the_same_bits(backbone, shapes, step):
    uninterrupted = Recorder()
    weights, history = step(backbone, shapes, StepContext(Callbacks(checkpoints=uninterrupted)))
    assert len(uninterrupted.states) == 4
    for done in (2, 4):
        rest = Recorder(uninterrupted.states[done - 1])
        resumed_weights, resumed_history = step(
            backbone, shapes, StepContext(Callbacks(checkpoints=rest))
        )
        assert len(rest.states) == 4 - done
        assert resumed_history == history
        assert all(map(is_bit_identical, weights, resumed_weights, strict=True))


def test_another_keys_checkpoint_is_absent(tmp_path):
    Checkpoint(tmp_path / "c.zip", "old").save({"n": 1}, [1])
    assert Checkpoint(tmp_path / "c.zip", "old").load_metadata() == {"n": 1}
    assert Checkpoint(tmp_path / "c.zip", "new").load_metadata() is None


@given(share=st.floats(0, 0.99), cut=st.booleans())
def test_a_damaged_checkpoint_never_gives_a_wrong_state(tmp_path_factory, share, cut):
    checkpoint = Checkpoint(tmp_path_factory.mktemp("c") / "c.zip", "key")
    checkpoint.save({}, list(range(999)))
    content = bytearray(checkpoint.path.read_bytes())
    position = int(share * len(content))
    content[position] ^= 0xFF
    checkpoint.path.write_bytes(content[:position] if cut else content)
    try:
        usable = checkpoint.load_metadata() is not None
    except ValueError:
        usable = False
    assert not usable or checkpoint.load_state() == list(range(999))


def test_a_full_disk_leaves_the_earlier_checkpoint(tmp_path):
    checkpoint = Checkpoint(tmp_path / "c.zip", "key")
    checkpoint.save({}, "earlier")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**7, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            checkpoint.save({}, bytes(2 * 10**7))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (checkpoint.load_state(), list(tmp_path.iterdir())) == ("earlier", [checkpoint.path])


def test_a_killed_pipeline_ends_as_an_uninterrupted_one(tmp_path, tiny_backbone):
    images = write_shapes(tmp_path / "images", 30)
    settings = {
        "pathnet.generations": 10,
        "autofcl.enabled": "false",
        "finetune.refit": "false",
        "finetune.epochs": 60,
    }
    project = init(tmp_path / "killed", images, tiny_backbone, **settings)
    run("dvc", "repro", "backbone", cwd=project)
    uninterrupted = shutil.copytree(project, tmp_path / "whole")
    run_repro_untracked(uninterrupted, "finetune")
    checkpoints = project / "data/checkpoints"

    interrupt(project, checkpoints / "pathnet.zip", signal.SIGINT)
    assert "Resuming" in interrupt(project, checkpoints / "finetune.zip", signal.SIGKILL)
    output = run("dvc", "repro", "finetune", cwd=project)
    assert (list_executed_stages(output), "Resuming" in output) == (["finetune"], True)

    for name in (
        "data/pathnet/generations.csv",
        "data/finetune/epochs.csv",
        "reports/predictions.csv",
    ):
        assert rows(project / name) == rows(uninterrupted / name)
    assert list(checkpoints.iterdir()) == []
    client = MlflowClient(f"sqlite:///{project / 'mlflow.db'}")
    runs = client.search_runs([client.get_experiment_by_name("pathtune stages").experiment_id])
    assert {one.info.status for one in runs} == {"FINISHED"}
    for name, count in (("pathnet", 10), ("finetune", 60)):
        (one,) = (one for one in runs if one.data.tags.get("stage") == name)
        points = client.get_metric_history(one.info.run_id, "validation_loss")
        assert sorted(point.step for point in points) == list(range(1, count + 1))

    edit(project / "params.yaml", "  epochs: 60", "  epochs: 61")
    with run_pipeline_until(project, checkpoints / "finetune.zip") as running:
        edit(project / "params.yaml", "  epochs: 61", "  epochs: 2")
        assert "finetune.epochs changed while finetune ran" in running.communicate()[0]
    assert "Resuming" not in run("dvc", "repro", "finetune", cwd=project)
    assert len(rows(project / "data/finetune/epochs.csv")) == 2
