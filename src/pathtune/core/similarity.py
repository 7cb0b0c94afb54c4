"""Cosine distances between feature vectors."""

import numpy as np

MAX_CHUNK_ELEMENTS = 2**24


def normalize_rows(features: np.ndarray) -> np.ndarray:
    features = np.asarray(features, np.float32)
    return np.asarray(features / np.linalg.norm(features, axis=1, keepdims=True).clip(min=1e-12))


def find_nearest(queries: np.ndarray, references: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For unit rows: the index of each query's nearest reference, and the cosine distance to it."""
    indices, distances = np.empty(len(queries), int), np.empty(len(queries))
    chunk_size = max(MAX_CHUNK_ELEMENTS // len(references), 1)
    for start in range(0, len(queries), chunk_size):
        rows = slice(start, start + chunk_size)
        similarities = queries[rows] @ references.T
        indices[rows], distances[rows] = similarities.argmax(axis=1), 1 - similarities.max(axis=1)
    return indices, distances.clip(min=0)
