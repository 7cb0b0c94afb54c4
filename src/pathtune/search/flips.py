"""Selects the flips that preserve the class, by the linear probe's confidence on flipped images."""

import numpy as np
from scipy.special import softmax

from pathtune.core.arrays import ArrayDataset, sample_stratified_rows
from pathtune.networks.features import extract_features
from pathtune.networks.network import Network
from pathtune.training.probe import Probe

# Images are flipped in rounds of `ROUND_SIZE`, until the result is significant.
ROUND_SIZE, MAX_IMAGE_COUNT = 128, 512
# A flip is accepted if the probe keeps this fraction of its confidence in the true class.
MIN_CONFIDENCE_RATIO = 0.95


def select_flips(
    network: Network, probe: Probe, images: ArrayDataset, features: ArrayDataset, seed: int
) -> str:
    def compute_confidence(vectors: np.ndarray, rows: np.ndarray) -> np.ndarray:
        probabilities = softmax(probe.compute_logits(vectors) / probe.score.temperature, axis=1)
        return np.asarray(probabilities[np.arange(len(rows)), images.labels[rows]])

    def measure_margin(rotate: bool) -> tuple[float, float]:
        """The mean confidence above the threshold, and its standard error."""
        margins, used_rows = np.empty(0), np.empty(0, int)
        for count in range(ROUND_SIZE, min(MAX_IMAGE_COUNT, len(images)) + ROUND_SIZE, ROUND_SIZE):
            rows = np.setdiff1d(sample_stratified_rows(images.labels, count, seed), used_rows)
            flipped = [
                np.rot90(image, 1 + index % 3) if rotate else image[:, ::-1]
                for index, image in enumerate(images.inputs[rows])
            ]
            vectors = extract_features(network, network.pretrained, np.stack(flipped))
            threshold = MIN_CONFIDENCE_RATIO * compute_confidence(features.inputs[rows], rows)
            margins = np.append(margins, compute_confidence(vectors, rows) - threshold)
            used_rows = np.append(used_rows, rows)
            mean, standard_error = float(margins.mean()), float(margins.std() / len(margins) ** 0.5)
            if abs(mean) > 2 * standard_error:
                break
        return mean, standard_error

    # Most subjects can be mirrored and few rotated, so mirroring may fall short within noise.
    mean, standard_error = measure_margin(rotate=False)
    if mean < -standard_error:
        return "none"
    return "all" if measure_margin(rotate=True)[0] >= 0 else "horizontal"
