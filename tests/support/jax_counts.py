"""Trains under JAX, and prints its losses, calls, transfers and compilations as JSON."""

import itertools
import json
import sys
from pathlib import Path

import jax
import numpy as np

from pathtune.core.arrays import Splits
from pathtune.core.params import AutoFCLParams, PathNetParams, TrainingParams
from pathtune.networks import import_keras
from pathtune.networks.heads import HiddenLayerConfig
from pathtune.search.autofcl.evaluator import HeadEvaluator
from pathtune.search.autofcl.space import HeadChoice
from pathtune.search.autofcl.trials import TrialConfig
from pathtune.search.context import StepContext
from pathtune.search.pathnet.search import search_geopath
from pathtune.training.trainer_factory import create_trainer
from tests.support.networks import create_backbone, create_train_state

events, sent_bytes, real_jit = [], [], jax.jit


class ReadRecorder:
    def __init__(self, value):
        self.value = value

    def __array__(self, *_, **__):
        events.append("read")
        return np.asarray(self.value)


def record_calls(function):
    compiled, name = real_jit(function), getattr(function, "__name__", "")

    def call(*arguments):
        leaves = jax.tree.leaves(arguments)
        events.append(name)
        sent_bytes.append(sum(x.nbytes for x in leaves if not isinstance(x, jax.Array)))
        result = compiled(*arguments)
        return (ReadRecorder(result[0]), *result[1:]) if name == "run_step" else result

    return call


def count_step_events(backbone, data, geopath):
    """Of three steps, after every cached view has been used."""
    trainer = create_trainer(backbone, data, TrainingParams(shift=0.1), (0,))
    state = create_train_state(backbone, geopath)
    cut_index = backbone.network.find_cut_index(state.geopath)
    batches = zip(trainer.loader.iter_batches(cut_index, reuse=True), itertools.repeat(1.0))
    state, _ = trainer.train(state, itertools.islice(batches, 4 * trainer.loader.steps_per_epoch))
    events.clear()
    sent_bytes.clear()
    trainer.train(state, itertools.islice(batches, 3))
    return {"events": list(events), "sent_bytes": max(sent_bytes)}


def count_trial_compilations(backbone):
    evaluator, counts = HeadEvaluator(backbone.features, AutoFCLParams(), 0), []
    for layer in ((64, "relu", 0.1), (256, "tanh", 0.0), (1024, "sigmoid", 0.5)):
        events.clear()
        choice = HeadChoice(backbone.features.last_block, (HiddenLayerConfig(*layer),))
        evaluator.evaluate_head(TrialConfig(0, choice, 1))
        counts.append(events.count("compile"))
    return counts


def count_bout_compilations(backbone, data):
    params = TrainingParams(batch_norm="train")
    trainer, counts = create_trainer(backbone, data, params, (0,), share_compiled_steps=True), []
    for geopath in ("11111", "10101", "00011"):
        state = create_train_state(backbone, geopath)
        events.clear()
        batch = next(trainer.loader.iter_batches(trainer.find_cut_index(state.geopath)))
        trainer.validate(trainer.train(state, [(batch, 1.0)])[0])
        counts.append(events.count("compile"))
    return counts


def record_compilation(name, *_, **__):
    if name.endswith("backend_compile_duration"):
        events.append("compile")


if __name__ == "__main__":
    import_keras(use_gpu=False)
    jax.jit = record_calls
    jax.monitoring.register_event_duration_secs_listener(record_compilation)
    data = Splits.load(Path(sys.argv[2]))
    backbone = create_backbone(sys.argv[1], data)
    params = PathNetParams(enabled=True, generations=1, bout_steps=3)
    _, bouts = search_geopath(backbone, data, params, TrainingParams(), 0, StepContext())
    report = {geopath: count_step_events(backbone, data, geopath) for geopath in ("11111", "00011")}
    report["losses"] = [bout.training_loss for bout in bouts]
    report["trial_compilations"] = count_trial_compilations(backbone)
    report["bout_compilations"] = count_bout_compilations(backbone, data)
    print(json.dumps(report))
