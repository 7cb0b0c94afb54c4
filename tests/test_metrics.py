import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from pathtune.core.arrays import ArrayDataset, Splits, sample_stratified_rows
from pathtune.core.metrics import (
    compute_accuracy_interval,
    compute_class_weights,
    compute_metrics,
    compute_paired_p_value,
)
from pathtune.training.probe import fit_probe


@given(st.integers(1, 2000), st.floats(0, 1))
def test_the_interval_is_wilsons(count, share):
    correct = round(share * count)
    expected = stats.binomtest(correct, count).proportion_ci(method="wilson")
    low, high = compute_accuracy_interval(correct, count)
    assert (low, high) == pytest.approx(tuple(expected), abs=1e-9)
    assert low <= correct / count <= high


@given(st.integers(0, 60), st.integers(0, 60))
def test_the_paired_test_is_the_exact_binomial_one(wins, losses):
    expected = stats.binomtest(wins, wins + losses).pvalue if wins + losses else 1
    assert compute_paired_p_value(wins, losses) == pytest.approx(expected)


def test_the_temperature_undoes_overconfidence():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (4000, 5))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    assert compute_metrics(3 * logits, labels, np.ones(5)).temperature == pytest.approx(3, rel=0.06)


def test_a_flawless_validation_split_does_not_give_certainty():
    logits = 30 * np.eye(2)[[0, 1] * 5]
    temperature = compute_metrics(logits, np.array([0, 1] * 5), np.ones(2)).temperature
    assert special.softmax(logits[0] / temperature)[0] == pytest.approx(1 - 0.5 / 11, abs=0.005)


def test_under_imbalance_balanced_accuracy_drives_selection():
    labels = np.array([0] * 100 + [1])
    weights = compute_class_weights(labels, 2)
    majority = np.eye(2)[np.zeros(101, int)]
    careful = np.eye(2)[[0] * 95 + [1] * 6]
    lazy, better = (
        compute_metrics(majority, labels, weights),
        compute_metrics(careful, labels, weights),
    )
    assert weights[1] == pytest.approx(100 * weights[0])
    assert lazy.accuracy > better.accuracy
    assert lazy.rank < better.rank


def test_a_diverged_model_ranks_last():
    labels, weights = np.array([0, 1]), np.ones(2)
    assert (
        compute_metrics(np.full((2, 2), np.nan), labels, weights).rank
        < compute_metrics(-np.eye(2), labels, weights).rank
    )


@pytest.mark.parametrize("counts", [(60, 60), (40, 40, 40), (1000, 10)])
def test_the_probe_finds_every_class_whatever_the_features_scale(counts):
    def samples(seed):
        labels = np.repeat(range(len(counts)), counts)
        noise = np.random.default_rng(seed).normal(size=(len(labels), 4))
        return ArrayDataset(
            (500 + 100 * (noise + 4 * np.eye(4)[labels])).astype(np.float32), labels
        )

    assert fit_probe(Splits(samples(0), samples(1))).score.balanced_accuracy > 0.93


@given(st.lists(st.integers(0, 5), min_size=1, max_size=60), st.integers(6, 30))
def test_a_subsample_has_every_class_and_grows_by_adding(labels, count):
    labels = np.array(labels)
    rows = sample_stratified_rows(labels, count, 0)
    assert set(labels[rows]) == set(labels)
    assert set(rows) <= set(sample_stratified_rows(labels, count + 7, 0))
