"""The linear probe: logistic regression on frozen features. No Keras."""

import warnings
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from pathtune.core.arrays import Splits, compute_feature_scale
from pathtune.core.metrics import DIVERGED, Score
from pathtune.networks.heads import LINEAR_HEAD, OUTPUT_BIAS, OUTPUT_KERNEL
from pathtune.training.trained_head import TrainedHead

# Inverse strengths of the L2 penalty (1 / alpha), for features scaled to a mean variance of one.
C_VALUES = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)


@dataclass(frozen=True)
class Probe:
    """A linear classifier of raw features, and its score on the validation split."""

    kernel: np.ndarray
    bias: np.ndarray
    score: Score

    def compute_logits(self, features: np.ndarray) -> np.ndarray:
        return np.asarray(features @ self.kernel + self.bias)

    def to_head(self) -> TrainedHead:
        weights = {OUTPUT_KERNEL: self.kernel, OUTPUT_BIAS: self.bias}
        return TrainedHead(LINEAR_HEAD, weights, self.score)

    def save(self, directory: Path) -> None:
        np.savez(
            directory / "probe.npz", kernel=self.kernel, bias=self.bias, score=astuple(self.score)
        )

    @classmethod
    def load(cls, directory: Path) -> Probe:
        with np.load(directory / "probe.npz") as arrays:
            return cls(arrays["kernel"], arrays["bias"], Score(*arrays["score"].tolist()))


def fit_probe(features: Splits) -> Probe:
    """Fit on the training split, with the penalty that gives the lowest validation loss."""
    # Slow to import, and stages that only load a probe do not need it.
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    train = features.train
    sample_weights = features.class_weights[train.labels]
    mean = train.inputs.mean(axis=0)
    scale = compute_feature_scale(train.inputs)
    standardized = (train.inputs - mean) / scale
    model = LogisticRegression(warm_start=True, max_iter=200)
    probes: list[Probe] = []
    for c_value in C_VALUES:
        # On small problems, synchronizing BLAS threads costs more than they save.
        with warnings.catch_warnings(), threadpool_limits(1 if standardized.size < 10**7 else None):
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            model.set_params(alpha=1 / c_value).fit(standardized, train.labels, sample_weights)
        kernel, bias = model.coef_.T / scale[:, None], model.intercept_
        if features.class_count == 2:
            kernel, bias = kernel * [-0.5, 0.5], bias * [-0.5, 0.5]
        probe = Probe(
            kernel.astype(np.float32), (bias - mean @ kernel).astype(np.float32), DIVERGED
        )
        score = features.score_logits(probe.compute_logits(features.validation.inputs))
        probes.append(replace(probe, score=score))
        if len(probes) > 1 and score.loss > probes[-2].score.loss:
            break
    return min(probes, key=lambda probe: probe.score.loss)
