"""Reads the source, checks every image, splits once, and decodes and resizes once."""

import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from pathtune.core.callbacks import NO_PROGRESS, ProgressCallback
from pathtune.core.errors import PathtuneError
from pathtune.core.params import DataParams, Params
from pathtune.core.paths import ProjectPaths
from pathtune.core.serialization import write_json
from pathtune.datasets.class_counts import format_class_counts
from pathtune.datasets.duplicates.search import find_duplicates
from pathtune.datasets.entries import (
    IGNORED_STATUSES,
    OK,
    SPLITS,
    TEST,
    TRAIN,
    VALIDATION,
    Entry,
)
from pathtune.datasets.image_store import ImageStore
from pathtune.datasets.images.decoder import Decoder, save_decoder
from pathtune.datasets.manifest import write_manifest
from pathtune.datasets.sources import is_named_source, open_source, resolve_source
from pathtune.datasets.split_history import SPLIT_HISTORY_FILE_NAME, SplitHistory
from pathtune.datasets.splitting import split_entries
from pathtune.datasets.training_images import TRAINING_IMAGES_FILE_NAME, TrainingImages, hash_pixels
from pathtune.inference.earlier_models import iter_earlier_models, load_training_images
from pathtune.inference.metadata import ModelMetadata
from pathtune.search.context import StepContext

MAX_UNUSABLE_FRACTION = 0.05


def run_prepare(paths: ProjectPaths, params: Params, context: StepContext) -> None:
    data, progress = resolve_source(params.data, paths), context.callbacks.progress
    history_file = paths.resolve_input(SPLIT_HISTORY_FILE_NAME)
    history = SplitHistory.load(history_file, data, params.seed)
    earlier = TrainingImages()
    # The fingerprint covers these models, so dvc.yaml need not declare `backbone` for this stage.
    for directory in iter_earlier_models(paths, params.backbone):
        if (images := load_training_images(ModelMetadata.load(directory))) is None:
            progress.log_message(
                f"{directory} does not record its training images, and has no data/prepared "
                "beside it. Any of them in the test split will flatter the result."
            )
        for decoder, digests in (images or TrainingImages()).digests.items():
            earlier = earlier.add(decoder, digests)
    prepare(data, params.seed, paths.prepared, progress, history, earlier)
    # The images of a named source never change.
    if not is_named_source(data.source):
        history.save(paths.root / SPLIT_HISTORY_FILE_NAME)


def prepare(
    params: DataParams,
    seed: int,
    directory: Path,
    progress: ProgressCallback = NO_PROGRESS,
    history: SplitHistory | None = None,
    earlier: TrainingImages | None = None,
) -> None:
    """Write the manifest, the class names, and each split's images and labels to `directory`.

    The split follows and updates `history`. Images in `earlier` never become test images.
    """
    earlier = earlier or TrainingImages()
    directory.mkdir(parents=True, exist_ok=True)
    size = params.image_size
    with open_source(params, progress) as entries, TemporaryFile(dir=directory) as decoded:
        _check_disk_space(directory, sum(entry.status == OK for entry in entries) * 3 * size**2)
        store = ImageStore(decoded, Decoder(size, params.interpolation), progress)
        entries = store.add_images(entries)
        _check_unusable_images(entries, params.source)
        readable = [entry for entry in entries if entry.status == OK]
        if params.stated_split == "pool":
            readable = [replace(entry, split="") for entry in readable]
        labels = [entry.label for entry in readable]
        # The split depends on the duplicates, so they are searched under a provisional range.
        store.fit_intensity_range(range(len(readable)))
        is_similar = params.duplicates == "similar"
        duplicates = find_duplicates(store.map_images(), readable, store.read_image, is_similar)
        fractions = {VALIDATION: params.validation_fraction, TEST: params.test_fraction}
        names, digests = [one.path for one in readable], list(map(hash_pixels, store.map_images()))
        assignments = history.find_assignments(names, digests) if history else {}
        is_trained = earlier.match_entries(readable, store.decoder, digests)
        trained_indices = set(np.flatnonzero(is_trained).tolist())
        readable = split_entries(
            readable, duplicates, fractions, seed, assignments, trained_indices
        )
        _check_unseen_images(readable, len(trained_indices), params)
        classes = _check_splits(readable, fractions, progress)
        provisional_decoder = store.decoder
        store.fit_intensity_range([row for row, one in enumerate(readable) if one.split == TRAIN])
        if history:
            rows = [row for row, entry in enumerate(readable) if entry.split]
            history.record((names[row], digests[row], readable[row].split) for row in rows)
        if store.decoder != provisional_decoder:
            digests = list(map(hash_pixels, store.map_images()))
        seen = (digests[row] for row, one in enumerate(readable) if one.split not in ("", TEST))
        training_images = earlier.add(store.decoder, seen)
        (directory / TRAINING_IMAGES_FILE_NAME).write_bytes(training_images.to_bytes())
        index = {name: number for number, name in enumerate(classes)}
        for split in SPLITS:
            rows = [row for row, entry in enumerate(readable) if entry.split == split]
            store.save_rows(rows, directory / f"{split}.npy")
            np.save(directory / f"{split}_labels.npy", [index[labels[row]] for row in rows])
    excluded = [replace(entry, split="") for entry in entries if entry.status != OK]
    entries = sorted(readable + excluded, key=lambda entry: entry.path)
    write_manifest(directory, entries)
    write_json(directory / "classes.json", classes)
    save_decoder(store.decoder, directory)
    progress.log_message(format_class_counts(entries))
    if fitted := store.decoder.intensity_range:
        progress.log_message(
            f"Deep images are scaled from {fitted.low:g}..{fitted.high:g} to 0..255."
        )
    if excluded := [entry for entry in entries if entry.status != OK]:
        progress.log_message(
            f"Left out {_format_reasons(excluded)}. data/prepared/manifest.csv names them."
        )


