"""Logs parameters, metrics and data sets to an existing run."""

import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param

from pathtune.core.params import flatten

DATASET_DIGEST_LENGTH = 8


def log_batch(client: MlflowClient, run: str, message: Mapping[str, Any]) -> None:
    """Log a message's `params`, its `values`, and its `curves`, whose steps start at 1."""
    now, step = int(time.time() * 1000), message.get("step", 0)
    metrics = [Metric(key, value, now, step) for key, value in message.get("values", {}).items()]
    for key, curve in message.get("curves", {}).items():
        metrics += [Metric(key, value, now, step) for step, value in enumerate(curve, start=1)]
    params = [Param(key, str(value)) for key, value in message.get("params", {}).items()]
    client.log_batch(run, metrics, params)


def log_dataset(client: MlflowClient, run: str, source: str, digest: str, context: str) -> None:
    name = Path(source).name or source
    dataset = Dataset(name, digest[:DATASET_DIGEST_LENGTH], "local", json.dumps({"uri": source}))
    client.log_inputs(run, [DatasetInput(dataset, [InputTag("mlflow.data.context", context)])])


def flatten_metrics(metrics: Mapping[str, Any]) -> dict[str, float]:
    """The numbers of a metrics.json, with each interval as its two bounds."""
    values = {}
    for key, value in flatten(metrics).items():
        if key.endswith("_ci95"):
            values[f"{key}_low"], values[f"{key}_high"] = value
        elif isinstance(value, int | float):
            values[key] = value
    return values
