"""Proposes pairs of images that may be copies, from 16 px thumbnails. It confirms none."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from pathtune.datasets.duplicates.alignment import ORIENTATIONS, RGB_TO_YCBCR, stack_orientations
from pathtune.datasets.duplicates.neighbors import find_neighbors

THUMBNAIL_SIZE = 16
FREQUENCY_COUNT = 6
NEIGHBOR_COUNT = 16
BATCH_SIZE = 128
BATCH_BYTES = 2**19
# In gray levels, over the lowest frequencies.
MAX_RMSE_THRESHOLD = 8.0
MIN_CROP_CORRELATION = 0.9
# A candidate's distance, relative to that of the farthest of the `NEIGHBOR_COUNT` neighbors.
MAX_DISTANCE_RATIO = 0.6
# Crop windows as (scale, x offset, y offset). `refine_transform` covers those in between.
WINDOWS = [
    (scale, x, y)
    for scale, step_count in ((1.0, 1), (0.93, 3), (0.86, 3), (0.79, 4), (0.72, 5))
    for x, y in product(np.linspace(scale - 1, 1 - scale, step_count) / 2, repeat=2)
]


@dataclass(frozen=True)
class Candidate:
    """The image `target` may be the image `source` under `transform`."""

    source: int
    target: int
    transform: np.ndarray


class ThumbnailIndex:
    """Low-frequency descriptors of `images[rows]`. Indices are positions in `rows`."""

    def __init__(self, images: np.ndarray, rows: Sequence[int]) -> None:
        step = max(1, BATCH_BYTES // images[0].nbytes)
        batches = (
            _describe_thumbnails(_create_thumbnails(images, rows[start : start + BATCH_SIZE], step))
            for start in range(0, len(rows), BATCH_SIZE)
        )
        self._gray, self._spectra, self._copy_features, self._crop_features = map(
            np.concatenate, zip(*batches, strict=True)
        )
        self._neighbors = find_neighbors(self._copy_features, NEIGHBOR_COUNT)

    def get_reference(self, index: int) -> int:
        """Return an image that resembles `index` but is too distant in rank to be its copy."""
        return int(self._neighbors[index, -1])

    def estimate_transform(self, source: int, target: int) -> np.ndarray:
        correlations = self._correlate_windows(np.array([source]), np.array([[target]]))
        return _create_transform(int(correlations.argmax()))

    def find_copy_candidates(self) -> Iterator[Candidate]:
        """Yield pairs with the same field of view, the most distinctive first."""
        ratios = np.empty(self._neighbors.shape, np.float32)
        for start in range(0, len(ratios), BATCH_SIZE):
            batch = slice(start, start + BATCH_SIZE)
            neighbors = self._neighbors[batch]
            differences = self._copy_features[neighbors] - self._copy_features[batch, None]
            squared = np.square(differences).sum(axis=2)
            # The features ignore signs. A copy also matches the signs in one orientation.
            spectra = self._spectra[batch]
            products = self._spectra[neighbors] @ _orient_spectra(spectra).swapaxes(1, 2)
            magnitudes = self._copy_features[:, : spectra.shape[1]]
            squared += 2 * (np.matvec(magnitudes[neighbors], magnitudes[batch]) - products.max(2))
            distances = np.sqrt(squared.clip(0))
            ratio = distances / (distances[:, -4:].min(axis=1, keepdims=True) + 1e-3)
            ratios[batch] = np.where(distances <= MAX_RMSE_THRESHOLD, ratio, np.inf)
        for source, column in _rank_pairs(ratios, self._neighbors):
            target = int(self._neighbors[source, column])
            differences = stack_orientations(self._gray[source]) - self._gray[target]
            errors = differences.var(axis=(1, 2))
            # A symmetric image matches in several orientations; prefer the identity.
            errors[0] *= 0.8
            yield Candidate(source, target, ORIENTATIONS[errors.argmin()])

    def find_crop_candidates(self, labels: Sequence[str]) -> Iterator[Candidate]:
        """Yield pairs of one label where `target` matches a window of `source`, the best first."""
        indices_by_label = defaultdict(list)
        for index, label in enumerate(labels):
            indices_by_label[label].append(index)
        # The last column holds the reference, which gives small classes a scale of distance.
        neighbors = np.repeat(self._neighbors[:, -1:], NEIGHBOR_COUNT + 1, axis=1)
        is_neighbor = np.zeros(neighbors.shape, bool)
        for indices in map(np.array, indices_by_label.values()):
            nearest = indices[find_neighbors(self._crop_features[indices], NEIGHBOR_COUNT)]
            neighbors[indices, : nearest.shape[1]] = nearest
            is_neighbor[indices, : nearest.shape[1]] = True
        ratios = np.empty(neighbors.shape, np.float32)
        for start in range(0, len(labels), BATCH_SIZE):
            sources = np.arange(start, min(start + BATCH_SIZE, len(labels)))
            best = self._correlate_windows(sources, neighbors[sources]).max(axis=2)
            # The constant is the error that the spacing of `WINDOWS` leaves for a true crop.
            distances = np.sqrt(1.002 - best)
            ratio = distances / np.median(distances, axis=1, keepdims=True)
            is_candidate = is_neighbor[sources] & (best >= MIN_CROP_CORRELATION)
            ratios[sources] = np.where(is_candidate, ratio, np.inf)
        for source, column in _rank_pairs(ratios, neighbors):
            target = int(neighbors[source, column])
            yield Candidate(source, target, self.estimate_transform(source, target))

    def _correlate_windows(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return correlations of shape (source, target, orientation x window)."""
        windows = self._gray[sources].reshape(len(sources), -1) @ _create_window_projection()
        windows = _normalize_rows(windows.reshape(len(sources), len(WINDOWS), -1))
        oriented = _orient_spectra(_normalize_rows(self._spectra[targets] * _create_weights()))
        products = oriented.reshape(len(sources), -1, windows.shape[2]) @ windows.swapaxes(1, 2)
        return np.asarray(products.reshape(*targets.shape, -1))


