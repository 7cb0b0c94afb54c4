"""Feature vectors of many images."""

import numpy as np

from pathtune.core.arrays import ArrayDataset, Splits
from pathtune.core.callbacks import NO_PROGRESS, ProgressCallback
from pathtune.networks.network import Network
from pathtune.networks.weights import Weights


def extract_features(
    network: Network,
    weights: Weights,
    images: np.ndarray,
    progress: ProgressCallback = NO_PROGRESS,
    task: str = "",
    rows: np.ndarray | None = None,
) -> np.ndarray:
    """The features of `images`, or of those in `rows`, read one batch at a time."""
    rows = np.arange(len(images)) if rows is None else rows
    features = np.empty((len(rows), *network.graph.nodes[-1].shape), np.float32)
    size = network.batch_size
    for start in range(0, len(rows), size):
        batch = np.asarray(images[rows[start : start + size]])
        features[start : start + len(batch)] = network.infer(weights, batch, 0, network.end)
        progress.update_progress(task, start + len(batch), len(rows))
    return features


def extract_split_features(
    network: Network, weights: Weights, data: Splits, progress: ProgressCallback = NO_PROGRESS
) -> Splits:
    def extract(dataset: ArrayDataset, name: str) -> ArrayDataset:
        task = f"Features of {name} images"
        features = extract_features(network, weights, dataset.inputs, progress, task)
        return ArrayDataset(features, dataset.labels)

    return Splits(extract(data.train, "training"), extract(data.validation, "validation"))
