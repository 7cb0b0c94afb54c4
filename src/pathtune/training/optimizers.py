"""Adam and AdaGrad on one gene's weights, and the schedules of their rates.

Keras's optimizers own variables and are traced into every training step. These compile into a
single pass over each kernel, and serve every geopath and head.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from keras import ops

from pathtune.networks.backend import Function, compile_function, put_on_device
from pathtune.networks.weights import GeneWeights, Tensor, has_gradient

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-7
WARMUP_FRACTION = 0.1

Slots = dict[str, tuple[Tensor, ...]]


def _apply_adam(weight: Tensor, gradient: Tensor, m: Tensor, v: Tensor, rate: Tensor) -> Any:
    m = BETA_1 * m + (1 - BETA_1) * gradient
    v = BETA_2 * v + (1 - BETA_2) * ops.square(gradient)
    return weight - rate * m / (ops.sqrt(v) + EPSILON), m, v


def _apply_adagrad(weight: Tensor, gradient: Tensor, squares: Tensor, rate: Tensor) -> Any:
    # The sums start at 0, as they did in the Keras that the AutoFCL paper used.
    squares = squares + ops.square(gradient)
    return weight - rate * gradient / (ops.sqrt(squares) + EPSILON), squares


def _compile_rule(rule: Function) -> Function:
    """XLA compiles anew for each shape and keeps the code, so it gets only flattened kernels."""
    fused = compile_function(rule, elementwise=True, dynamic_axes="all")

    def apply(weights: GeneWeights, gradients: GeneWeights, slots: Slots, rate: Tensor) -> Any:
        updated, new_slots = {}, {}
        for key, weight in weights.items():
            flat = (ops.reshape(x, (-1,)) for x in (weight, gradients[key]))
            result, *rest = (fused if weight.ndim > 1 else rule)(*flat, *slots[key], rate)
            updated[key], new_slots[key] = ops.reshape(result, ops.shape(weight)), tuple(rest)
        return updated, new_slots

    return compile_function(apply, dynamic_axes="all")


_RULES = {"adam": (_compile_rule(_apply_adam), 2), "adagrad": (_compile_rule(_apply_adagrad), 1)}


def create_slots(name: str, weights: GeneWeights) -> Slots:
    """The optimizer's state before its first update."""
    return {
        key: (put_on_device(np.zeros(math.prod(value.shape), np.float32)),) * _RULES[name][1]
        for key, value in weights.items()
        if has_gradient(key)
    }


def compute_bias_correction(name: str, step: int) -> float:
    """The factor of the rate in update number `step`, counted from 1."""
    return math.sqrt(1 - BETA_2**step) / (1 - BETA_1**step) if name == "adam" else 1.0


def update_weights(
    name: str, weights: GeneWeights, gradients: GeneWeights, slots: Slots, rate: Tensor
) -> tuple[GeneWeights, Slots]:
    """The new values of the weights that have a gradient, and the new slots."""
    updated, slots = _RULES[name][0](
        {key: weights[key] for key in gradients}, gradients, slots, rate
    )
    return updated, slots


def compute_lr_multiplier(schedule: str, fraction: float) -> float:
    """Of the peak rate, after `fraction` of training: warm-up and cosine decay, or constant."""
    if schedule != "cosine":
        return 1.0
    return min(1.0, fraction / WARMUP_FRACTION) * (1 + math.cos(math.pi * min(fraction, 1.0))) / 2


@dataclass
class ReduceLROnPlateau:
    """AutoFCL's schedule: times sqrt(0.1) after 5 epochs without a fall in validation loss."""

    factor: float = 1.0
    _best_loss: float = field(default=math.inf, repr=False)
    _stalled_epochs: int = field(default=0, repr=False)

    def update(self, loss: float) -> None:
        self._stalled_epochs = 0 if loss < self._best_loss else self._stalled_epochs + 1
        self._best_loss = min(self._best_loss, loss)
        if self._stalled_epochs == 5:
            self.factor, self._stalled_epochs = self.factor * math.sqrt(0.1), 0