def _rank_pairs(ratios: np.ndarray, neighbors: np.ndarray) -> Iterator[tuple[int, int]]:
    """Yield (row, column) by ascending ratio, once for each unordered pair of images."""
    rows, columns = np.nonzero(ratios <= MAX_DISTANCE_RATIO)
    order = np.argsort(ratios[rows, columns], kind="stable")
    rows, columns = rows[order], columns[order]
    others = neighbors[rows, columns]
    keys = np.minimum(rows, others) * len(ratios) + np.maximum(rows, others)
    for position in np.sort(np.unique(keys, return_index=True)[1]):
        yield int(rows[position]), int(columns[position])


def _create_transform(hypothesis: int) -> np.ndarray:
    orientation, window = divmod(hypothesis, len(WINDOWS))
    scale, x, y = WINDOWS[window]
    # `_correlate_windows` orients the target, so the source needs the inverse.
    return np.asarray([[scale, 0, x], [0, scale, y], [0, 0, 1]] @ ORIENTATIONS[orientation].T)


def _create_thumbnails(images: np.ndarray, rows: Sequence[int], step: int) -> np.ndarray:
    """Return YCbCr area averages of shape (row, channel, y, x), reading `step` images at once."""
    size = images.shape[1]
    edges = np.linspace(0, size, THUMBNAIL_SIZE + 1)
    weights = np.diff((edges[:, None] - np.arange(size)).clip(0, 1), axis=0).astype(np.float32)
    weights *= THUMBNAIL_SIZE / size
    parts = []
    for start in range(0, len(rows), step):
        pixels = np.asarray(images[rows[start : start + step]], np.float32)
        reduced = (weights @ pixels.reshape(-1, size, 3 * size)).reshape(-1, 3)
        parts.append(((RGB_TO_YCBCR.T @ reduced.T).reshape(-1, size) @ weights.T).reshape(3, -1))
    return np.hstack(parts).reshape(3, -1, THUMBNAIL_SIZE, THUMBNAIL_SIZE).swapaxes(0, 1)


