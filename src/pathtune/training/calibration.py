"""Turns the output of a class-balanced model into the chance that each class is the true one."""

import numpy as np

from pathtune.core.model_card import Calibration

MIN_PROBABILITY = 1e-30
# Standard deviation of the Gaussian priors that keep a small validation split from overfitting.
PRIOR_DEVIATION = 0.5


def calibrate(outputs: np.ndarray, calibration: Calibration | None) -> np.ndarray:
    if calibration is None:
        return outputs
    logits = calibration.exponent * _compute_logarithm(outputs) + np.log(calibration.weights)
    scores = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(scores / scores.sum(axis=-1, keepdims=True))


def fit_calibration(
    outputs: np.ndarray, labels: np.ndarray, training_counts: np.ndarray
) -> Calibration:
    """Fit to a model's `outputs` on validation images.

    It starts from Bayes' rule, with weights proportional to `training_counts`. That alone
    overcorrects a model that has memorized its rare classes.
    """
    # SciPy is slow to import, and prediction does not need it.
    from scipy.optimize import minimize
    from scipy.special import log_softmax, softmax

    log_outputs, log_counts = _compute_logarithm(outputs), np.log(training_counts.clip(min=1))
    log_counts -= log_counts.mean()
    # As if one more image had a random label, so that no confidence is 100 %.
    smoothing = 1 / (len(labels) + 1)
    targets = np.full(outputs.shape, smoothing / outputs.shape[1])
    targets[np.arange(len(labels)), labels] += 1 - smoothing

    def unpack(values: np.ndarray) -> tuple[float, np.ndarray]:
        return float(np.exp(values[0])), (1 + values[1]) * log_counts + values[2:]

    def compute_loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        exponent, offsets = unpack(values)
        log_probabilities = log_softmax(exponent * log_outputs + offsets, axis=1)
        residuals = np.exp(log_probabilities) - targets
        by_class = residuals.sum(axis=0)
        gradient = [exponent * np.sum(residuals * log_outputs), by_class @ log_counts, *by_class]
        loss = -np.sum(targets * log_probabilities) + values @ values / (2 * PRIOR_DEVIATION**2)
        return float(loss), gradient + values / PRIOR_DEVIATION**2

    start = np.zeros(2 + outputs.shape[1])
    exponent, offsets = unpack(
        minimize(compute_loss_and_gradient, start, jac=True, method="L-BFGS-B").x
    )
    return Calibration(exponent=exponent, weights=softmax(offsets).tolist())


def _compute_logarithm(outputs: np.ndarray) -> np.ndarray:
    return np.asarray(np.log(outputs.astype(np.float64).clip(min=MIN_PROBABILITY)))
