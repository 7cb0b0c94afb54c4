"""Finds wrong labels and leaked test images, from the pretrained network's features. No Keras."""

from dataclasses import dataclass

import numpy as np

from pathtune.core.arrays import ArrayDataset, compute_feature_scale
from pathtune.core.metrics import compute_metrics
from pathtune.core.similarity import find_nearest, normalize_rows

# Wider features are projected at random, which bounds the time of the regression.
MAX_FEATURE_COUNT = 2048
# L2 penalties, relative to the mean eigenvalue of the standardized features' scatter matrix.
RIDGE_PENALTIES = (0.03, 0.1, 0.3, 1.0, 3.0)
# The penalty and the temperature are chosen on at most this many images.
MAX_TUNING_COUNT = 2000
# Two images nearly equal each other below this fraction of the usual distance within a class, and
# below the next fraction of the distance to a later neighbour: plain images have many close ones.
NEAR_DUPLICATE_FRACTION, NEIGHBOUR_FRACTION, NEIGHBOUR_RANK = 0.15, 0.25, 5


@dataclass(frozen=True)
class LabelRanking:
    """One value for each image."""

    # The most probable class, other than the label.
    suggested: np.ndarray
    # From 0 to 1. Above 0.5, the suggested class is more probable than the label.
    scores: np.ndarray


def rank_labels(data: ArrayDataset, class_count: int) -> LabelRanking:
    """Predict each image from all others, by ridge regression's closed form for leave-one-out."""
    from scipy.special import softmax  # slow to import

    x, labels = _standardize(data.inputs), data.labels
    eigenvalues, eigenvectors = np.linalg.eigh((x.T @ x).astype(np.float64))
    x = x @ eigenvectors.astype(np.float32)
    priors = (np.bincount(labels, minlength=class_count) / len(labels)).astype(np.float32)
    class_sums = np.zeros((class_count, x.shape[1]), np.float32)
    np.add.at(class_sums, labels, x)

    def predict(rows: np.ndarray, penalty: float) -> np.ndarray:
        shrunk = x[rows] / (eigenvalues + penalty * eigenvalues.mean() + 1e-9).astype(np.float32)
        leverages = np.einsum("nd,nd->n", shrunk, x[rows]) + 1 / len(labels)
        fitted = shrunk @ class_sums.T + priors
        fitted[np.arange(len(rows)), labels[rows]] -= leverages
        return np.asarray(fitted / (1 - leverages[:, None]).clip(min=1e-6))

    sample = np.random.default_rng(0).permutation(len(labels))[:MAX_TUNING_COUNT]
    scores = {
        penalty: compute_metrics(predict(sample, penalty), labels[sample], np.ones(class_count))
        for penalty in RIDGE_PENALTIES
    }
    penalty = min(scores, key=lambda penalty: scores[penalty].loss)
    suggested, margins = [], []
    for rows in np.array_split(np.arange(len(labels)), -(-len(labels) // MAX_TUNING_COUNT)):
        probabilities = softmax(predict(rows, penalty) / scores[penalty].temperature, axis=1)
        own = np.arange(len(rows)), labels[rows]
        own_probabilities, probabilities[own] = probabilities[own], -1
        suggested.append(probabilities.argmax(axis=1))
        margins.append(probabilities.max(axis=1) - own_probabilities)
    return LabelRanking(np.concatenate(suggested), (1 + np.concatenate(margins)) / 2)


def find_near_duplicates(train: ArrayDataset, test_features: np.ndarray) -> dict[int, int]:
    """The test rows whose features nearly equal a training row's, each with that row."""
    mean = train.inputs.mean(axis=0)
    references = normalize_rows(train.inputs - mean)
    # After a shuffle and a stable sort, neighbours of one class are random pairs.
    order = np.random.default_rng(0).permutation(len(train))[:MAX_TUNING_COUNT]
    order = order[np.argsort(train.labels[order], kind="stable")]
    distances = 1 - np.einsum("nd,nd->n", references[order[1:]], references[order[:-1]])
    distances = distances[train.labels[order[1:]] == train.labels[order[:-1]]]
    limit = NEAR_DUPLICATE_FRACTION * np.median(distances) if len(distances) else 0
    queries, rank = normalize_rows(test_features - mean), min(NEIGHBOUR_RANK, len(train) - 1)
    nearest, distances = find_nearest(queries, references)
    return {
        row: int(nearest[row])
        for row in np.flatnonzero(distances < limit).tolist()
        if distances[row] < NEIGHBOUR_FRACTION * np.sort(1 - references @ queries[row])[rank]
    }


def _standardize(features: np.ndarray) -> np.ndarray:
    x = (features - features.mean(axis=0)) / compute_feature_scale(features)
    if x.shape[1] > MAX_FEATURE_COUNT:
        shape = x.shape[1], MAX_FEATURE_COUNT
        x = x @ np.random.default_rng(0).standard_normal(shape, np.float32)
    return np.asarray(x, np.float32)
