"""The only reader of the test images. It runs after the model is selected and saved."""

import timeit
from collections.abc import Mapping
from dataclasses import asdict

import numpy as np

from pathtune.core.arrays import ArrayDataset
from pathtune.core.callbacks import ProgressCallback
from pathtune.core.candidates import LINEAR_PROBE
from pathtune.core.metrics import (
    compute_accuracy_interval,
    compute_paired_p_value,
    summarize_accuracy,
)
from pathtune.core.paths import ProjectPaths
from pathtune.core.serialization import write_csv, write_json
from pathtune.datasets.entries import TEST, TRAIN, VALIDATION
from pathtune.datasets.manifest import read_evaluation_split, read_split_paths
from pathtune.networks.features import extract_features
from pathtune.steps.predict import Classifier
from pathtune.steps.prediction_files import MISTAKE_COUNT, Prediction
from pathtune.training.backbone_artifacts import BackboneArtifacts
from pathtune.training.data_quality import find_near_duplicates
from pathtune.training.finetuning import Candidate
from pathtune.training.heat_maps import compute_heat_maps

LATENCY_REPEAT_COUNT = 5


def evaluate_model(
    paths: ProjectPaths,
    backbone: BackboneArtifacts,
    candidates: Mapping[str, Candidate],
    selected: str,
    progress: ProgressCallback,
) -> None:
    """Write the predictions, the metrics and the most confident mistakes."""
    split, image_paths = read_evaluation_split(paths.prepared)
    test, classifier = ArrayDataset.load(paths.prepared, split), Classifier(paths.model)
    predictions, features = _predict_split(classifier, image_paths, test.inputs, progress)
    classes = classifier.classes
    index = {name: number for number, name in enumerate(classes)}
    predicted = np.array([index[one.top[0][0]] for one in predictions])
    confidences = np.array([one.confidence for one in predictions])
    rows = zip(test.labels, predictions, strict=True)
    write_csv(
        paths.reports / "predictions.csv",
        ("path", "label", "predicted", "confidence"),
        [(one.path, classes[label], one.predicted, one.confidence) for label, one in rows],
    )
    is_correct = is_probe_correct = predicted == test.labels
    if selected != LINEAR_PROBE:
        network, task = backbone.network, "Testing the probe"
        shipped, (last_block,) = candidates[selected], backbone.features.last_block
        if split != TEST:
            features = backbone.features.last.validation.inputs
        elif not any(shipped.state.geopath[:-1]) and last_block in (shipped.blocks or [last_block]):
            # The shipped model has computed the probe's features, as its head's last inputs.
            features = features[:, -network.feature_count :]
        else:
            features = extract_features(network, network.pretrained, test.inputs, progress, task)
        is_probe_correct = backbone.probe.compute_logits(features).argmax(axis=1) == test.labels
    score, count = candidates[selected].score, len(backbone.features.splits.validation)
    probe_metrics = {"validation_accuracy": backbone.probe.score.accuracy}
    metrics = {
        "selected": selected,
        VALIDATION: {
            "accuracy": score.accuracy,
            "balanced_accuracy": score.balanced_accuracy,
            "accuracy_ci95": compute_accuracy_interval(round(score.accuracy * count), count),
            "n": count,
        },
        split: summarize_accuracy(test.labels, predicted),
        "baselines": {LINEAR_PROBE: probe_metrics | {f"{split}_accuracy": is_probe_correct.mean()}},
    }
    write_json(paths.reports / "metrics.json", metrics)
    train_paths = read_split_paths(paths.prepared, TRAIN)
    near_duplicates = find_near_duplicates(backbone.features.last.train, features)
    is_distinct = ~np.isin(np.arange(len(test)), list(near_duplicates))
    checks = {
        "near_duplicates": [(image_paths[a], train_paths[b]) for a, b in near_duplicates.items()],
        "distinct_accuracy": is_correct[is_distinct].mean() if is_distinct.any() else None,
        "ood_fraction": np.mean([bool(one.out_of_distribution) for one in predictions]),
    }
    write_json(paths.finetune / "checks.json", checks)
    write_json(paths.finetune / "cost.json", _measure_cost(classifier, test.inputs[:1]))
    win_count = int(np.sum(is_correct & ~is_probe_correct))
    loss_count = int(np.sum(~is_correct & is_probe_correct))
    comparison = {
        "validation": {name: asdict(candidate.score) for name, candidate in candidates.items()},
        "is_refitted": candidates[selected].refitted_state is not None,
        "only_shipped_right": win_count,
        "only_probe_right": loss_count,
        "p_value": compute_paired_p_value(win_count, loss_count),
    }
    write_json(paths.finetune / "comparison.json", comparison)
    error_rows = np.flatnonzero(~is_correct)
    error_rows = error_rows[np.argsort(-confidences[error_rows], kind="stable")[:MISTAKE_COUNT]]
    images, heat_maps = test.inputs[error_rows], np.empty(0)
    if len(error_rows):
        model = candidates[selected]
        heat_maps = compute_heat_maps(
            model.network, model.final_state, images, predicted[error_rows]
        )
    np.savez(paths.finetune / "mistakes.npz", rows=error_rows, images=images, heat_maps=heat_maps)


def _predict_split(
    classifier: Classifier, paths: list[str], images: np.ndarray, progress: ProgressCallback
) -> tuple[list[Prediction], np.ndarray]:
    predictions, parts, size = [], [], classifier.runtime.batch_size
    for start in range(0, len(paths), size):
        rows = slice(start, start + size)
        batch, features = classifier.predict_decoded([*zip(paths[rows], images[rows], strict=True)])
        assert features is not None
        predictions += batch
        parts.append(features)
        progress.update_progress("Predicting", len(predictions), len(paths))
    return predictions, np.concatenate(parts)


def _measure_cost(classifier: Classifier, image: np.ndarray) -> dict[str, float]:
    """The latency is for one decoded image, on the device that trained."""
    runtime = classifier.runtime
    seconds = timeit.repeat(lambda: runtime.run(image), repeat=LATENCY_REPEAT_COUNT, number=1)
    return {
        "megabytes": round((runtime.metadata.path / "model.keras").stat().st_size / 10**6, 2),
        "latency_milliseconds": round(1000 * float(np.median(seconds)), 1),
    }
