"""Decides from the image files whether a candidate pair shows the same picture."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from PIL import Image

from pathtune.datasets.duplicates.alignment import convert_to_gray, warp_image
from pathtune.datasets.duplicates.candidates import Candidate
from pathtune.datasets.duplicates.comparison import (
    MAX_NAMED_DETAIL_ERROR,
    MAX_RMSE,
    MIN_TEXTURED_FRACTION,
    PREVIEW_SIZE,
    Match,
    PairContext,
    Residual,
    align_and_compare,
    compare_flat_images,
    compare_images,
    compute_textured_fraction,
    is_uncropped,
)
from pathtune.datasets.entries import Entry

MAX_FLAT_STD = 3.0
MAX_PREVIEW_DETAIL_ERROR = 0.3
MAX_UNALIGNED_VARIANCE_RATIO = 0.3
# Limits of `Residual.detail_error` between the target and the reference.
MAX_LOOK_ALIKE_ERROR, MIN_DISTINCTIVE_DETAIL_ERROR = 0.45, 1.0
# Files are decoded again at the smaller one's own size, up to these limits.
QUICK_SIZE, MAX_SIZE = 128, 512
# Limits of the pair's squared error relative to that of the reference. Independent noise gives 1.
MAX_CONFIRMED_ERROR_RATIO, MAX_PROBABLE_ERROR_RATIO, MAX_RETRY_ERROR_RATIO = 0.25, 0.6, 0.85


class PairVerifier:
    def __init__(
        self,
        images: np.ndarray,
        entries: Sequence[Entry],
        read_image: Callable[[int, int], np.ndarray],
    ) -> None:
        self._images = images
        self._entries = entries
        self._read_image = lru_cache(maxsize=16)(read_image)

    def verify_pair(
        self, candidate: Candidate, get_reference: Callable[[], Candidate], is_named: bool = False
    ) -> Match:
        """Classify `candidate`. `is_named` means that the file names state a common source.

        `get_reference` returns a look-alike of the target that is no copy. Frames of a fixed
        camera match it as well as they match each other.
        """
        first, second = self._entries[candidate.source], self._entries[candidate.target]
        is_same_label = first.label == second.label
        source, target = map(self.create_preview, (candidate.source, candidate.target))
        if max(source.std(), target.std()) <= MAX_FLAT_STD:
            pixels = self._read_pair(candidate, _get_comparison_size(first, second))
            return compare_flat_images(*pixels, is_same_label) if pixels else Match.NONE
        transform = _match_previews(source, target, candidate.transform, is_named)
        if transform is None:
            return Match.NONE
        reference = get_reference()
        reference_residual, reference_transform = align_and_compare(
            self.create_preview(reference.source), target, reference.transform
        )
        reference = replace(reference, transform=reference_transform)
        is_distinctive = reference_residual.detail_error >= MIN_DISTINCTIVE_DETAIL_ERROR
        context = PairContext(is_same_label, is_named, is_distinctive)
        full_size = _get_comparison_size(first, second)
        match = Match.NONE
        for size in sorted({min(full_size, QUICK_SIZE), full_size}):
            if not (pixels := self._read_pair(candidate, size)):
                return Match.NONE
            match, residual = compare_images(*pixels, candidate.transform, transform, context)
            if match == Match.NONE:
                break
            if (
                residual.max_error > 0.01
                and reference_residual.detail_error <= MAX_LOOK_ALIKE_ERROR
            ):
                ratio = self._compute_error_ratio(residual, reference, convert_to_gray(pixels[1]))
                if ratio > MAX_RETRY_ERROR_RATIO:
                    return Match.NONE
                if ratio > MAX_PROBABLE_ERROR_RATIO:
                    match = Match.NONE
                elif ratio > MAX_CONFIRMED_ERROR_RATIO and not is_named:
                    match = Match.PROBABLE
            # A match within a split excludes nothing, so it does not need the full size.
            if match != Match.NONE and first.split == second.split:
                break
        return match

    def create_preview(self, index: int) -> np.ndarray:
        image = Image.fromarray(self._images[index]).convert("F")
        return np.asarray(image.resize((PREVIEW_SIZE, PREVIEW_SIZE), Image.Resampling.BILINEAR))

    def _read_pair(self, candidate: Candidate, size: int) -> tuple[np.ndarray, np.ndarray] | None:
        """Return None if a file became unreadable after it was first decoded."""
        pixels = self._read_image(candidate.source, size), self._read_image(candidate.target, size)
        return pixels if all(image.shape == (size, size, 3) for image in pixels) else None

    def _compute_error_ratio(
        self, residual: Residual, reference: Candidate, target: np.ndarray
    ) -> float:
        """Return the median over blocks, which a defect or a misaligned edge does not affect."""
        pixels = self._read_image(reference.source, len(target))
        if pixels.shape != (*target.shape, 3):
            return np.inf
        errors = align_and_compare(convert_to_gray(pixels), target, reference.transform)[
            0
        ].block_variances
        # Blocks of a plain background are equal in all three images and carry no information.
        is_informative = errors + residual.block_variances > 0.02
        ratios = residual.block_variances[is_informative] / (errors[is_informative] + 1e-3)
        return float(np.median(ratios)) if ratios.size else np.inf


def _match_previews(
    source: np.ndarray, target: np.ndarray, transform: np.ndarray, is_named: bool
) -> np.ndarray | None:
    """Return the refined `transform`, or None if decoding the files again cannot give a match."""
    if is_uncropped(transform):
        error = warp_image(source, transform) - target
        if np.square(error).mean() <= (MAX_RMSE / 2) ** 2:
            return transform
        if error.var() > MAX_UNALIGNED_VARIANCE_RATIO * target.var() and not is_named:
            return None
    elif compute_textured_fraction(target) < MIN_TEXTURED_FRACTION / 2:
        return None
    residual, transform = align_and_compare(source, target, transform)
    max_error = MAX_NAMED_DETAIL_ERROR if is_named else MAX_PREVIEW_DETAIL_ERROR
    return transform if residual.detail_error <= max_error else None


def _get_comparison_size(first: Entry, second: Entry) -> int:
    return max(PREVIEW_SIZE, min(_read_size(first), _read_size(second), MAX_SIZE))


def _read_size(entry: Entry) -> int:
    """Return the shorter side of the image file, or the strictest size if it is unknown."""
    try:
        with entry.open() as file, Image.open(file) as image:
            return min(image.size)
    except Exception:
        # Pillow raises errors of many types for the files that need another decoder.
        return MAX_SIZE
