"""Trains and scores one head on cached features."""

import math
from dataclasses import replace

import numpy as np

from pathtune.core.metrics import Score
from pathtune.core.params import AutoFCLParams
from pathtune.networks import backend
from pathtune.networks.head_inputs import BlockFeatures, Blocks, HeadInputs
from pathtune.networks.head_padding import pad_head, unpad_weights
from pathtune.networks.heads import initialize_head
from pathtune.networks.network import Network
from pathtune.networks.weights import convert_to_tensors
from pathtune.search.autofcl.space import UNITS
from pathtune.search.autofcl.trials import Trial, TrialConfig
from pathtune.training.data_loader import DataLoader
from pathtune.training.loop import TrainConfig, Trainer, TrainState
from pathtune.training.optimizers import ReduceLROnPlateau, compute_lr_multiplier
from pathtune.training.probe import fit_probe
from pathtune.training.trained_head import TrainedHead

# Features up to this size stay on the device.
CACHE_BYTES = 10**9


class HeadEvaluator:
    def __init__(self, features: BlockFeatures, params: AutoFCLParams, seed: int) -> None:
        self._features, self._params, self._seed = features, params, seed
        self._trainers: dict[Blocks, tuple[Trainer, HeadInputs | None]] = {}

    def evaluate_head(self, config: TrialConfig) -> tuple[Trial, TrainedHead]:
        if config.epoch_count:
            return self._train_head(config)
        features, inputs = self._features.select_blocks(config.choice.blocks)
        trained = replace(fit_probe(features).to_head(), inputs=inputs)
        value = self._compute_objective(trained.score)
        # The best of many noisy trials beats the probe by chance, and then fine-tunes worse.
        error = -value if self._params.judge == "validation_loss" else 1 - value
        value += self._params.margin * error
        return Trial(config.choice, trained.score, value, 0, None), trained

    def _compute_objective(self, score: Score) -> float:
        return -score.loss if self._params.judge == "validation_loss" else score.weighted_accuracy

    def _get_trainer(self, blocks: Blocks) -> tuple[Trainer, HeadInputs | None]:
        if blocks not in self._trainers:
            (features, inputs), params = self._features.select_blocks(blocks), self._params
            network = Network.create_identity(features.train.inputs.shape[1])
            loader = DataLoader(
                network, features, params.batch_size, (self._seed, 2), cache_bytes=CACHE_BYTES
            )
            config = TrainConfig([params.learning_rate], params.optimizer)
            self._trainers[blocks] = Trainer(loader, config), inputs
        return self._trainers[blocks]

    def _train_head(self, config: TrialConfig) -> tuple[Trial, TrainedHead]:
        (trainer, inputs), head = self._get_trainer(config.choice.blocks), config.choice.head
        schedule, loader = self._params.schedule, trainer.loader
        rng = np.random.default_rng((self._seed, 2, config.number))
        width, class_count = loader.data.train.inputs.shape[1], loader.data.class_count
        weights = initialize_head(head, width, class_count, rng, self._params.start == "random")
        is_padded = backend.uses_xla()
        trained_head, weights = (
            pad_head(head, weights, max(UNITS)) if is_padded else (head, weights)
        )
        state = TrainState((True,), trained_head, (convert_to_tensors(weights),))
        batches, plateau, steps = (
            loader.iter_batches(0),
            ReduceLROnPlateau(),
            loader.steps_per_epoch,
        )
        best, best_value, intermediate_value = None, -math.inf, None
        history: list[Score] = []
        for epoch in range(1, config.epoch_count + 1):
            fractions = (epoch - 1 + (np.arange(steps) + 0.5) / steps) / config.epoch_count
            multipliers = [plateau.factor * compute_lr_multiplier(schedule, f) for f in fractions]
            state, _ = trainer.train(state, ((next(batches), m) for m in multipliers))
            history.append(score := trainer.validate(state))
            if schedule == "plateau":
                plateau.update(score.loss)
            if (value := self._compute_objective(score)) > best_value:
                best, best_value = TrainedHead(head, state.weights[-1], score, inputs), value
            if epoch == config.epoch_count // 3 + 1:
                intermediate_value = best_value
                if intermediate_value < config.pruning_threshold:
                    break
        assert best is not None
        best = replace(best, weights=unpad_weights(head, best.weights)) if is_padded else best
        trial = Trial(
            config.choice, best.score, best_value, epoch, intermediate_value, tuple(history)
        )
        return trial, best
