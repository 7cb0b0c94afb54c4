"""Digests of the images that a model has seen, so that they are never used to test it."""

import hashlib
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from pydantic import TypeAdapter

from pathtune.datasets.entries import Entry, read_all
from pathtune.datasets.images.decoder import Decoder

TRAINING_IMAGES_FILE_NAME = "training_images.npz"


def hash_pixels(pixels: np.ndarray) -> int:
    """64 bits. It does not depend on an image's name, label or lossless encoding."""
    return int.from_bytes(hashlib.sha256(np.ascontiguousarray(pixels).data).digest()[:8])


@dataclass(frozen=True)
class TrainingImages:
    """A model that started from an earlier one can have digests under several decoders."""

    digests: dict[Decoder, frozenset[int]] = field(default_factory=dict)

    def add(self, decoder: Decoder, digests: Iterable[int]) -> TrainingImages:
        known = self.digests.get(decoder, frozenset())
        return TrainingImages(self.digests | {decoder: known.union(digests)})

    def match_entries(
        self, entries: Sequence[Entry], decoder: Decoder, digests: Sequence[int]
    ) -> list[bool]:
        """Whether each entry is a training image. `digests` are the entries' under `decoder`."""
        is_match = [digest in self.digests.get(decoder, ()) for digest in digests]
        for other in self.digests.keys() - {decoder}:
            for index, image in enumerate(read_all(entries, other.decode)):
                if not isinstance(image, str) and hash_pixels(image) in self.digests[other]:
                    is_match[index] = True
        return is_match

    def to_bytes(self) -> bytes:
        file, decoders = io.BytesIO(), TypeAdapter(list[Decoder]).dump_json(list(self.digests))
        arrays = (np.array(sorted(digests), np.uint64) for digests in self.digests.values())
        np.savez(file, *arrays, decoders=decoders.decode())
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> TrainingImages:
        with np.load(io.BytesIO(content)) as arrays:
            decoders = TypeAdapter(list[Decoder]).validate_json(str(arrays["decoders"]))
            return cls(
                {one: frozenset(arrays[f"arr_{n}"].tolist()) for n, one in enumerate(decoders)}
            )
