"""The public Python API."""

import io
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
from PIL import Image

import pathtune
from pathtune.inference.metadata import read_export_card
from pathtune.networks.backbones import load_model
from tests.support.images import create_image, encode_image, encode_tiff, write
from tests.support.projects import SMALL, edit, rows

PARAMS = SMALL | {"pathnet.enabled": False, "finetune": {"epochs": 2}}


@pytest.fixture(scope="module")
def result(tmp_path_factory, tiny_backbone):
    """Trained on 12-bit images, whose classes differ in brightness."""
    root = tmp_path_factory.mktemp("api")
    for index in range(40):
        samples = np.asarray(create_image(index, 32).convert("L"), np.uint16) + 900 * (
            1 + index % 2
        )
        write(root / f"images/{('dark', 'bright')[index % 2]}/{index}.tif", encode_tiff(samples))
    params = PARAMS | {"backbone.name": tiny_backbone}
    return pathtune.train(root / "images", root / "project", "quick", params)


@pytest.fixture(scope="module")
def classifier():
    return pathtune.Classifier(Path(__file__).parent / "formats/1")


def test_train_runs_an_ordinary_project(result):
    assert result.metrics["test"]["accuracy"] == 1
    assert result.report_path.is_file()
    assert (result.project_directory / "dvc.lock").is_file()


def test_the_intensity_range_applies_in_predict_and_is_in_the_export(result, tmp_path):
    expected = rows(result.project_directory / "reports/predictions.csv")
    classifier = pathtune.Classifier(result.model_directory)
    paths = [result.project_directory.parent / "images" / row["path"] for row in expected]
    for inputs in (paths, [np.asarray(Image.open(path)) for path in paths]):
        confidences = [one.confidence for one in classifier.predict(inputs)]
        assert confidences == pytest.approx(
            [float(row["confidence"]) for row in expected], abs=1e-4
        )
    pathtune.export_model(str(result.model_directory), "litert", str(tmp_path / "model.tflite"))
    fitted = read_export_card(tmp_path / "model.tflite", "litert").intensity_range
    assert 800 < fitted.low <= 910 < 2040 <= fitted.high < 2200


def test_train_again_reuses_the_project_and_keeps_uncommitted_parameters(
    result, tiny_backbone, tmp_path, capsys
):
    project = shutil.copytree(result.project_directory, tmp_path / "project")
    images, params = (
        result.project_directory.parent / "images",
        PARAMS | {"backbone.name": tiny_backbone},
    )
    assert pathtune.train(images, project, "quick", params).metrics == result.metrics
    assert "Running stage 'prepare'" not in capsys.readouterr().err
    with pytest.raises(pathtune.PathtuneError, match=r"missing\.keras does not exist"):
        pathtune.train(images, project, "quick", params | {"backbone.name": "missing.keras"})
    edit(project / "params.yaml", "seed: 0", "seed: 7")
    with pytest.raises(pathtune.PathtuneError, match="uncommitted changes"):
        pathtune.train(images, project, "quick", params)
    assert "seed: 7" in (project / "params.yaml").read_text()


def test_every_kind_of_input_gives_the_same_result(classifier, tmp_path):
    image, path = create_image(0), tmp_path / "image.png"
    write(path, image)
    exif = Image.Exif()
    exif[0x0112] = 6
    rotated = Image.open(io.BytesIO(encode_image(image.rotate(90), exif=exif)))
    pixels = np.asarray(image)
    with path.open("rb") as file:
        inputs = [
            *(path, str(path), tmp_path, path.read_bytes(), file, io.BytesIO(path.read_bytes())),
            *(image, image.convert("RGBA"), rotated),
            *(pixels, pixels[None], pixels / 255, pixels.astype(np.float32), pixels.astype(int)),
        ]
        tops = [one.top for one in classifier.predict(inputs, top_k=3)]
    assert tops == [tops[0]] * len(inputs)
    for single in (image, pixels, io.BytesIO(path.read_bytes())):
        assert [one.top for one in classifier.predict(single, top_k=3)] == tops[:1]


def test_an_unreadable_input_gets_an_error(classifier):
    bad, channels_first = classifier.predict([b"?", np.zeros((3, 32, 32), np.uint8)])
    assert (bad.predicted, bad.error) == (None, "corrupt: not an image")
    assert "shape (3, 32, 32)" in channels_first.error
    with pytest.raises(pathtune.PathtuneError, match="Cannot embed image 1: corrupt"):
        classifier.embed([create_image(0), b"?"])
    with pytest.raises(TypeError, match="is int"):
        classifier.predict(3)


@pytest.mark.parametrize("version", ["1", "2"])
def test_embed_gives_the_features_that_the_head_reads(version):
    directory = Path(__file__).parent / "formats" / version
    classifier, model = pathtune.Classifier(directory), load_model(directory / "model.keras")
    pixels = np.array([create_image(seed, 32) for seed in range(3)])
    expected = keras.Model(model.inputs[0], model.get_layer("global_average_pooling2d").output)(
        pixels
    )
    np.testing.assert_allclose(classifier.embed(pixels), expected, atol=1e-5)
    assert classifier.embed([]).shape == (0, expected.shape[1])
