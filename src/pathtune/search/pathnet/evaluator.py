"""Trains and scores one contender."""

import numpy as np

from pathtune.core.geopath import Geopath, format_geopath
from pathtune.core.metrics import DIVERGED
from pathtune.core.params import PathNetParams
from pathtune.networks.heads import LINEAR_HEAD
from pathtune.networks.weights import Weights, select_weights
from pathtune.search.pathnet.results import GeopathResult
from pathtune.training.loop import Trainer, TrainState
from pathtune.training.optimizers import compute_lr_multiplier


class GeopathEvaluator:
    """Both contenders of a generation get the same batches."""

    def __init__(self, trainer: Trainer, params: PathNetParams, schedule: str) -> None:
        self._trainer, self._judge = trainer, params.judge
        epoch_steps = trainer.loader.steps_per_epoch
        self.step_count = (
            epoch_steps if params.bout_steps == "epoch" else min(params.bout_steps, 2 * epoch_steps)
        )
        fractions = (np.arange(self.step_count) + 0.5) / self.step_count
        self._multipliers = [
            params.rate_share * compute_lr_multiplier(schedule, fraction) for fraction in fractions
        ]

    def evaluate_geopath(
        self, job: tuple[int, Geopath, Weights]
    ) -> tuple[Weights, GeopathResult, list[float]]:
        """The trained weights, the result, and the loss of each step."""
        generation, geopath, bank = job
        trainer, network = self._trainer, self._trainer.network
        state = TrainState(geopath, LINEAR_HEAD, select_weights(geopath, network.pretrained, bank))
        first_step = (generation - 1) * self.step_count
        batches = trainer.loader.iter_batches(trainer.find_cut_index(geopath), first_step)
        state, training = trainer.train(state, ((next(batches), m) for m in self._multipliers))
        validation = trainer.validate(state)
        # Eq. 26 would copy a diverged loser's weights into the bank.
        weights, accuracy = (
            (bank, -1.0) if validation == DIVERGED else (state.weights, training.accuracy)
        )
        result = GeopathResult(
            generation=generation,
            geopath=format_geopath(geopath),
            won=False,
            score=accuracy if self._judge == "training_accuracy" else -validation.loss,
            scans=2 * generation * self.step_count / trainer.loader.steps_per_epoch,
            training_loss=training.loss,
            training_accuracy=training.accuracy,
            validation_loss=validation.loss,
            validation_accuracy=validation.accuracy,
        )
        return weights, result, training.batch_losses
