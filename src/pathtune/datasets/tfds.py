"""A set of TensorFlow Datasets as entries. Its images stay encoded, for the one decoder."""

import importlib
import io
import os
from collections import Counter
from dataclasses import replace
from functools import partial
from typing import IO, Any

from pathtune.core.callbacks import ProgressCallback
from pathtune.core.errors import PathtuneError
from pathtune.core.output_suppression import suppress_output
from pathtune.datasets.entries import SPLIT_NAMES, TEST, VALIDATION, Entry, normalize_label


def read_tfds(name: str, spool: IO[bytes], progress: ProgressCallback) -> list[Entry]:
    """The labelled images of the official splits. `spool` holds their bytes."""
    with suppress_output():
        tfds = _import_tfds()
        builder = _create_builder(tfds, name)
        image, label = _find_feature_keys(tfds, builder)
    if not builder.is_prepared():
        progress.log_message(f"Downloading and preparing {name} in {builder.data_dir}.")
        _download(builder)
    names = _deduplicate_names(builder.info.features[label].names)
    entries = []
    for split in filter(SPLIT_NAMES.__contains__, builder.info.splits):
        with suppress_output():
            examples = builder.as_dataset(split, decoders={image: tfds.decode.SkipDecoding()})
        total = builder.info.splits[split].num_examples
        for number, example in enumerate(examples.as_numpy_iterator(), start=1):
            # The labels of a hidden test split are -1.
            if example[label] >= 0:
                content = partial(_read_spool, spool, spool.tell(), spool.write(example[image]))
                path = f"{split}/{number:07}"
                entries.append(Entry(path, content, names[example[label]], SPLIT_NAMES[split]))
            progress.update_progress(f"Reading {split}", number, total)
    spool.flush()
    if all(entry.split != TEST for entry in entries):
        # As in Food-101, whose official test set is called validation.
        return [replace(e, split=TEST) if e.split == VALIDATION else e for e in entries]
    return entries


def _import_tfds() -> Any:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    tfds = importlib.import_module("tensorflow_datasets")
    # It would otherwise ask Google Cloud about every set, and wait minutes where that is blocked.
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    return tfds


def _create_builder(tfds: Any, name: str) -> Any:
    try:
        return tfds.builder(name)
    except Exception as error:
        # Its message lists over a thousand sets before the cause.
        lines = [line for line in str(error).splitlines() if line and not line.startswith("\t")]
        raise PathtuneError(f"TensorFlow Datasets cannot open {name!r}: {lines[0]}") from error


def _find_feature_keys(tfds: Any, builder: Any) -> tuple[str, str]:
    feature_keys = []
    for kind, default_key in ((tfds.features.Image, "image"), (tfds.features.ClassLabel, "label")):
        keys = [key for key, value in builder.info.features.items() if isinstance(value, kind)]
        keys = [default_key] if default_key in keys else keys
        if len(keys) != 1:
            raise PathtuneError(
                f"{builder.name} has {len(keys)} features that could be the {default_key}; "
                "one is needed."
            )
        feature_keys += keys
    return feature_keys[0], feature_keys[1]


def _download(builder: Any) -> None:
    try:
        with suppress_output():
            builder.download_and_prepare()
    except Exception as error:
        urls = "".join(f"\n  {url}" for url in builder.url_infos or ())
        raise PathtuneError(
            f"Could not download {builder.name}: {error}\nTo supply it manually, put these "
            f"files under their own names in {builder.data_dir_root}/downloads/manual:{urls}"
        ) from error


def _deduplicate_names(names: list[str]) -> list[str]:
    """Two classes with one name must not merge."""
    counts = Counter(names)
    return [
        normalize_label(name if counts[name] == 1 else f"{name} {n}")
        for n, name in enumerate(names)
    ]


def _read_spool(spool: IO[bytes], offset: int, length: int) -> IO[bytes]:
    return io.BytesIO(os.pread(spool.fileno(), length, offset))
