"""Random weights: skipped where they are overwritten, and drawn for a random bank."""

from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest

from pathtune.networks.backbones import load_model
from pathtune.networks.initializers import skip_random_initializers
from pathtune.networks.weights import reinitialize_weights


def test_loading_draws_no_random_weights_and_restores_the_initializers(tiny_backbone, monkeypatch):
    expected = keras.saving.load_model(tiny_backbone).get_weights()
    with monkeypatch.context() as patch:
        patch.setattr(keras.initializers.VarianceScaling, "__call__", None)
        actual = load_model(tiny_backbone).get_weights()
    np.testing.assert_equal(actual, expected)
    load_model(tiny_backbone)
    assert np.std(keras.initializers.GlorotUniform(0)((8, 8))) > 0


def test_other_threads_keep_their_random_initializers():
    initializer = keras.initializers.GlorotUniform(0)
    expected = initializer((8, 8))
    with skip_random_initializers(), ThreadPoolExecutor() as pool:
        assert not np.any(initializer((8, 8)))
        np.testing.assert_array_equal(pool.submit(initializer, (8, 8)).result(), expected)


@pytest.mark.parametrize("shape", [(3, 3, 16, 64), (128, 32)])
def test_a_random_kernel_has_the_distribution_of_keras(shape):
    actual = reinitialize_weights({"kernel": np.zeros(shape)}, np.random.default_rng(0))["kernel"]
    expected = keras.initializers.GlorotUniform(0)(shape)
    assert np.std(actual) == pytest.approx(np.std(expected), rel=0.03)
    assert np.max(actual) == pytest.approx(np.max(expected), rel=0.01)
