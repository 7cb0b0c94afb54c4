"""Confidence on imbalanced data."""

import numpy as np
import pytest
from PIL import Image
from scipy.special import softmax

from pathtune.core.arrays import ArrayDataset, Splits
from pathtune.datasets.images.decoder import Decoder
from pathtune.networks.heads import LINEAR_HEAD
from pathtune.steps.model_selection import save_model
from pathtune.steps.predict import Classifier
from pathtune.training.calibration import calibrate, fit_calibration
from pathtune.training.finetuning import Candidate
from pathtune.training.loop import TrainState
from tests.support.images import create_image, encode_image
from tests.support.networks import create_backbone


@pytest.mark.parametrize("priors", [(0.95, 0.05), (0.8, 0.15, 0.03, 0.02)])
@pytest.mark.parametrize(("sharpness", "memorized"), [(1, 0), (2, 0), (1, 0.7)])
def test_confidence_matches_precision_for_every_class(priors, sharpness, memorized):
    rng, class_count = np.random.default_rng(0), len(priors)

    def draw_outputs(count):
        labels = rng.choice(class_count, count, p=priors)
        logits = 1.5 * (rng.normal(size=(count, class_count)) + 1.5 * np.eye(class_count)[labels])
        return softmax(sharpness * logits + memorized * np.log(priors), axis=1), labels

    calibration = fit_calibration(*draw_outputs(3000), np.array(priors) * 10**4)
    outputs, labels = draw_outputs(50_000)
    predicted, probabilities = outputs.argmax(axis=1), calibrate(outputs, calibration)
    for index in range(class_count):
        precision = np.mean(labels[predicted == index] == index)
        assert probabilities[predicted == index, index].mean() == pytest.approx(precision, abs=0.07)


def test_a_class_without_validation_images_follows_its_training_share():
    outputs = np.tile([0.6, 0.4], (5, 1))
    calibration = fit_calibration(outputs, np.zeros(5, int), np.array([90, 10]))
    assert calibrate(np.array([0.5, 0.5]), calibration)[1] == pytest.approx(0.1, abs=0.05)


def test_the_shipped_model_keeps_rare_recall_with_honest_confidence(tiny_backbone, tmp_path):
    rng = np.random.default_rng(0)

    def draw_samples(count):
        labels = (np.arange(count) % 10 == 0).astype(int)
        textures = np.array([create_image(seed, 32) for seed in rng.integers(2**31, size=count)])
        levels = rng.normal(90 + 25 * labels, 20)[:, None, None, None]
        return ArrayDataset((levels + 0.1 * textures).clip(0, 255).astype(np.uint8), labels)

    data, test = Splits(draw_samples(600), draw_samples(300)), draw_samples(600)
    backbone = create_backbone(tiny_backbone, data)
    weights = (*backbone.network.pretrained, backbone.probe.to_head().weights)
    candidate = Candidate(
        backbone.network,
        TrainState((False,) * 4 + (True,), LINEAR_HEAD, weights),
        backbone.probe.score,
    )
    save_model(backbone, candidate, data, ["common", "rare"], Decoder(32), tmp_path)
    classifier = Classifier(tmp_path)
    predictions = classifier.predict(encode_image(Image.fromarray(x)) for x in test.inputs)
    is_rare = np.array([one.predicted == "rare" for one in predictions])
    assert np.array_equal(is_rare, classifier.runtime.run(test.inputs)[0].argmax(axis=1))
    assert is_rare[test.labels == 1].mean() > 0.6
    confidence = np.mean([one.confidence for one in predictions if one.predicted == "rare"])
    assert confidence == pytest.approx(test.labels[is_rare].mean(), abs=0.08)
