"""What users stored with an earlier format. Never rewrite these files; add a directory instead."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from pathtune.core.params import flatten, load_params, read_yaml
from pathtune.steps.predict import Classifier
from tests.support.images import create_image, encode_image

FIRST = Path(__file__).parent / "formats/1"


def test_parameters_of_format_1_open_whole():
    stored = flatten(read_yaml(FIRST / "params.yaml"))
    assert stored.items() <= flatten(load_params(FIRST / "params.yaml").model_dump()).items()


def test_a_model_of_format_1_keeps_its_scaling():
    classifier, grey = Classifier(FIRST), np.asarray(create_image(0).convert("L"))
    twelve_bit = Image.fromarray(grey.astype(np.uint16) * 16)
    dark = Image.fromarray((grey * (16 / 257)).round().astype(np.uint8))
    glyph = Image.new("RGBA", (32, 32))
    glyph.paste("white", (8, 8, 24, 24))
    images = twelve_bit, dark, glyph, Image.new("RGB", (32, 32), "white")
    tops = [one.top for one in classifier.predict(map(encode_image, images), top_k=3)]
    assert tops[0] == tops[1] != tops[2] == tops[3]


def test_a_model_of_format_1_predicts_as_it_did():
    (prediction,) = Classifier(FIRST).predict(encode_image(create_image(0)), top_k=3)
    assert dict(prediction.top) == pytest.approx(
        {"01": 0.403634, "1": 0.367404, "猫": 0.228962}, abs=1e-4
    )


def test_a_model_of_format_2_predicts_as_it_did():
    samples = np.asarray(create_image(0).convert("L"), np.uint16) * 4 + 1000
    image = encode_image(Image.fromarray(samples))
    (prediction,) = Classifier(FIRST.with_name("2")).predict(image, top_k=3)
    assert dict(prediction.top) == pytest.approx(
        {"1": 0.349652, "01": 0.61924, "猫": 0.031108}, abs=1e-4
    )
