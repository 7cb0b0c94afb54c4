"""Chooses the fastest quantization that keeps a model's accuracy on validation images."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pathtune.core.arrays import ArrayDataset, Splits, sample_stratified_rows
from pathtune.core.callbacks import ProgressCallback
from pathtune.core.errors import PathtuneError
from pathtune.core.params import DataParams
from pathtune.datasets.entries import OK, TEST, read_all
from pathtune.datasets.images.decoder import Decoder
from pathtune.datasets.labelling import match_classes
from pathtune.datasets.sources import open_source
from pathtune.datasets.training_images import TrainingImages, hash_pixels
from pathtune.inference.earlier_models import find_prepared_directory, load_training_images
from pathtune.inference.metadata import ModelMetadata
from pathtune.inference.ood import OOD_REFERENCE_FILE_NAME
from pathtune.inference.precision import Precision
from pathtune.inference.runtimes import KerasRuntime, Runtime, load_runtime

CALIBRATION_IMAGE_COUNT, SCORED_IMAGE_COUNT, MIN_SOURCE_IMAGE_COUNT = 128, 1000, 20
# A precision is accepted within the first pair of limits, or the last one tried within the second:
# on the loss of accuracy, and on the fraction of changed predictions. The fraction matters because
# gains and losses can cancel by chance in a small validation split.
TARGET_LIMITS, REFUSAL_LIMITS = (0.01, 0.03), (0.03, 0.15)

# Writes the export at a precision, calibrated on some images, and returns its path.
type Converter = Callable[[Precision, np.ndarray], Path]


@dataclass(frozen=True)
class _Comparison:
    float_accuracy: float
    accuracy: float
    changed_fraction: float
    image_count: int

    def is_within(self, limits: tuple[float, float], tolerated_count: int = 0) -> bool:
        max_loss, max_changed = np.maximum(limits, tolerated_count / self.image_count) + 1e-9
        loss = self.float_accuracy - self.accuracy
        return bool(loss <= max_loss and self.changed_fraction <= max_changed)

    def __str__(self) -> str:
        return (
            f"{self.accuracy:.1%} of {self.image_count:,} validation images right, against "
            f"{self.float_accuracy:.1%} in float32; {self.changed_fraction:.1%} of the "
            "predictions changed"
        )


def load_quantization_data(
    metadata: ModelMetadata, source: str | os.PathLike[str] | None
) -> Splits:
    """Images to calibrate on, and others to score on."""
    data = _read_source(metadata, os.fspath(source)) if source else _read_project(metadata)
    train, validation = data.train, data.validation
    return Splits(
        train.select_rows(sample_stratified_rows(train.labels, CALIBRATION_IMAGE_COUNT, 0)),
        validation.select_rows(sample_stratified_rows(validation.labels, SCORED_IMAGE_COUNT, 0)),
    )


def quantize_model(
    metadata: ModelMetadata,
    precisions: Sequence[Precision],
    data: Splits,
    convert: Converter,
    progress: ProgressCallback,
) -> tuple[float, ModelMetadata]:
    """Write the first acceptable export. Returns its largest probability error and its metadata."""
    images, labels = data.validation.inputs, data.validation.labels
    expected, expected_features = _run_batches(KerasRuntime(metadata.path), images)
    for precision in precisions:
        is_last = precision is precisions[-1]
        try:
            path = convert(precision, data.train.inputs)
            actual, features = _run_batches(load_runtime(path, metadata), images)
        except PathtuneError:
            if is_last:
                raise
            progress.log_message(f"With {precision}: this network cannot be converted.")
            continue
        before, after = expected.argmax(axis=1), actual.argmax(axis=1)
        comparison = _Comparison(
            np.mean(before == labels),
            np.mean(after == labels),
            np.mean(before != after),
            len(labels),
        )
        progress.log_message(f"With {precision}: {comparison}.")
        if is_last and not comparison.is_within(REFUSAL_LIMITS, tolerated_count=1):
            raise PathtuneError(
                f"The quantized model is too far off, and was not written: {comparison}. "
                "Export without --quantize, or with --quantize float16."
            )
        if is_last or comparison.is_within(TARGET_LIMITS):
            break
    if reference := metadata.parse_ood_reference():
        # Rounding noise moves every image away from the reference, so the threshold follows.
        reference = reference.shift_threshold(expected_features, features)
        attachments = metadata.attachments | {OOD_REFERENCE_FILE_NAME: reference.to_bytes()}
        metadata = replace(metadata, attachments=attachments)
    return float(np.abs(actual - expected).max()), metadata


def _run_batches(runtime: Runtime, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    starts = range(0, len(images), runtime.batch_size)
    results = [runtime.run(images[start : start + runtime.batch_size]) for start in starts]
    outputs, features = map(np.concatenate, zip(*results, strict=True))
    return outputs, features


def _read_project(metadata: ModelMetadata) -> Splits:
    if (directory := find_prepared_directory(metadata)) is None:
        raise PathtuneError(
            f"--quantize needs images, and {metadata.path} has no matching data/prepared beside "
            "it. Run `dvc pull`, or specify labelled images with --data."
        )
    return Splits.load(directory)


def _read_source(metadata: ModelMetadata, source: str) -> Splits:
    """Images that the model was trained on calibrate, so that others remain to score it."""
    classes, decoder = metadata.card.classes, Decoder.from_card(metadata.card)
    with open_source(DataParams(source=source)) as entries:
        names = match_classes({entry.label for entry in entries}, classes)
        entries = [e for e in entries if e.status == OK and e.label in names and e.split != TEST]
        order = np.random.default_rng(0).permutation(len(entries))
        entries = [entries[row] for row in order[: CALIBRATION_IMAGE_COUNT + SCORED_IMAGE_COUNT]]
        pairs = zip(entries, read_all(entries, decoder.decode), strict=True)
        readable = [(entry, image) for entry, image in pairs if not isinstance(image, str)]
    if len(readable) < MIN_SOURCE_IMAGE_COUNT:
        raise PathtuneError(
            f"--data={source} has {len(readable)} readable images of the model's classes outside "
            f"a test split; at least {MIN_SOURCE_IMAGE_COUNT} are needed."
        )
    seen = (load_training_images(metadata) or TrainingImages()).digests.get(decoder, frozenset())
    readable.sort(key=lambda pair: hash_pixels(pair[1]) not in seen)
    labels = np.array([classes.index(names[entry.label]) for entry, _ in readable])
    data = ArrayDataset(np.array([image for _, image in readable]), labels)
    rows = np.split(np.arange(len(data)), [min(CALIBRATION_IMAGE_COUNT, len(data) // 2)])
    return Splits(*map(data.select_rows, rows))
