"""Approximate nearest neighbors in O(n log n) time and O(n) memory, for any distribution."""

from collections.abc import Iterator

import numpy as np

MAX_EXHAUSTIVE_ROW_COUNT = 2048
MAX_LEAF_SIZE = 512
TREE_COUNT = 4


def find_neighbors(features: np.ndarray, neighbor_count: int) -> np.ndarray:
    """Return the indices of each row's nearest other rows, in order of Euclidean distance.

    The result has `min(neighbor_count, len(features) - 1)` columns. Above
    `MAX_EXHAUSTIVE_ROW_COUNT` rows, only the leaves of random projection trees are searched.
    """
    row_count = len(features)
    neighbor_count = min(neighbor_count, row_count - 1)
    if row_count <= MAX_EXHAUSTIVE_ROW_COUNT:
        return _search_leaf(features, neighbor_count)[0]
    rng = np.random.default_rng(0)
    indices = np.full((row_count, neighbor_count), -1, np.int32)
    distances = np.full((row_count, neighbor_count), np.inf, np.float32)
    for _ in range(TREE_COUNT):
        for leaf in _partition_rows(features, np.arange(row_count), rng):
            new_indices, new_distances = _search_leaf(features[leaf], neighbor_count)
            new_indices = leaf[new_indices]
            new_distances[(new_indices[:, :, None] == indices[leaf][:, None]).any(2)] = np.inf
            merged_indices = np.hstack([indices[leaf], new_indices])
            merged_distances = np.hstack([distances[leaf], new_distances])
            order = np.argsort(merged_distances, kind="stable")[:, :neighbor_count]
            indices[leaf] = np.take_along_axis(merged_indices, order, 1)
            distances[leaf] = np.take_along_axis(merged_distances, order, 1)
    return indices


def _partition_rows(
    features: np.ndarray, rows: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    if len(rows) <= MAX_LEAF_SIZE:
        yield rows
        return
    first, second = features[rng.choice(rows, 2, replace=False)]
    # Splitting by rank keeps the tree balanced even if all rows are equal.
    order = np.argsort(features[rows] @ (first - second), kind="stable")
    for half in np.array_split(rows[order], 2):
        yield from _partition_rows(features, half, rng)


def _search_leaf(features: np.ndarray, neighbor_count: int) -> tuple[np.ndarray, np.ndarray]:
    # Centering avoids float32 cancellation between nearly equal rows.
    centered = features - features.mean(axis=0)
    norms = np.square(centered).sum(axis=1)
    distances = (-2 * centered) @ centered.T
    distances += norms
    np.fill_diagonal(distances, np.inf)
    indices = np.argpartition(distances, neighbor_count)[:, :neighbor_count]
    distances = np.take_along_axis(distances, indices, 1) + norms[:, None]
    order = np.argsort(distances, kind="stable")
    return np.take_along_axis(indices, order, 1), np.take_along_axis(distances, order, 1)
