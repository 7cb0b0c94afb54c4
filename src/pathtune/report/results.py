"""A finished pipeline, read back from its output files."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pathtune.core.model_card import ModelCard
from pathtune.core.paths import STAGES, ProjectPaths
from pathtune.core.serialization import read_csv, read_json
from pathtune.datasets.manifest import read_manifest
from pathtune.report.predictions import Predictions

Rows = list[dict[str, str]]


def get_reported_split(metrics: dict[str, Any]) -> str:
    return "test" if "test" in metrics else "validation"


@dataclass(frozen=True)
class Results:
    manifest: Rows
    backbone: dict[str, Any]
    genes: Rows
    generations: Rows
    geopath: dict[str, Any]
    trials: Rows
    head: dict[str, Any]
    epochs: Rows
    comparison: dict[str, Any]
    mistakes: dict[str, np.ndarray]
    card: ModelCard
    metrics: dict[str, Any]
    predictions: Predictions
    # Of fine-tuning, with `auto` resolved.
    settings: dict[str, Any]
    label_issues: dict[str, Any]
    label_issue_images: np.ndarray
    checks: dict[str, Any]
    cost: dict[str, float]
    # The checkpoint key of each stage that trained, which its MLflow run has as a tag.
    stage_keys: dict[str, str]
    seconds: dict[str, float]
    # From the start of `dvc repro` to the end of `finetune`.
    pipeline_seconds: float

    @classmethod
    def load(cls, paths: ProjectPaths) -> Results:
        card = ModelCard.load(paths.model)
        timings = {name: read_json(paths.get_timing_file(name)) for name in STAGES[:-1]}
        return cls(
            manifest=read_manifest(paths.prepared),
            backbone=read_json(paths.backbone / "backbone.json"),
            genes=read_csv(paths.backbone / "genes.csv"),
            generations=read_csv(paths.pathnet / "generations.csv"),
            geopath=read_json(paths.pathnet / "geopath.json"),
            trials=read_csv(paths.autofcl / "trials.csv"),
            head=read_json(paths.autofcl / "head.json"),
            epochs=read_csv(paths.finetune / "epochs.csv"),
            comparison=read_json(paths.finetune / "comparison.json"),
            mistakes=dict(np.load(paths.finetune / "mistakes.npz")),
            card=card,
            metrics=read_json(paths.reports / "metrics.json"),
            predictions=Predictions(card.classes, read_csv(paths.reports / "predictions.csv")),
            settings=read_json(paths.finetune / "settings.json"),
            label_issues=read_json(paths.finetune / "label_issues.json"),
            label_issue_images=np.load(paths.finetune / "label_issues.npy"),
            checks=read_json(paths.finetune / "checks.json"),
            cost=read_json(paths.finetune / "cost.json"),
            stage_keys={name: one["key"] for name, one in timings.items() if one["key"]},
            pipeline_seconds=timings["finetune"]["pipeline_seconds"],
            seconds={name: one["seconds"] for name, one in timings.items()},
        )

    @property
    def split(self) -> str:
        """The split that the predictions are of."""
        return get_reported_split(self.metrics)
