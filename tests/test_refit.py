"""The last epochs also train on the validation images, and no validation figure includes them."""

import itertools
import math
import pickle

import pytest

from pathtune.core.callbacks import Callbacks, CheckpointCallback
from pathtune.core.metrics import DIVERGED, Score
from pathtune.core.params import FinetuneParams, Params, TrainingParams
from pathtune.training.data_loader import DataLoader
from pathtune.training.finetuning import finetune
from pathtune.training.trainer_factory import create_trainer
from tests.support.networks import create_probe_candidate, is_bit_identical

PARAMS = Params(
    training=TrainingParams(learning_rate=0.01, layer_decay=1.0, batch_size=8),
    finetune=FinetuneParams(epochs=10),
)


def run_finetuning(backbone, data, threshold, callbacks=None):
    initial = create_probe_candidate(backbone)
    return finetune(
        backbone, data, initial, PARAMS, callbacks or Callbacks(), refit_threshold=threshold
    )


def test_the_score_is_of_weights_that_never_saw_a_validation_image(backbone, shapes):
    candidate, history = run_finetuning(backbone, shapes, DIVERGED)
    _, expected = run_finetuning(backbone, shapes, None)
    count = sum(epoch.validation_loss is not None for epoch in history)
    assert 6 <= count < len(history) == 10
    assert history[:count] == expected[:count]
    assert candidate.score.loss == history[count - 1].validation_loss
    trainer = create_trainer(backbone, shapes, PARAMS.training, (0,))
    assert trainer.validate(candidate.state) == candidate.score
    assert candidate.final_state.step_count > candidate.state.step_count


def test_a_run_that_is_behind_another_candidate_keeps_validating(backbone, shapes):
    candidate, history = run_finetuning(backbone, shapes, Score(1, 1, 1, 0, 1))
    assert candidate.refitted_state is None
    assert all(epoch.validation_loss for epoch in history)


def test_a_resumed_refit_gives_the_same_weights(backbone, shapes):
    class Recorder(CheckpointCallback):
        def __init__(self):
            self.states = []

        def save_checkpoint(self, state):
            self.states.append(pickle.dumps(state))

        def load_checkpoint(self, default):
            return pickle.loads(self.states[-2]) if self.states else default

    callbacks = Callbacks(checkpoints=Recorder())
    first, resumed = (run_finetuning(backbone, shapes, DIVERGED, callbacks)[0] for _ in range(2))
    assert len(callbacks.checkpoints.states) == 11
    weights = (one.refitted_state.weights for one in (first, resumed))
    assert all(map(is_bit_identical, *weights, strict=True))


@pytest.mark.parametrize("with_validation", [False, True])
def test_an_epoch_has_each_image_with_its_label(backbone, shapes, with_validation):
    def list_pairs(parts):
        return {
            (x.tobytes(), y) for one in parts for x, y in zip(one.inputs, one.labels, strict=True)
        }

    batches = DataLoader(backbone.network, shapes, 8, (0,)).iter_batches(
        0, with_validation=with_validation
    )
    expected = [shapes.train, shapes.validation][: 1 + with_validation]
    assert list_pairs(itertools.islice(batches, math.ceil(len(shapes) / 8))) == list_pairs(expected)
