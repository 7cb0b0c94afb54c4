import keras
import numpy as np
import pytest

from pathtune.core.arrays import ArrayDataset, Splits
from pathtune.networks.network import Network
from pathtune.search.flips import select_flips
from pathtune.training.probe import fit_probe


def found_flips(pattern, noise, seed):
    """For ten noisy classes of images whose pixels are the features."""
    rng = np.random.default_rng(seed)
    classes, labels = pattern(rng.normal(size=(10, 6, 6, 3))), np.arange(2400) % 10
    images = (classes[labels] + noise * rng.normal(size=(2400, 6, 6, 3))).astype(np.float32)
    vectors = images.reshape(2400, -1)
    features = Splits(
        ArrayDataset(vectors[400:], labels[400:]), ArrayDataset(vectors[:400], labels[:400])
    )
    network = Network(keras.Sequential([keras.Input((6, 6, 3)), keras.layers.Flatten()]))
    validation = ArrayDataset(images[:400], labels[:400])
    return select_flips(network, fit_probe(features), validation, features.validation, seed)


def mirrored(x):
    return (x + x[:, :, ::-1]) / 2**0.5


def symmetric(x):
    return mirrored(sum(np.rot90(x, turns, (1, 2)) for turns in range(4))) / 2


def two_classes_mirror_each_other(x):
    return np.concatenate([x[:1], x[:1, :, ::-1], mirrored(x[2:])])


@pytest.mark.parametrize(
    ("pattern", "flips"),
    [
        (np.asarray, "none"),
        (two_classes_mirror_each_other, "none"),
        (mirrored, "horizontal"),
        (symmetric, "all"),
    ],
)
def test_the_flips_that_keep_the_class_are_found(pattern, flips):
    assert found_flips(pattern, 1, 0) == flips


def test_a_weak_probes_noise_does_not_rule_out_mirroring():
    assert {found_flips(mirrored, 6, seed) for seed in range(12)} == {"horizontal"}
