"""Labelled arrays, as the steps receive them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from pathtune.core.metrics import Score, compute_class_weights, compute_metrics


@dataclass(frozen=True)
class ArrayDataset:
    """Images or feature vectors, with the class index of each."""

    inputs: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def select_rows(self, rows: np.ndarray) -> ArrayDataset:
        return ArrayDataset(self.inputs[rows], self.labels[rows])

    def save(self, directory: Path, name: str) -> None:
        np.save(directory / f"{name}.npy", self.inputs)
        np.save(directory / f"{name}_labels.npy", self.labels)

    @classmethod
    def load(cls, directory: Path, name: str) -> Self:
        inputs = np.load(directory / f"{name}.npy", mmap_mode="r")
        return cls(inputs, np.load(directory / f"{name}_labels.npy"))


@dataclass(frozen=True)
class Splits:
    """The data that training and searches may read. It never includes the test split."""

    train: ArrayDataset
    validation: ArrayDataset

    def __len__(self) -> int:
        return len(self.train) + len(self.validation)

    @cached_property
    def class_count(self) -> int:
        return int(self.train.labels.max()) + 1

    @cached_property
    def class_weights(self) -> np.ndarray:
        return compute_class_weights(self.train.labels, self.class_count)

    def score_logits(self, validation_logits: np.ndarray) -> Score:
        return compute_metrics(validation_logits, self.validation.labels, self.class_weights)

    def save(self, directory: Path) -> None:
        self.train.save(directory, "train")
        self.validation.save(directory, "validation")

    @classmethod
    def load(cls, directory: Path) -> Self:
        return cls(
            ArrayDataset.load(directory, "train"), ArrayDataset.load(directory, "validation")
        )


def sample_stratified_rows(labels: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Up to `count` rows, round-robin over the classes. A larger `count` gives a superset."""
    order = np.random.default_rng(seed).permutation(len(labels))
    by_class = order[np.argsort(labels[order], kind="stable")]
    rank = np.arange(len(labels)) - np.searchsorted(labels[by_class], labels[by_class])
    return np.sort(by_class[np.argsort(rank, kind="stable")[:count]])


def compute_feature_scale(features: np.ndarray) -> np.ndarray:
    """Each column's standard deviation. A floor keeps nearly constant ones from being scaled up."""
    variance = features.var(axis=0)
    return np.asarray(np.sqrt(variance + 0.1 * variance.mean() + 1e-12))
