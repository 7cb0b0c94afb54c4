"""Scores how unlike the training images an input is, by its nearest neighbour in feature space."""

import io
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from threadpoolctl import ThreadpoolController

from pathtune.core.similarity import find_nearest, normalize_rows

OOD_REFERENCE_FILE_NAME = "ood_reference.npz"
MAX_REFERENCE_COUNT = 1000
# The fraction of validation images at or below the threshold.
PASS_FRACTION = 0.95


@dataclass(frozen=True)
class OodReference:
    # int8. Each row has its own scale, which the cosine distance ignores.
    features: np.ndarray
    threshold: float

    @classmethod
    def fit(cls, train_features: np.ndarray, validation_features: np.ndarray) -> OodReference:
        scale = np.abs(train_features).max(axis=1, keepdims=True).clip(min=1e-12)
        features = np.round(127 * train_features / scale).astype(np.int8)
        scores = cls(features, 0.0).compute_scores(validation_features)
        return cls(features, float(np.quantile(scores, PASS_FRACTION, method="higher")))

    def compute_scores(self, features: np.ndarray) -> np.ndarray:
        """The cosine distance of each row to the nearest reference row."""
        # Idle BLAS threads spin, and would slow the network's next batch by half.
        with self._thread_pools.limit(limits=1, user_api="blas"):
            return find_nearest(normalize_rows(features), self._unit_features)[1]

    def shift_threshold(self, features: np.ndarray, changed_features: np.ndarray) -> OodReference:
        """Move the threshold so that it passes as many `changed_features` as `features`."""
        before, after = map(self.compute_scores, (features, changed_features))
        fraction = np.mean(before <= self.threshold)
        shift = np.quantile(after, fraction) - np.quantile(before, fraction)
        return OodReference(self.features, self.threshold + float(shift))

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        np.savez(file, features=self.features, threshold=self.threshold)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> OodReference:
        with np.load(io.BytesIO(content)) as arrays:
            return cls(arrays["features"], float(arrays["threshold"]))

    @cached_property
    def _thread_pools(self) -> ThreadpoolController:
        return ThreadpoolController()

    @cached_property
    def _unit_features(self) -> np.ndarray:
        return normalize_rows(self.features)
