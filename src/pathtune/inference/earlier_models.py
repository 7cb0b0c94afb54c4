"""The training images of the pathtune models that a run starts from."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pathtune.core.errors import PathtuneError
from pathtune.core.params import BackboneParams
from pathtune.core.paths import ProjectPaths
from pathtune.core.serialization import read_json
from pathtune.datasets.entries import TRAIN, VALIDATION
from pathtune.datasets.images.decoder import Decoder
from pathtune.datasets.training_images import TrainingImages, hash_pixels
from pathtune.inference.metadata import ModelMetadata


def iter_earlier_models(paths: ProjectPaths, params: BackboneParams) -> Iterator[Path]:
    """The model directories among the backbones, also where one is named by its model.keras."""
    for path in (paths.resolve_input(name) for name in params.local_names):
        directory = path.parent if path.name == "model.keras" else path
        if directory.resolve() in (
            paths.model.resolve(),
            (paths.workspace / "data/model").resolve(),
        ):
            raise PathtuneError(
                f"The backbone {path} is this project's output, which DVC deletes before a run. "
                "Copy data/model to another directory, and set backbone.name to that."
            )
        card = directory / "model.json"
        # Other tools write a model.json too.
        if card.is_file() and b'"geopath"' in card.read_bytes():
            yield directory


def find_prepared_directory(metadata: ModelMetadata) -> Path | None:
    """data/prepared beside a data/model, if it has the model's classes and image size."""
    directory, card = metadata.path.resolve().with_name("prepared"), metadata.card
    if not all((directory / name).is_file() for name in ("classes.json", f"{TRAIN}.npy")):
        return None
    image_size = np.load(directory / f"{TRAIN}.npy", mmap_mode="r").shape[1]
    is_match = (read_json(directory / "classes.json"), image_size) == (
        card.classes,
        card.image_size,
    )
    return directory if is_match else None


def load_training_images(metadata: ModelMetadata) -> TrainingImages | None:
    """A model from before 0.4.0 has no digests, so they are taken from its project if possible."""
    if known := metadata.parse_training_images():
        return known
    if (directory := find_prepared_directory(metadata)) is None:
        return None
    splits = (np.load(directory / f"{split}.npy", mmap_mode="r") for split in (TRAIN, VALIDATION))
    digests = (hash_pixels(pixels) for images in splits for pixels in images)
    return TrainingImages().add(Decoder.from_card(metadata.card), digests)
