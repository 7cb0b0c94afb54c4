"""Compares the pixels of two images of equal size."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from pathtune.datasets.duplicates.alignment import (
    MIN_OVERLAP,
    ORIENTATIONS,
    RGB_TO_YCBCR,
    convert_to_gray,
    refine_transform,
    resize_image,
    stack_orientations,
    warp_image,
)

PREVIEW_SIZE = 32
MAX_ALIGNMENT_SIZE = 96
BLOCK_COUNT = 8
# The fraction of blocks with texture that makes an aligned match significant.
MIN_TEXTURED_FRACTION = 0.25
# Differences in gray levels at half the decoded size. JPEG quality 50 stays below them.
MAX_RMSE, MAX_LOW_CONTRAST_RMSE = 4.5, 1.4
MAX_PIXEL_ERROR = 24.0
MAX_CHROMA_RMSE = 8.0
MAX_PEAK_TO_RMSE_RATIO = 8.0
MAX_FLAT_COLOR_ERROR = 2.5
# Noise below `MIN_NOISE_STD` is rounding error, which unrelated images share.
MIN_NOISE_STD, MIN_NOISE_SLOPE, MIN_NOISE_T_SCORE = 0.25, 0.3, 3.0
MIN_EQUAL_NOISE_CORRELATION = 0.95
# Limits of `Residual.detail_error`. Two exposures of one object measure 0.13 or more.
MAX_DETAIL_ERROR, MAX_PROBABLE_DETAIL_ERROR, MAX_LOW_CONTRAST_DETAIL_ERROR = 0.12, 0.2, 0.45
MAX_NAMED_DETAIL_ERROR = 0.45


class Match(IntEnum):
    NONE = 0
    PROBABLE = 1
    CONFIRMED = 2


@dataclass(frozen=True)
class PairContext:
    """What is known about a pair besides its pixels."""

    is_same_label: bool
    is_named: bool
    """The file names state a common source."""
    is_distinctive: bool
    """The other images of the data set do not resemble the pair."""


@dataclass(frozen=True)
class Residual:
    """The difference of two aligned images. `detail_error` is relative to their gradients."""

    rmse: float
    max_error: float
    detail_error: float
    block_variances: np.ndarray


def is_uncropped(transform: np.ndarray) -> bool:
    return np.array_equal(transform, transform.round())


def compare_images(
    source_pixels: np.ndarray,
    target_pixels: np.ndarray,
    initial_transform: np.ndarray,
    transform: np.ndarray,
    context: PairContext,
) -> tuple[Match, Residual]:
    """Compare in the same field of view first, then after refining `transform`."""
    source, target = convert_to_gray(source_pixels), convert_to_gray(target_pixels)
    texture = compute_textured_fraction(target)
    if is_uncropped(initial_transform):
        # Thumbnails do not show the orientation of a nearly symmetric image.
        oriented = stack_orientations(_halve_image(source))[: None if context.is_same_label else 1]
        half_target = _halve_image(target)
        orientation = np.square(oriented - half_target).sum(axis=(1, 2)).argmin()
        residual = compute_residual(oriented[orientation], half_target)
        if residual.rmse <= MAX_RMSE and residual.max_error <= MAX_PIXEL_ERROR:
            chroma_rmse = _compute_chroma_rmse(
                source_pixels, target_pixels, ORIENTATIONS[orientation]
            )
            if chroma_rmse > MAX_CHROMA_RMSE and not context.is_named:
                return Match.NONE, residual
            is_confirmed = context.is_named or _is_codec_error(residual, texture, context)
            return Match.CONFIRMED if is_confirmed else Match.PROBABLE, residual
    residual, transform = align_and_compare(source, target, transform)
    # Any two ellipses or stripe patterns can be aligned, so only texture is evidence.
    if texture < MIN_TEXTURED_FRACTION:
        return Match.NONE, residual
    if context.is_named:
        is_confirmed = residual.detail_error <= MAX_NAMED_DETAIL_ERROR
        return Match.CONFIRMED if is_confirmed else Match.NONE, residual
    if (
        residual.detail_error > MAX_PROBABLE_DETAIL_ERROR
        or _compute_chroma_rmse(source_pixels, target_pixels, transform) > MAX_CHROMA_RMSE
    ):
        return Match.NONE, residual
    is_confirmed = (
        context.is_same_label
        and residual.max_error <= MAX_PIXEL_ERROR
        and (
            residual.detail_error <= _get_max_detail_error(texture, context)
            or residual.rmse <= MAX_LOW_CONTRAST_RMSE
        )
    )
    return Match.CONFIRMED if is_confirmed else Match.PROBABLE, residual


def _get_max_detail_error(texture: float, context: PairContext) -> float:
    is_unique = context.is_distinctive and texture >= 2 * MIN_TEXTURED_FRACTION
    return MAX_PROBABLE_DETAIL_ERROR if is_unique else MAX_DETAIL_ERROR


def _is_codec_error(residual: Residual, texture: float, context: PairContext) -> bool:
    """Whether re-encoding explains `residual`, unlike a second exposure or a defect."""
    if not context.is_same_label and residual.max_error > MAX_PEAK_TO_RMSE_RATIO * residual.rmse:
        return False
    return residual.detail_error <= _get_max_detail_error(texture, context) or (
        residual.rmse <= MAX_LOW_CONTRAST_RMSE
        and residual.detail_error <= MAX_LOW_CONTRAST_DETAIL_ERROR
        and texture >= MIN_TEXTURED_FRACTION
    )


def compare_flat_images(source: np.ndarray, target: np.ndarray, is_same_label: bool) -> Match:
    """Compare images of nearly one color. Only correlated noise confirms a copy."""
    color_error = (source.mean(axis=(0, 1)) - target.mean(axis=(0, 1))) @ RGB_TO_YCBCR
    if np.abs(color_error).max() > MAX_FLAT_COLOR_ERROR:
        return Match.NONE
    first, second = (
        gray - gaussian_filter(gray, 3) for gray in map(convert_to_gray, (source, target))
    )
    low_std, high_std = sorted((first.std(), second.std()))
    if high_std < 0.01:
        return Match.PROBABLE
    oriented = stack_orientations(first)[: None if is_same_label else 1]
    products = (oriented * second).mean(axis=(1, 2))
    # A t-test over blocks, because unrelated images can share one strong codec artifact.
    covariances = _average_blocks(oriented[products.argmax()] * second)
    is_significant = covariances.mean() * BLOCK_COUNT > MIN_NOISE_T_SCORE * covariances.std()
    is_equal = products.max() > MIN_EQUAL_NOISE_CORRELATION * low_std * high_std
    if is_equal or (is_significant and products.max() >= MIN_NOISE_SLOPE * low_std**2):
        is_confirmed = is_same_label and is_significant and (is_equal or low_std >= MIN_NOISE_STD)
        return Match.CONFIRMED if is_confirmed else Match.PROBABLE
    # A lossy codec can remove all of the noise, and leave only the color to compare.
    return Match.PROBABLE if low_std <= 0.5 * high_std else Match.NONE


def align_and_compare(
    source: np.ndarray, target: np.ndarray, transform: np.ndarray
) -> tuple[Residual, np.ndarray]:
    size = min(len(target), MAX_ALIGNMENT_SIZE)
    transform = refine_transform(
        resize_image(source, size), resize_image(target, size), transform, 6
    )
    target = _halve_image(target)
    warped = _match_exposure(_halve_image(warp_image(source, transform)), target)
    return compute_residual(warped, target), transform


def _halve_image(image: np.ndarray) -> np.ndarray:
    """Remove the highest octave, which codecs and resampling filters alter most."""
    return resize_image(image, len(image) // 2)


def _match_exposure(warped: np.ndarray, target: np.ndarray) -> np.ndarray:
    is_valid = np.isfinite(warped)
    if not is_valid.any():
        return warped
    values, expected = warped[is_valid], target[is_valid]
    gain = np.clip(expected.std() / (values.std() + 1e-6), 0.5, 2)
    return np.asarray((warped - values.mean()) * gain + expected.mean())


def compute_residual(warped: np.ndarray, target: np.ndarray) -> Residual:
    is_valid = np.isfinite(warped)
    if is_valid.mean() < MIN_OVERLAP:
        return Residual(np.inf, np.inf, np.inf, np.full(BLOCK_COUNT**2, np.nan))
    error = warped - target
    total = warped + target
    error_energy, total_energy = (
        np.nansum(np.square(image[1:] - image[:-1]))
        + np.nansum(np.square(image[:, 1:] - image[:, :-1]))
        for image in (error, total)
    )
    return Residual(
        rmse=float(np.sqrt(np.square(error[is_valid]).mean())),
        max_error=float(np.abs(error[is_valid]).max()),
        detail_error=float(2 * np.sqrt(error_energy / (total_energy + 1e-6))),
        block_variances=(_average_blocks(np.square(error)) - _average_blocks(error) ** 2).clip(0),
    )


def _compute_chroma_rmse(source: np.ndarray, target: np.ndarray, transform: np.ndarray) -> float:
    errors = []
    for weights in RGB_TO_YCBCR.T[1:]:
        first, second = (resize_image(image @ weights, PREVIEW_SIZE) for image in (source, target))
        errors.append(_average_blocks(warp_image(first, transform) - second))
    squared = np.square(errors)[np.isfinite(errors)]
    return float(np.sqrt(squared.mean())) if squared.size else np.inf


def compute_textured_fraction(image: np.ndarray) -> float:
    """Return the fraction of blocks that have gradients in two directions."""
    y, x = np.gradient(resize_image(image, PREVIEW_SIZE))
    xx, yy, xy = map(_average_blocks, (x * x, y * y, x * y))
    mean, spread = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    return float(np.mean(mean - spread > 0.1 * (mean + spread) + 0.05))


def _average_blocks(image: np.ndarray) -> np.ndarray:
    blocks = Image.fromarray(image).resize((BLOCK_COUNT, BLOCK_COUNT), Image.Resampling.BOX)
    return np.asarray(blocks).ravel()
