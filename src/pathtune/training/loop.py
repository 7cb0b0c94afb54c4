"""The one training loop. Bouts, head trials and fine-tuning differ only in what they pass in."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from keras import ops

from pathtune.core.geopath import Geopath, list_adjustable_genes
from pathtune.core.metrics import DIVERGED, Score
from pathtune.networks import backend
from pathtune.networks.backend import Function, compile_function, compute_value_and_grad
from pathtune.networks.heads import HeadConfig, create_dropout_masks, get_activations, run_head
from pathtune.networks.weights import GeneWeights, Tensor, Weights, has_gradient
from pathtune.training import optimizers
from pathtune.training.data_loader import Batch, DataLoader

# The size of a backbone's least-recently-used cache of compiled training steps.
MAX_COMPILED_STEPS = 4
CURVE_NAMES = ("training_loss", "training_accuracy", "validation_loss", "validation_accuracy")

_is_finite = compile_function(
    lambda *genes: ops.all(
        ops.stack([ops.all(ops.isfinite(x)) for gene in genes for x in gene.values()])
    ),
    dynamic_axes="all",
)


@dataclass(frozen=True)
class TrainConfig:
    """`rates` has the peak learning rate of each gene, with the head's last."""

    rates: Sequence[float]
    optimizer: str = "adam"
    label_smoothing: float = 0.0
    train_batch_norm: bool = False


@dataclass(frozen=True)
class TrainState:
    geopath: Geopath
    head: HeadConfig
    weights: Weights
    optimizer_state: dict[int, optimizers.Slots] = field(default_factory=dict)
    step_count: int = 0

    def is_finite(self) -> bool:
        if backend.uses_xla():
            return bool(_is_finite(*self.weights))
        return all(map(_is_finite, itertools.compress(self.weights, self.geopath)))


@dataclass(frozen=True)
class TrainMetrics:
    """Means over the batches of one call of `Trainer.train`."""

    loss: float
    accuracy: float
    batch_losses: list[float]


