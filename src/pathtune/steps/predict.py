"""Classifies and embeds images with a saved or exported model."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pathtune.core.callbacks import NO_PROGRESS, ProgressCallback
from pathtune.core.errors import PathtuneError
from pathtune.datasets.image_inputs import ImageInput, decode_inputs, get_input_path, list_inputs
from pathtune.datasets.images.decoder import Decoder
from pathtune.inference.runtimes import load_runtime
from pathtune.steps.prediction_files import Prediction
from pathtune.training.calibration import calibrate


class Classifier:
    """The model in a directory such as data/model, or in an exported ONNX or LiteRT file."""

    def __init__(self, model_directory: str | os.PathLike[str]) -> None:
        self.runtime = load_runtime(Path(model_directory))
        self.card = self.runtime.metadata.card
        self.classes = self.card.classes
        self._ood_reference = self.runtime.metadata.parse_ood_reference()

    def predict(
        self,
        images: ImageInput | Iterable[ImageInput],
        top_k: int = 1,
        progress: ProgressCallback = NO_PROGRESS,
    ) -> list[Prediction]:
        """One prediction for each image, in order. An unreadable image gets an `error`."""
        if top_k < 1:
            raise ValueError(f"top_k is {top_k}; it must be at least 1")
        items = list_inputs(images)
        predictions: list[Prediction] = []
        for batch in self._decode_batches(items):
            predictions += self.predict_decoded(batch, top_k)[0]
            progress.update_progress("Predicting", len(predictions), len(items))
        return predictions

    def embed(self, images: ImageInput | Iterable[ImageInput]) -> np.ndarray:
        """The features that the head reads, one row for each image. An unreadable one raises."""
        parts: list[np.ndarray] = []
        for batch in self._decode_batches(list_inputs(images)):
            for index, (path, image) in enumerate(batch, start=sum(map(len, parts))):
                if isinstance(image, str):
                    raise PathtuneError(f"Cannot embed {path or f'image {index}'}: {image}")
            parts.append(self._compute_features(np.array([image for _, image in batch])))
        blank = np.zeros((1, self.card.image_size, self.card.image_size, 3), np.uint8)
        return np.concatenate(parts) if parts else self._compute_features(blank)[:0]

    def predict_decoded(
        self, batch: Sequence[tuple[str, np.ndarray | str]], top_k: int = 1
    ) -> tuple[list[Prediction], np.ndarray | None]:
        """For paths with their pixels or error: predictions, and the readable ones' features."""
        pixels = np.array([image for _, image in batch if not isinstance(image, str)])
        outputs, features = self.runtime.run(pixels) if len(pixels) else (pixels, None)
        ood_results: Iterator[tuple[Any, Any]] = itertools.repeat((None, None))
        if (reference := self._ood_reference) and features is not None:
            scores = reference.compute_scores(features).tolist()
            ood_results = ((round(score, 6), score > reference.threshold) for score in scores)
        tops = (self._list_top_classes(output, top_k) for output in outputs)
        predictions = [
            Prediction(path, error=image)
            if isinstance(image, str)
            else Prediction(path, next(tops), None, *next(ood_results))
            for path, image in batch
        ]
        return predictions, features

    def _compute_features(self, pixels: np.ndarray) -> np.ndarray:
        if (features := self.runtime.run(pixels)[1]) is None:
            raise PathtuneError("An export from before 0.4.0 has no features. Export it again.")
        return features

    def _decode_batches(
        self, items: Sequence[Any]
    ) -> Iterator[tuple[tuple[str, np.ndarray | str], ...]]:
        images = decode_inputs(items, Decoder.from_card(self.card))
        pairs = zip(map(get_input_path, items), images, strict=True)
        return itertools.batched(pairs, self.runtime.batch_size, strict=False)

    def _list_top_classes(self, output: np.ndarray, count: int) -> list[tuple[str, float]]:
        order = np.argsort(-output, kind="stable")[:count]
        probabilities = calibrate(output, self.card.calibration)
        return [(self.classes[index], round(float(probabilities[index]), 6)) for index in order]
