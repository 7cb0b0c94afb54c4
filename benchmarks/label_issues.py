"""Plants 5 % wrong labels in finished projects' cached features, and ranks all labels.

python -m benchmarks.label_issues PROJECT...
"""

import json
import sys
import time
from pathlib import Path

import numpy as np

from pathtune.core.arrays import ArrayDataset
from pathtune.core.paths import ProjectPaths
from pathtune.core.serialization import read_json
from pathtune.networks.head_inputs import BlockFeatures
from pathtune.training.data_quality import rank_labels

WRONG_FRACTION, LISTED_FRACTION, SEEDS = 0.05, 0.1, range(3)


def measure_project(paths: ProjectPaths) -> dict:
    features, head = BlockFeatures.load(paths.backbone), read_json(paths.autofcl / "head.json")
    data, _ = features.select_blocks(tuple(head["blocks"] or features.last_block))
    inputs = np.concatenate([data.train.inputs, data.validation.inputs])
    recalls, started_at = [], time.monotonic()
    for rng in map(np.random.default_rng, SEEDS):
        labels = np.concatenate([data.train.labels, data.validation.labels])
        rows = rng.choice(len(labels), round(WRONG_FRACTION * len(labels)), replace=False)
        labels[rows] = (
            labels[rows] + rng.integers(1, data.class_count, len(rows))
        ) % data.class_count
        scores = rank_labels(ArrayDataset(inputs, labels), data.class_count).scores
        listed = np.argsort(-scores)[: round(LISTED_FRACTION * len(labels))]
        recalls.append(np.isin(rows, listed).mean())
    seconds = (time.monotonic() - started_at) / len(SEEDS)
    run_seconds = read_json(paths.get_timing_file("finetune"))["pipeline_seconds"]
    return {
        "project": paths.root.name,
        "probe_accuracy": round(head["score"]["accuracy"], 3),
        "recall": round(np.mean(recalls), 3),
        "deviation": round(np.std(recalls, ddof=1), 3),
        "time_fraction": round(seconds / run_seconds, 4),
    }


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(json.dumps(measure_project(ProjectPaths.from_root(Path(name)))), flush=True)
