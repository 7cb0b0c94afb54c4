"""Trains a geopath and a head together."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from pathtune.core.arrays import Splits
from pathtune.core.callbacks import Callbacks
from pathtune.core.deadline import NO_DEADLINE, Deadline
from pathtune.core.metrics import DIVERGED, Score
from pathtune.core.params import FinetuneParams, Params
from pathtune.networks.head_inputs import Blocks
from pathtune.networks.network import Network
from pathtune.training.backbone_artifacts import BackboneArtifacts
from pathtune.training.data_loader import Batch
from pathtune.training.loop import CURVE_NAMES, TrainState
from pathtune.training.schedule import MIN_WARMUP_STEPS, Schedule
from pathtune.training.trained_head import scale_output_weights
from pathtune.training.trainer_factory import create_trainer, resolve_learning_rate

AUTO_STEP_COUNT, AUTO_EPOCH_RANGE = 200, (4, 12)
# Under a time limit, training fills the time up to this many epochs.
MAX_EPOCHS = 60
# The validation images join the training images after the first epoch that ends in this range of
# the run. By then the validation metrics are close to their final values.
REFIT_FRACTION_RANGE = (0.6, 0.85)
# A run is overfitting if its validation loss exceeds its lowest one by this factor.
MAX_LOSS_RATIO = 1.1
# A shorter run cannot recover from the full `auto` rate, which falls with the root of its length.
FULL_RATE_STEP_COUNT = 125


@dataclass(frozen=True)
class EpochMetrics:
    """The fields are the columns of epochs.csv. An epoch that trains on validation has no score."""

    epoch: int
    training_loss: float
    training_accuracy: float
    validation_loss: float | None = None
    validation_accuracy: float | None = None


@dataclass(frozen=True)
class Candidate:
    """A model that could be shipped. `score` is of `state`, on the validation split."""

    network: Network
    state: TrainState
    score: Score
    # None for the backbone's own features.
    blocks: Blocks | None = None
    # `state` after the rest of the run, with the validation images. If set, this is shipped.
    refitted_state: TrainState | None = None
    # What the head reads under `state`. None where that has not been computed.
    train_features: np.ndarray | None = None
    validation_features: np.ndarray | None = None
    # The peak rate of fine-tuning.
    learning_rate: float = 0.0

    @property
    def final_state(self) -> TrainState:
        return self.refitted_state or self.state


@dataclass
class _FinetuneCheckpoint:
    state: TrainState
    schedule: Schedule
    best: tuple[TrainState, Score, np.ndarray] | None = None
    is_refitting: bool = False
    history: list[EpochMetrics] = field(default_factory=list)


def finetune(
    backbone: BackboneArtifacts,
    data: Splits,
    initial: Candidate,
    params: Params,
    callbacks: Callbacks,
    deadline: Deadline = NO_DEADLINE,
    refit_threshold: Score | None = None,
    affordable_step_count: float = math.inf,
) -> tuple[Candidate | None, list[EpochMetrics]]:
    """The epoch with the lowest validation loss, or the last one, and the metrics of each epoch.

    With a `deadline`, the schedule follows the clock, so that the rate has decayed at its end. A
    run that outranks `refit_threshold` and is not overfitting ends on the validation images, too.
    """
    network, progress = initial.network, callbacks.progress
    trainer = create_trainer(backbone, data, params.training, (params.seed, 3), network=network)
    epoch_steps = trainer.loader.steps_per_epoch
    *genes, head = initial.state.weights
    head = scale_output_weights(head, initial.score) if params.finetune.head == "autofcl" else head
    step_count = _count_epochs(params.finetune, epoch_steps, deadline) * epoch_steps
    schedule = Schedule(params.training.schedule, step_count)
    if params.training.learning_rate == "auto":
        expected_count = max(min(step_count, affordable_step_count), MIN_WARMUP_STEPS)
        schedule.peak = min(1.0, math.sqrt(expected_count / FULL_RATE_STEP_COUNT))
    run = callbacks.checkpoints.load_checkpoint(
        _FinetuneCheckpoint(replace(initial.state, weights=(*genes, head)), schedule)
    )

    def iter_batches() -> Iterator[Batch]:
        cut_index = trainer.find_cut_index(run.state.geopath)
        for batch in trainer.loader.iter_batches(
            cut_index, run.state.step_count, reuse=True, with_validation=run.is_refitting
        ):
            progress.update_progress("Fine-tuning", run.schedule.fraction, 1)
            yield batch

    batches = iter_batches()
    multipliers = run.schedule.iter_multipliers(run.state.step_count, deadline)
    for first in multipliers:
        epoch = itertools.chain([first], itertools.islice(multipliers, epoch_steps - 1))
        run.state, training = trainer.train(run.state, ((next(batches), m) for m in epoch))
        metrics = EpochMetrics(len(run.history) + 1, training.loss, training.accuracy)
        if run.is_refitting:
            has_diverged = not run.state.is_finite()
        else:
            features = trainer.compute_validation_features(run.state)
            score = trainer.validate(run.state, features)
            metrics = replace(
                metrics, validation_loss=score.loss, validation_accuracy=score.accuracy
            )
            has_diverged, best = score == DIVERGED, run.best
            run.is_refitting = _should_refit(run, score, refit_threshold)
            batches = iter_batches() if run.is_refitting else batches
            if (
                not best
                or run.is_refitting
                or params.finetune.ship == "last"
                or score.loss < best[1].loss
            ):
                run.best = replace(run.state, optimizer_state={}), score, features
        run.history.append(metrics)
        values = {name: getattr(metrics, name) for name in CURVE_NAMES}
        callbacks.metrics.log_metrics(
            metrics.epoch, {k: v for k, v in values.items() if v is not None}
        )
        if has_diverged:
            progress.log_message(
                f"Fine-tuning diverged in epoch {metrics.epoch}. Lower training.learning_rate."
            )
            break
        callbacks.checkpoints.save_checkpoint(run)
    progress.update_progress("Fine-tuning", 1, 1)
    if run.best is None:
        return None, []
    state, score, features = run.best
    is_refitted = (
        run.is_refitting and run.state.step_count > state.step_count and run.state.is_finite()
    )
    refitted_state = replace(run.state, optimizer_state={}) if is_refitted else None
    rate = run.schedule.peak * resolve_learning_rate(params.training, backbone, network)
    candidate = Candidate(
        network, state, score, initial.blocks, refitted_state, None, features, rate
    )
    return candidate, run.history


def _count_epochs(params: FinetuneParams, epoch_steps: int, deadline: Deadline) -> int:
    count = params.epochs
    if count == "auto":
        count = int(np.clip(round(AUTO_STEP_COUNT / epoch_steps), *AUTO_EPOCH_RANGE))
    return max(count, MAX_EPOCHS) if deadline.is_finite and count else count


def _should_refit(run: _FinetuneCheckpoint, score: Score, threshold: Score | None) -> bool:
    first, last = REFIT_FRACTION_RANGE
    if threshold is None or not first <= run.schedule.fraction <= last:
        return False
    is_overfitting = run.best is not None and score.loss > MAX_LOSS_RATIO * run.best[1].loss
    return score.rank > threshold.rank and not is_overfitting