def _describe_thumbnails(thumbnails: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return gray thumbnails, their DCT without the mean, and two orientation-free features."""
    count = len(thumbnails)
    basis = _create_dct_basis(1.0, 0.0)
    spectra = basis @ thumbnails @ basis.T
    means = spectra[:, :, 0, 0]
    magnitudes = np.abs(spectra)
    transposed = magnitudes.swapaxes(2, 3)
    # Sorting each pair of transposed magnitudes removes the dependence on orientation.
    is_upper = np.tri(FREQUENCY_COUNT, dtype=bool).T
    invariants = np.where(
        is_upper, np.maximum(magnitudes, transposed), np.minimum(magnitudes, transposed)
    )
    luma = invariants[:, 0].reshape(count, -1)[:, 1:]
    chroma = invariants[:, 1:, :3, :3].reshape(count, 2, -1)[:, :, 1:].reshape(count, -1)
    # Lossy codecs quantize chroma more coarsely than luma.
    copy_features = np.hstack([luma, means[:, :1], means[:, 1:] / 2, chroma / 2])
    # Color quantiles of the center change little under a crop.
    center = np.sort(thumbnails[:, :, 2:-2, 2:-2].reshape(count, 3, -1))
    quantiles = center[:, :, 9::18] * np.array([[1], [3], [3]], np.float32)
    return (
        thumbnails[:, 0].copy(),
        spectra[:, 0].reshape(count, -1)[:, 1:].copy(),
        copy_features,
        np.hstack([quantiles.reshape(count, -1), 2 * luma]),
    )


def _orient_spectra(spectra: np.ndarray) -> np.ndarray:
    """Return the spectra of each of `ORIENTATIONS`, along a new axis before the last."""
    oriented = spectra.reshape(-1, spectra.shape[-1]) @ _create_orientation_projection()
    return np.asarray(oriented.reshape(*spectra.shape[:-1], len(ORIENTATIONS), -1))


def _normalize_rows(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / (np.sqrt(np.vecdot(vectors, vectors))[..., None] + 1e-3))


@cache
def _create_dct_basis(scale: float, offset: float) -> np.ndarray:
    """Return the DCT of a window along one axis, scaled so that norms are RMS gray levels."""
    edges = np.linspace(-0.5, 0.5, THUMBNAIL_SIZE + 1)
    positions = ((edges - offset) / scale + 0.5).clip(0, 1)
    frequencies = np.arange(FREQUENCY_COUNT)[:, None]
    basis = np.diff(positions * np.sinc(frequencies * positions))
    basis[1:] *= np.sqrt(2)
    return np.asarray(basis, np.float32)


@cache
def _create_weights() -> np.ndarray:
    """Weights that keep the lowest frequencies, which many images share, from dominating."""
    frequencies = np.hypot(*np.indices((FREQUENCY_COUNT, FREQUENCY_COUNT))).ravel()[1:]
    return np.asarray(np.sqrt(frequencies), np.float32)


@cache
def _create_window_projection() -> np.ndarray:
    return np.hstack(
        [
            np.kron(_create_dct_basis(scale, y), _create_dct_basis(scale, x))[1:].T
            * _create_weights()
            for scale, x, y in WINDOWS
        ]
    )


@cache
def _create_orientation_projection() -> np.ndarray:
    basis = _create_dct_basis(1.0, 0.0)
    patterns = np.kron(basis, basis)[1:]
    oriented = stack_orientations(patterns.reshape(-1, THUMBNAIL_SIZE, THUMBNAIL_SIZE))
    products = oriented.reshape(-1, THUMBNAIL_SIZE**2) @ _normalize_rows(patterns).T
    return np.asarray(np.rint(products * THUMBNAIL_SIZE).reshape(len(patterns), -1))
