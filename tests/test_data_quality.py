"""Wrong labels, leaked test images and inputs of no class, on generated features."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pathtune.core.arrays import ArrayDataset
from pathtune.inference.ood import OodReference
from pathtune.report.predictions import Predictions
from pathtune.training.data_quality import find_near_duplicates, rank_labels


def create_clusters(count, class_count=4, width=32, seed=0):
    centers = np.random.default_rng(0).normal(size=(class_count, width))
    labels = np.arange(count) % class_count
    noise = np.random.default_rng((seed, 1)).normal(size=(count, width))
    return ArrayDataset((centers[labels] + 0.7 * noise).astype(np.float32), labels)


@pytest.mark.parametrize(("class_count", "width"), [(2, 32), (10, 32), (4, 600)])
def test_wrong_labels_rank_first_with_their_true_class(class_count, width):
    """With more features than images, a fit that included an image would agree with its label."""
    data, rows = create_clusters(300, class_count, width), np.arange(0, 300, 21)
    labels = data.labels.copy()
    labels[rows] = (labels[rows] + 1) % class_count
    ranking = rank_labels(ArrayDataset(data.inputs, labels), class_count)
    assert set(np.argsort(-ranking.scores)[: len(rows)]) == set(rows)
    assert np.array_equal(ranking.suggested[rows], data.labels[rows])


@given(st.integers(3, 20), st.integers(1, 8), st.sampled_from([0.0, 1.0, 1e4]))
def test_any_features_give_scores_from_0_to_1(count, width, scale):
    data = create_clusters(count, 3, width)
    ranking = rank_labels(ArrayDataset(scale * data.inputs, data.labels), 3)
    assert np.all((ranking.scores >= 0) & (ranking.scores <= 1))
    assert np.all(ranking.suggested != data.labels)


def test_only_a_copy_is_a_near_duplicate():
    train, test = create_clusters(200), create_clusters(50, seed=1).inputs
    test[[3, 7]] = train.inputs[[20, 41]] + 0.02 * test[[3, 7]]
    train.inputs[100:120] = test[9] + 0.01 * train.inputs[100:120]
    test[9] += 0.01 * train.inputs[0]
    assert find_near_duplicates(train, test) == {3: 20, 7: 41}


def test_the_threshold_passes_95_percent_of_similar_inputs_and_no_others():
    train, validation, test = (create_clusters(1000, seed=seed).inputs for seed in range(3))
    reference = OodReference.from_bytes(OodReference.fit(train, validation).to_bytes())
    assert 0.95 <= np.mean(reference.compute_scores(validation) <= reference.threshold) < 0.952
    assert 0.92 < np.mean(reference.compute_scores(test) <= reference.threshold) < 0.98
    assert np.all(reference.compute_scores(-test) > reference.threshold)
    noisy = test + np.random.default_rng(5).normal(size=test.shape)
    shifted = reference.shift_threshold(test, noisy)
    assert 0.92 < np.mean(shifted.compute_scores(noisy) <= shifted.threshold) < 0.98


def test_coverage_counts_the_images_at_or_above_each_threshold():
    results = [("a", 0.95), ("a", 0.9), ("b", 0.7), ("b", 0.4)]
    rows = [{"label": "a", "predicted": name, "confidence": str(value)} for name, value in results]
    table = Predictions(["a", "b"], rows).list_coverage_rows()
    actual = {row.threshold: (row.coverage, row.accuracy) for row in table}
    assert (actual[0], actual[0.7], actual[0.9]) == ((1, 0.5), (0.75, 2 / 3), (0.5, 1))
    assert 0.99 not in actual
