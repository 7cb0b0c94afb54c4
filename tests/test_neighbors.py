import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from pathtune.datasets.duplicates.neighbors import find_neighbors


@given(st.integers(1, 60), st.integers(1, 20), st.integers(0, 99))
def test_a_small_set_gets_its_exact_neighbors(row_count, neighbor_count, seed):
    features = np.random.default_rng(seed).normal(100, 1, (row_count, 5))
    expected = np.argsort(cdist(features, features))[:, 1 : neighbor_count + 1]
    assert np.array_equal(find_neighbors(features, neighbor_count), expected)


def test_close_pairs_are_found_in_a_large_set():
    rng = np.random.default_rng(0)
    features = rng.normal(100, 1, (3000, 40))
    features = np.vstack([features, features + rng.normal(0, 0.05, features.shape)])
    nearest = find_neighbors(features.astype(np.float32), 4)[:3000, 0]
    assert np.mean(nearest == np.arange(3000, 6000)) > 0.99


def test_equal_rows_get_distinct_neighbors():
    neighbors = find_neighbors(np.ones((3000, 4), np.float32), 8).tolist()
    assert all(len(set(row) - {index, -1}) == 8 for index, row in enumerate(neighbors))
