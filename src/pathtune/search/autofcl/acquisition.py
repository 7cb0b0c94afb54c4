"""Proposes the next head, by a Gaussian process with Expected Improvement."""

import warnings
from collections.abc import Mapping

import numpy as np
from scipy.special import ndtr
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from pathtune.search.autofcl.space import encode_heads


def compute_expected_improvement(
    mean: np.ndarray, deviation: np.ndarray, best: float
) -> np.ndarray:
    """E[max(value - best, 0)] for normally distributed values."""
    deviation = np.maximum(deviation, 1e-12)
    z = (mean - best) / deviation
    return np.asarray(
        (mean - best) * ndtr(z) + deviation * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    )


def propose_head(
    values: Mapping[int, float], random_trial_count: int, seed: int, clip_outliers: bool = False
) -> int:
    """The index of an untried head, given the value of each tried one (higher is better)."""
    space = encode_heads()
    order = np.random.default_rng(seed).permutation(len(space))
    untried = order[~np.isin(order, list(values))]
    if len(values) < random_trial_count:
        return int(untried[0])
    observed = np.array(list(values.values()))
    # One diverged trial's loss would otherwise flatten the differences between all the others.
    low, high = np.percentile(observed, [25, 75], method="nearest")
    observed = (
        np.maximum(observed, low - 3 * (high - low)) if clip_outliers and high > low else observed
    )
    kernel = ConstantKernel(1.0, (0.01, 100)) * Matern(2.0, (0.3, 30), nu=2.5)
    process = GaussianProcessRegressor(kernel + WhiteKernel(0.1, (1e-4, 1)), normalize_y=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        process.fit(space[list(values)], observed)
    # In chunks, so that memory does not grow with the trials.
    parts = (
        process.predict(part, return_std=True)
        for part in np.array_split(space[untried], 16)
        if len(part)
    )
    mean, deviation = np.concatenate(list(parts), axis=1)
    return int(untried[np.argmax(compute_expected_improvement(mean, deviation, observed.max()))])
