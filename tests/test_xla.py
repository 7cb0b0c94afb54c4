"""The code that a GPU runs, on the CPU: under JAX, and under TensorFlow with XLA."""

import itertools
import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from pathtune.core.geopath import parse_geopath
from pathtune.core.params import AutoFCLParams, PathNetParams, TrainingParams
from pathtune.networks import backend, request_determinism
from pathtune.networks.heads import HiddenLayerConfig
from pathtune.networks.network import Network
from pathtune.search.autofcl.evaluator import HeadEvaluator
from pathtune.search.autofcl.space import HeadChoice
from pathtune.search.autofcl.trials import TrialConfig
from pathtune.search.context import StepContext
from pathtune.search.pathnet.search import search_geopath
from pathtune.training import heat_maps
from pathtune.training.augment import Augmentation
from pathtune.training.batch_sources import DeviceSource
from pathtune.training.trainer_factory import create_trainer
from tests.support.networks import create_train_state
from tests.support.projects import run


def test_jax_trains_alike_with_one_call_a_step(
    backbone, shapes, tiny_backbone, tmp_path, monkeypatch
):
    params = PathNetParams(enabled=True, generations=1, bout_steps=3)
    _, bouts = search_geopath(backbone, shapes, params, TrainingParams(), 0, StepContext())
    shapes.save(tmp_path)
    (tmp_path / "tensorflow.py").write_text("raise ModuleNotFoundError('tensorflow')")
    # XLA exits on a flag that it does not know.
    monkeypatch.setenv("XLA_FLAGS", "")
    request_determinism()
    env = os.environ | {"KERAS_BACKEND": "jax", "PYTHONPATH": str(tmp_path)}
    command = sys.executable, "-m", "tests.support.jax_counts", tiny_backbone, tmp_path
    output = run(*command, env=env, cwd=Path(__file__).parents[1])
    report = json.loads(next(line for line in output.splitlines() if line.startswith("{")))
    assert report["losses"] == pytest.approx([bout.training_loss for bout in bouts], rel=0.02)
    for geopath in ("11111", "00011"):
        assert report[geopath]["events"] == 3 * ["run_step"] + 3 * ["read"]
        assert report[geopath]["sent_bytes"] < shapes.train.inputs[0].nbytes
    for first, *later in (report["trial_compilations"], report["bout_compilations"]):
        assert first > 0
        assert later == [0, 0]


@pytest.mark.parametrize(
    ("geopath", "cache_megabytes", "share_compiled_steps", "batch_norm"),
    [
        ("10101", 100, True, "frozen"),
        ("01011", 100, True, "train"),
        ("00011", 100, False, "frozen"),
        ("00011", 0, False, "frozen"),
    ],
)
def test_the_fused_step_trains_what_the_cpu_step_does(
    backbone, shapes, monkeypatch, geopath, cache_megabytes, share_compiled_steps, batch_norm
):
    def train():
        network = Network(backbone.network.model)
        params = TrainingParams(
            flips="all", shift=0.1, cache_megabytes=cache_megabytes, batch_norm=batch_norm
        )
        trainer = create_trainer(backbone, shapes, params, (0,), share_compiled_steps, network)
        state = create_train_state(backbone, geopath)
        batches = trainer.loader.iter_batches(trainer.find_cut_index(state.geopath), 0, True, True)
        state, metrics = trainer.train(state, ((x, 1.0) for x in itertools.islice(batches, 6)))
        return metrics.batch_losses, trainer.compute_validation_logits(state)

    expected_losses, expected_logits = train()
    monkeypatch.setattr(backend, "uses_xla", lambda: True)
    losses, logits = train()
    assert losses == pytest.approx(expected_losses, rel=0.01)
    np.testing.assert_allclose(logits, expected_logits, atol=0.01 * np.abs(expected_logits).max())


def test_a_resumed_run_caches_the_same_views(backbone, shapes):
    cut_index = backbone.network.find_cut_index(parse_geopath("00011"))

    def list_cached_views(views):
        source = DeviceSource(backbone.network, shapes, (0,), Augmentation("all"), 5 * 10**6)
        inputs = {view: source.load_inputs(cut_index, np.arange(8), view, True) for view in views}
        return sorted(view for view in views if not inputs[view].weights)

    expected = list_cached_views((0, 1, 2, 3))
    assert 0 < len(expected) < 4
    assert list_cached_views((3, 2, 0, 1)) == expected


def test_a_padded_head_trains_what_the_head_itself_does(backbone, monkeypatch):
    head = HiddenLayerConfig(64, "sigmoid", 0.0), HiddenLayerConfig(128, "tanh", 0.0)
    config = TrialConfig(0, HeadChoice(backbone.features.last_block, head), 2)

    def train():
        return HeadEvaluator(backbone.features, AutoFCLParams(), 0).evaluate_head(config)[1]

    expected = train()
    monkeypatch.setattr(backend, "uses_xla", lambda: True)
    actual = train()
    assert actual.score.loss == pytest.approx(expected.score.loss, rel=0.01)
    assert (actual.head, actual.weights.keys()) == (head, expected.weights.keys())
    for key, value in expected.weights.items():
        np.testing.assert_allclose(actual.weights[key], value, atol=0.01)


def test_float32_inference_disables_tf32_and_restores_it(backbone, shapes):
    network, is_enabled = (
        Network(backbone.network.model),
        tf.config.experimental.tensor_float_32_execution_enabled,
    )
    network._functions[0, network.end] = lambda _, batch: np.full(len(batch), is_enabled())
    assert not network.infer(network.pretrained, shapes.train.inputs[:4], 0, network.end).any()
    assert is_enabled()


def test_compiled_heat_maps_equal_eager_ones(backbone, shapes, monkeypatch):
    state = create_train_state(backbone, "11111")
    arguments = backbone.network, state, shapes.train.inputs[:4], shapes.train.labels[:4]
    expected = heat_maps.compute_heat_maps(*arguments)
    monkeypatch.setattr(heat_maps, "uses_xla", lambda: True)
    np.testing.assert_allclose(heat_maps.compute_heat_maps(*arguments), expected, atol=0.001)
