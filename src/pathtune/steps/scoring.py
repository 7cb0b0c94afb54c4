"""Scores a saved or exported model on a labelled source."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pathtune.core.callbacks import ProgressCallback
from pathtune.core.errors import PathtuneError
from pathtune.core.metrics import summarize_accuracy
from pathtune.core.params import DataParams
from pathtune.datasets.directory_names import format_names
from pathtune.datasets.entries import NOT_AN_IMAGE, OK, Entry, read_all
from pathtune.datasets.images.decoder import Decoder
from pathtune.datasets.labelling import match_classes
from pathtune.datasets.sources import open_source
from pathtune.datasets.training_images import TrainingImages, hash_pixels
from pathtune.inference.earlier_models import load_training_images
from pathtune.steps.predict import Classifier
from pathtune.steps.prediction_files import MISTAKE_COUNT, Prediction

CHUNK_SIZE = 256


@dataclass(frozen=True)
class Evaluation:
    classes: list[str]
    # The label of each scored image, and its prediction.
    scored: list[tuple[str, Prediction]]
    # The content of metrics.json.
    metrics: dict[str, Any]
    # The path and the cause of each image that could not be used.
    skipped: list[tuple[str, str]]
    # The pixels of the most confident mistakes, by their index in `scored`.
    mistakes: dict[int, np.ndarray]


@dataclass
class _Tally:
    skipped: list[tuple[str, str]]
    overlap_count: int = 0
    unknown_counts: Counter[str] = field(default_factory=Counter)


def score_source(
    classifier: Classifier, params: DataParams, progress: ProgressCallback
) -> Evaluation:
    """Images that trained the model, and those of classes that it lacks, are only counted."""
    classes, decoder = classifier.classes, Decoder.from_card(classifier.card)
    training_images = load_training_images(classifier.runtime.metadata)
    with open_source(params, progress) as entries:
        tally = _Tally([(e.path, e.status) for e in entries if e.status not in (OK, NOT_AN_IMAGE)])
        entries = [entry for entry in entries if entry.status == OK]
        names = match_classes({entry.label for entry in entries}, classes)
        tally.unknown_counts.update(entry.label for entry in entries if entry.label not in names)
        entries = [entry for entry in entries if entry.label in names]
        images = _iter_unseen_images(entries, decoder, training_images, tally, progress)
        scored: list[tuple[Entry, Prediction]] = []
        for batch in itertools.batched(images, classifier.runtime.batch_size, strict=False):
            predictions, _ = classifier.predict_decoded([(e.path, pixels) for e, pixels in batch])
            scored += zip((entry for entry, _ in batch), predictions, strict=True)
        if not scored:
            raise PathtuneError(_explain_empty_result(params.source, tally, classes))
        errors = [n for n, (entry, one) in enumerate(scored) if one.predicted != names[entry.label]]
        errors = sorted(errors, key=lambda n: -scored[n][1].top[0][1])[:MISTAKE_COUNT]
        pixels = read_all((scored[n][0] for n in errors), decoder.decode)
        mistakes = {n: x for n, x in zip(errors, pixels, strict=True) if not isinstance(x, str)}
    index = {name: number for number, name in enumerate(classes)}
    labels = np.array([index[names[entry.label]] for entry, _ in scored])
    metrics = summarize_accuracy(labels, np.array([index[one.top[0][0]] for _, one in scored]))
    flags = [one.out_of_distribution for _, one in scored]
    metrics |= {
        "overlap_with_training": tally.overlap_count if training_images else None,
        "unknown_classes": dict(sorted(tally.unknown_counts.items())),
        "skipped": len(tally.skipped),
        "out_of_distribution": None if None in flags else flags.count(True),
    }
    labelled = [(names[entry.label], one) for entry, one in scored]
    return Evaluation(classes, labelled, metrics, tally.skipped, mistakes)


def _iter_unseen_images(
    entries: Sequence[Entry],
    decoder: Decoder,
    training_images: TrainingImages | None,
    tally: _Tally,
    progress: ProgressCallback,
) -> Iterator[tuple[Entry, np.ndarray]]:
    for start in range(0, len(entries), CHUNK_SIZE):
        chunk, readable = entries[start : start + CHUNK_SIZE], []
        progress.update_progress("Evaluating", start, len(entries))
        for entry, image in zip(chunk, read_all(chunk, decoder.decode), strict=True):
            if isinstance(image, str):
                tally.skipped.append((entry.path, image))
            else:
                readable.append((entry, image))
        is_seen = (training_images or TrainingImages()).match_entries(
            [entry for entry, _ in readable], decoder, [hash_pixels(x) for _, x in readable]
        )
        tally.overlap_count += sum(is_seen)
        yield from (pair for pair, seen in zip(readable, is_seen, strict=True) if not seen)
        progress.update_progress("Evaluating", start + len(chunk), len(entries))


def _explain_empty_result(source: str, tally: _Tally, classes: list[str]) -> str:
    reasons = []
    if tally.overlap_count:
        reasons.append(f"The model was trained on {tally.overlap_count:,} of its images.")
    if tally.unknown_counts:
        reasons.append(
            f"The model has the classes {format_names(classes)}, and not "
            f"{format_names(tally.unknown_counts)}."
        )
    if tally.skipped:
        path, cause = tally.skipped[0]
        reasons.append(f"{len(tally.skipped):,} cannot be used, such as {path}: {cause}.")
    hint = "Put the images of each class in a directory named after it, or list them in a table."
    return " ".join([f"{source} has no image to score.", *(reasons or [hint])])
