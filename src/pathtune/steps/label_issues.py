"""Ranks the training and validation images by how likely their label is wrong."""

import numpy as np

from pathtune.core.arrays import ArrayDataset, Splits
from pathtune.core.paths import ProjectPaths
from pathtune.core.serialization import write_csv, write_json
from pathtune.datasets.entries import TRAIN, VALIDATION
from pathtune.datasets.manifest import read_split_paths
from pathtune.training.data_quality import rank_labels

SHOWN_ISSUE_COUNT = 30
# From this score on, the suggested label's probability exceeds the given one's by 0.5.
SUSPECT_SCORE = 0.75


def write_label_issues(
    paths: ProjectPaths, images: Splits, features: Splits, classes: list[str]
) -> None:
    """`features` are the pretrained network's: a tuned one has memorized the wrong labels."""
    parts = features.train, features.validation
    labels = np.concatenate([part.labels for part in parts])
    inputs = np.concatenate([part.inputs for part in parts])
    ranking = rank_labels(ArrayDataset(inputs, labels), len(classes))
    names = [
        name for split in (TRAIN, VALIDATION) for name in read_split_paths(paths.prepared, split)
    ]
    order = np.argsort(-ranking.scores, kind="stable")
    header = "path", "label", "suggested", "score"
    rows = [
        (
            names[row],
            classes[labels[row]],
            classes[ranking.suggested[row]],
            round(float(ranking.scores[row]), 6),
        )
        for row in order
    ]
    write_csv(paths.reports / "label_issues.csv", header, rows)
    shown_count = min(SHOWN_ISSUE_COUNT, int(np.sum(ranking.scores > 0.5)))
    train_count = len(features.train)
    summary = {
        "suspect_count": int(np.sum(ranking.scores >= SUSPECT_SCORE)),
        "agreement": float(np.mean(ranking.scores < 0.5)),
        "rows": [dict(zip(header, row, strict=True)) for row in rows[:shown_count]],
    }
    write_json(paths.finetune / "label_issues.json", summary)
    pixels = [
        images.train.inputs[row]
        if row < train_count
        else images.validation.inputs[row - train_count]
        for row in order[:shown_count]
    ]
    np.save(paths.finetune / "label_issues.npy", np.array(pixels, np.uint8))
