"""Metrics of predictions, and the temperature that calibrates them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

# From this ratio of largest to smallest class on, classes count equally in training and selection.
MIN_IMBALANCE_RATIO = 3.0


@dataclass(frozen=True)
class Score:
    """A model's metrics on labelled images. `loss` is computed after temperature scaling."""

    accuracy: float
    balanced_accuracy: float
    weighted_accuracy: float
    loss: float
    temperature: float

    @property
    def rank(self) -> tuple[float, float]:
        """Sorts better models last: by accuracy under the class weights, then by loss."""
        return round(self.weighted_accuracy, 9), -self.loss


DIVERGED = Score(0.0, 0.0, 0.0, loss=1e6, temperature=1.0)


def compute_class_weights(labels: np.ndarray, class_count: int) -> np.ndarray:
    """Inverse class frequencies from `MIN_IMBALANCE_RATIO` on, and otherwise ones."""
    counts = np.bincount(labels, minlength=class_count).clip(min=1)
    if counts.max() < MIN_IMBALANCE_RATIO * counts.min():
        return np.ones(class_count)
    return np.asarray(len(labels) / (class_count * counts))


def compute_balanced_accuracy(labels: np.ndarray, predicted: np.ndarray) -> float:
    """The mean recall of the classes that occur in `labels`."""
    counts = np.bincount(labels)
    correct_counts = np.bincount(labels, weights=labels == predicted)
    return float(np.mean(correct_counts[counts > 0] / counts[counts > 0]))


def compute_metrics(logits: np.ndarray, labels: np.ndarray, class_weights: np.ndarray) -> Score:
    """Non-finite `logits` give `DIVERGED`."""
    # SciPy is slow to import, and some stages only load scores.
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    if not np.isfinite(logits).all():
        return DIVERGED
    logits = logits.astype(np.float64)
    count = len(labels)
    weights = np.ones(count) if np.all(class_weights == 1) else 1 / np.bincount(labels)[labels]
    # As if one more image had a random label. Without any error, the optimal temperature would
    # otherwise be zero.
    smoothing = 1 / (count + 1)

    def compute_loss(log_temperature: float) -> float:
        logs = log_softmax(logits / np.exp(log_temperature), axis=1)
        losses = (1 - smoothing) * logs[np.arange(count), labels] + smoothing * logs.mean(axis=1)
        return float(-np.average(losses, weights=weights))

    best = minimize_scalar(compute_loss, bounds=(-5, 5), method="bounded", options={"xatol": 0.01})
    predicted = logits.argmax(axis=1)
    return Score(
        accuracy=float(np.mean(predicted == labels)),
        balanced_accuracy=compute_balanced_accuracy(labels, predicted),
        weighted_accuracy=float(np.average(predicted == labels, weights=weights)),
        loss=float(best.fun),
        temperature=float(np.exp(best.x)),
    )


def compute_accuracy_interval(correct_count: int, count: int) -> tuple[float, float]:
    """Wilson's 95 % interval for a proportion."""
    z = 1.959963984540054
    center = (correct_count + z**2 / 2) / (count + z**2)
    radius = (
        z * np.sqrt(correct_count * (count - correct_count) / count + z**2 / 4) / (count + z**2)
    )
    accuracy = correct_count / count
    return float(np.clip(center - radius, 0, accuracy)), float(
        np.clip(center + radius, accuracy, 1)
    )


def summarize_accuracy(labels: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
    """The keys of metrics.json for one set of images."""
    correct_count = int(np.sum(labels == predicted))
    return {
        "accuracy": correct_count / len(labels),
        "balanced_accuracy": compute_balanced_accuracy(labels, predicted),
        "accuracy_ci95": list(compute_accuracy_interval(correct_count, len(labels))),
        "n": len(labels),
    }


def compute_paired_p_value(win_count: int, loss_count: int) -> float:
    """McNemar's exact test, from the counts of images that only one of two models gets right."""
    from scipy.special import bdtr

    return float(min(1.0, 2 * bdtr(min(win_count, loss_count), win_count + loss_count, 0.5)))