class Trainer:
    """Trains any `TrainState` on one data loader, and caches the compiled steps.

    With `share_compiled_steps`, a step also computes gradients of fixed genes, which costs a bout
    less than compiling. Under XLA, one step serves all geopaths. Otherwise one serves those with
    the same first adjustable gene, unless BatchNorm trains.
    """

    def __init__(
        self, loader: DataLoader, config: TrainConfig, share_compiled_steps: bool = False
    ) -> None:
        self.loader, self.network, self.config = loader, loader.network, config
        self._share_compiled_steps = share_compiled_steps
        self._compiled_steps: dict[tuple[Geopath, tuple[str, ...]], Function] = {}
        self._compiled_heads: dict[tuple[str, ...], Function] = {}

    def find_cut_index(self, geopath: Geopath) -> int:
        """The node index at which the step for `geopath` reads its batches."""
        return self.network.find_cut_index(self._get_compiled_geopath(geopath))

    def train(
        self, state: TrainState, batches: Iterable[tuple[Batch, float]]
    ) -> tuple[TrainState, TrainMetrics]:
        """One update for each pair of a batch and a multiplier of the peak learning rates."""
        network, geopath, head = self.network, state.geopath, state.head
        step_function, optimizer = self._get_step_function(geopath, head), self.config.optimizer
        used_genes = network.list_genes_between(self.find_cut_index(geopath), network.end)
        weights, step, results = list(state.weights), state.step_count, []
        adjustable, peak_rates = list_adjustable_genes(geopath), np.array(self.config.rates)
        # A step that includes the optimizer updates every gene that it was compiled for.
        updated_geopath = self._get_compiled_geopath(geopath) if backend.uses_xla() else geopath
        slots = {
            gene: state.optimizer_state.get(gene)
            or optimizers.create_slots(optimizer, weights[gene])
            for gene in list_adjustable_genes(updated_geopath)
        }
        geopath_tensor = backend.put_on_device(np.array(geopath)) if self._has_single_step else None
        for batch, multiplier in batches:
            step += 1
            rates = multiplier * optimizers.compute_bias_correction(optimizer, step) * peak_rates
            result, updated, slots = step_function(
                {gene: weights[gene] for gene in (*used_genes, len(geopath) - 1)},
                slots,
                rates.astype(np.float32),
                batch.inputs,
                self._create_targets(batch.labels),
                create_dropout_masks(head, len(batch.labels), np.random.default_rng(batch.seed)),
                geopath_tensor,
            )
            results.append(result)
            for gene in adjustable:
                weights[gene] = weights[gene] | updated[gene]
        slots = {gene: slots[gene] for gene in adjustable}
        values = np.array([np.asarray(result) for result in results])
        loss, accuracy = values.mean(axis=0).tolist()
        metrics = TrainMetrics(loss, accuracy, values[:, 0].tolist())
        return TrainState(geopath, head, tuple(weights), slots, step), metrics

    def validate(self, state: TrainState, features: np.ndarray | None = None) -> Score:
        """`features` are those of `compute_validation_features`, if the caller has them."""
        # TensorFlow's ReLU turns NaN into 0, so diverged weights can give finite logits.
        if not state.is_finite():
            return DIVERGED
        return self.loader.data.score_logits(self.compute_validation_logits(state, features))

    def compute_validation_features(self, state: TrainState) -> np.ndarray:
        network, cut_index = self.network, self.find_cut_index(state.geopath)
        if not network.genes:
            return self.loader.data.validation.inputs
        batches = self.loader.iter_validation_batches(cut_index)
        return np.concatenate(
            [network.infer(state.weights, x, cut_index, network.end)[:n] for x, n in batches]
        )

    def compute_validation_logits(
        self, state: TrainState, features: np.ndarray | None = None
    ) -> np.ndarray:
        features = self.compute_validation_features(state) if features is None else features
        head, key = state.head, get_activations(state.head)
        if key not in self._compiled_heads:
            self._compiled_heads[key] = compile_function(
                lambda weights, x: run_head(head, weights, x)[0], dynamic_axes="all"
            )
        return np.asarray(self._compiled_heads[key](state.weights[-1], np.asarray(features)))

    def _create_targets(self, labels: np.ndarray) -> np.ndarray:
        """Smoothed one-hot rows, each scaled by the weight of its class."""
        data, smoothing = self.loader.data, self.config.label_smoothing
        targets = np.full((len(labels), data.class_count), smoothing / data.class_count, np.float32)
        targets[np.arange(len(labels)), labels] += 1 - smoothing
        return np.asarray(targets * data.class_weights[labels, None], np.float32)

    @property
    def _has_single_step(self) -> bool:
        return self._share_compiled_steps and backend.uses_xla()

    def _get_compiled_geopath(self, geopath: Geopath) -> Geopath:
        if self._has_single_step:
            return (True,) * len(geopath)
        if not self._share_compiled_steps or self.config.train_batch_norm:
            return geopath
        return tuple(gene >= geopath.index(True) for gene in range(len(geopath)))

    def _get_step_function(self, geopath: Geopath, head: HeadConfig) -> Function:
        geopath = self._get_compiled_geopath(geopath)
        steps, key = self._compiled_steps, (geopath, get_activations(head))
        steps[key] = steps.pop(key) if key in steps else self._create_step_function(geopath, head)
        if self.network.genes and len(steps) > MAX_COMPILED_STEPS:
            del steps[next(iter(steps))]
        return steps[key]

    def _create_step_function(self, geopath: Geopath, head: HeadConfig) -> Function:
        """One call under XLA. TensorFlow on a CPU traces less if the optimizer stays outside."""
        dynamic_axes: Literal["", "all"] = "" if self.network.genes else "all"
        compute_gradients = self._create_gradient_function(geopath, head)
        if not backend.uses_xla():
            compute_gradients = compile_function(compute_gradients, dynamic_axes=dynamic_axes)

        def run_step(weights: Any, slots: Any, rates: Tensor, *batch: Any) -> Any:
            result, gradients, statistics = compute_gradients(weights, *batch)
            updated = {}
            for gene in slots:
                updated[gene], slots[gene] = optimizers.update_weights(
                    self.config.optimizer, weights[gene], gradients[gene], slots[gene], rates[gene]
                )
                updated[gene] |= statistics.get(gene, {})
            return result, updated, slots

        return compile_function(run_step) if backend.uses_xla() else run_step

    def _create_gradient_function(self, geopath: Geopath, head: HeadConfig) -> Function:
        network, head_gene = self.network, len(geopath) - 1
        adjustable, cut_index = list_adjustable_genes(geopath), network.find_cut_index(geopath)
        batch_norm_genes = adjustable[:-1] if self.config.train_batch_norm else []

        def compute_gradients(
            weights: dict[int, GeneWeights],
            inputs: Any,
            targets: Tensor,
            masks: Any,
            geopath_tensor: Tensor | None,
        ) -> Any:
            x = self.loader.source.resolve_inputs(cut_index, inputs)

            def compute_loss(tuned: dict[int, GeneWeights]) -> tuple[Tensor, Any]:
                merged = {gene: values | tuned.get(gene, {}) for gene, values in weights.items()}
                head_weights = merged.pop(head_gene)
                features, statistics = network.run(
                    merged, x, cut_index, network.end, True, batch_norm_genes, geopath_tensor
                )
                logits, statistics[head_gene] = run_head(head, head_weights, features, masks)
                loss = -ops.mean(ops.sum(targets * ops.log_softmax(logits), axis=1))
                is_correct = ops.equal(ops.argmax(logits, axis=1), ops.argmax(targets, axis=1))
                return loss, (ops.mean(ops.cast(is_correct, "float32")), statistics)

            tuned = {
                gene: {key: value for key, value in weights[gene].items() if has_gradient(key)}
                for gene in adjustable
            }
            (loss, (accuracy, statistics)), gradients = compute_value_and_grad(compute_loss, tuned)
            return ops.stack([loss, accuracy]), gradients, statistics

        return compute_gradients