def _check_disk_space(directory: Path, array_bytes: int) -> None:
    # Once in a temporary file and once by split; later, DVC's cache replaces the temporary file.
    required_bytes, free_bytes = 2 * array_bytes, shutil.disk_usage(directory).free
    if required_bytes > free_bytes:
        raise PathtuneError(
            f"The decoded images need {required_bytes / 10**9:.1f} GB of disk, and "
            f"{free_bytes / 10**9:.1f} GB are free. Free disk space, or lower data.image_size."
        )


def _format_reasons(entries: Sequence[Entry]) -> str:
    kinds = Counter(entry.status.partition(":")[0] for entry in entries)
    counts = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
    return f"{len(entries)} file{'s' * (len(entries) != 1)} ({counts})"


def _format_examples(entries: Sequence[Entry]) -> str:
    return "".join(f"\n  {entry.path}: {entry.status}" for entry in entries[:5])


def _check_unusable_images(entries: Sequence[Entry], source: str) -> None:
    images = [entry for entry in entries if entry.status not in IGNORED_STATUSES]
    if not images:
        raise PathtuneError(
            f"{source} has no labelled images. Put the images of each class in a directory named "
            "after it, or list them in a table of path and label."
        )
    unusable = [entry for entry in images if entry.status != OK]
    if len(unusable) > MAX_UNUSABLE_FRACTION * len(images):
        raise PathtuneError(
            f"Of {len(images)} images, {_format_reasons(unusable)} cannot be used, which is over "
            f"{MAX_UNUSABLE_FRACTION:.0%}. Repair or remove them. The first are:"
            f"{_format_examples(unusable)}"
        )
    readable_labels = {entry.label for entry in images if entry.status == OK}
    if unreadable := [
        entry for entry in unusable if entry.label and entry.label not in readable_labels
    ]:
        raise PathtuneError(
            f"No image of the class {unreadable[0].label!r} can be read:"
            f"{_format_examples(unreadable)}"
        )


def _check_unseen_images(entries: Sequence[Entry], trained_count: int, params: DataParams) -> None:
    test_labels = {entry.label for entry in entries if entry.split == TEST}
    if trained_count and params.test_fraction and len(test_labels) < 2:
        raise PathtuneError(
            f"The earlier model in backbone.name was trained on {trained_count:,} of the "
            f"{len(entries):,} images, which leaves too few to test on. Add its test images or new "
            "ones, or set data.test_fraction: 0."
        )


def _check_splits(
    entries: Sequence[Entry], fractions: dict[str, float], progress: ProgressCallback
) -> list[str]:
    """The class names, if the splits can give a sound result."""
    classes = sorted({entry.label for entry in entries})
    if len(classes) < 2:
        raise PathtuneError(
            f"All images are of the class {classes[0]!r}; at least 2 classes are needed."
        )
    labels_by_split = {
        split: {entry.label for entry in entries if entry.split == split} for split in SPLITS
    }
    for label in classes:
        if label not in labels_by_split[TRAIN]:
            dropped = [entry for entry in entries if entry.label == label and entry.status != OK]
            raise PathtuneError(
                f"The class {label!r} has no training image. Add some, check that its name is "
                f"spelled alike everywhere, or remove it.{_format_examples(dropped)}"
            )
    for split in (split for split in fractions if fractions[split] or labels_by_split[split]):
        if len(labels_by_split[split]) < 2:
            raise PathtuneError(
                f"The {split} split would have images of {len(labels_by_split[split])} of the "
                f"{len(classes)} classes. Each class needs at least 3 different images, from 3 "
                "groups if there are groups. If look-alikes were taken for copies, set "
                "data.duplicates: identical."
            )
        if absent := [label for label in classes if label not in labels_by_split[split]]:
            names = ", ".join(map(repr, absent[:10]))
            progress.log_message(
                f"The {split} split says nothing about {len(absent)} classes: {names}."
            )
    return classes
