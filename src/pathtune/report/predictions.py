"""Predictions with their true labels, and the tables that derive from them."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

MAX_CONFUSED_PAIRS = 10
CONFIDENCE_THRESHOLDS = (0.0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)


@dataclass(frozen=True)
class ClassRow:
    name: str
    images: int
    precision: float | None
    recall: float | None


@dataclass(frozen=True)
class CoverageRow:
    threshold: float
    # The fraction of images with at least this confidence, and the accuracy on those.
    coverage: float
    accuracy: float


@dataclass(frozen=True)
class Predictions:
    classes: list[str]
    # Those of predictions.csv.
    rows: list[dict[str, str]]

    @cached_property
    def confidences(self) -> np.ndarray:
        return np.array([float(row["confidence"]) for row in self.rows])

    @cached_property
    def is_correct(self) -> np.ndarray:
        return np.array([row["label"] == row["predicted"] for row in self.rows])

    @cached_property
    def confusion(self) -> np.ndarray:
        """Images by true class (rows) and predicted class (columns)."""
        index = {name: number for number, name in enumerate(self.classes)}
        counts = np.zeros((len(index), len(index)), int)
        for row in self.rows:
            counts[index[row["label"]], index[row["predicted"]]] += 1
        return counts

    def list_class_rows(self) -> list[ClassRow]:
        """Each class's precision and recall, the worst recall first."""
        counts = self.confusion
        columns = (x.tolist() for x in (counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)))
        rows = [
            ClassRow(
                name,
                true,
                correct / predicted if predicted else None,
                correct / true if true else None,
            )
            for name, correct, true, predicted in zip(self.classes, *columns, strict=True)
        ]
        return sorted(rows, key=lambda row: (row.recall is None, row.recall, row.precision or 0))

    def list_confused_pairs(self) -> list[tuple[tuple[str, str], int]]:
        pairs = ((row["label"], row["predicted"]) for row in self.rows)
        return Counter(pair for pair in pairs if pair[0] != pair[1]).most_common(MAX_CONFUSED_PAIRS)

    def list_coverage_rows(self) -> list[CoverageRow]:
        masks = {threshold: self.confidences >= threshold for threshold in CONFIDENCE_THRESHOLDS}
        return [
            CoverageRow(threshold, float(mask.mean()), float(self.is_correct[mask].mean()))
            for threshold, mask in masks.items()
            if mask.any()
        ]
