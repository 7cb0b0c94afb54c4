"""`export` and `predict --output` replace only their own earlier output."""

import json
import os
import shutil
from pathlib import Path

import pytest

from pathtune.core.errors import PathtuneError
from pathtune.inference.metadata import read_export_card
from pathtune.steps import prediction_files
from pathtune.steps.export import export_model
from pathtune.steps.export_files import SUFFIXES
from pathtune.steps.prediction_files import Prediction, save_predictions
from tests.support.images import write

MODEL = Path(__file__).parent / "formats/1"


@pytest.fixture
def other_model(tmp_path_factory):
    directory = shutil.copytree(MODEL, tmp_path_factory.mktemp("other") / "model")
    card = json.loads((directory / "model.json").read_text())
    (directory / "model.json").write_text(json.dumps(card | {"classes": ["x", "y", "z"]}))
    return directory


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("format_name", "output", "existing"),
    [
        ("savedmodel", "webapp", "webapp/assets/logo.png"),
        ("savedmodel", "theirs", "theirs/saved_model.pb"),
        ("onnx", "theirs.onnx", "theirs.onnx"),
        ("litert", "theirs.tflite", "theirs.tflite"),
        ("onnx", "birds.onnx", "birds.labels.txt"),
    ],
)
def test_an_export_changes_no_foreign_file(tmp_path, format_name, output, existing):
    write(tmp_path / existing, b"user data")
    with pytest.raises(PathtuneError, match="--force"):
        export_model(MODEL, format_name, tmp_path / output)
    assert read_tree(tmp_path) == {tmp_path / existing: b"user data"}


def test_an_export_into_a_directory_deletes_nothing(tmp_path, other_model):
    write(tmp_path / "webapp/assets/logo.png", b"user data")
    export_model(MODEL, "savedmodel", tmp_path / "webapp", force=True)
    export_model(other_model, "savedmodel", tmp_path / "webapp")
    assert (tmp_path / "webapp/assets/logo.png").read_bytes() == b"user data"


@pytest.mark.parametrize("format_name", SUFFIXES)
def test_an_export_replaces_its_earlier_version(tmp_path, other_model, format_name):
    output = tmp_path / f"birds{SUFFIXES[format_name]}"
    for model in (MODEL, other_model):
        export_model(model, format_name, output)
    assert read_export_card(output, format_name).classes == ["x", "y", "z"]
    assert (tmp_path / "birds.labels.txt").read_text() == "x\ny\nz\n"


def test_exports_with_other_classes_never_share_a_labels_file(tmp_path, other_model):
    export_model(MODEL, "savedmodel", tmp_path / "birds.v1")
    export_model(other_model, "savedmodel", tmp_path / "birds.v2")
    assert (tmp_path / "birds.v1.labels.txt").read_text() == "01\n1\n猫\n"
    export_model(MODEL, "onnx", tmp_path / "birds.v1.onnx")
    with pytest.raises(PathtuneError, match="lists other classes"):
        export_model(other_model, "onnx", tmp_path / "birds.v1.onnx")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("labels.csv", b"path,label\na.png,cat\n"),
        ("reviewed.csv", b"path,predicted,confidence,comment\n"),
        ("package.json", b'[\n  {\n    "path": "a",\n    "label": "b"\n  }\n]'),
    ],
)
def test_predict_refuses_a_foreign_file(tmp_path, name, content):
    write(tmp_path / name, content)
    prediction_files.check_output(tmp_path / name, force=True)
    with pytest.raises(PathtuneError, match="--force"):
        prediction_files.check_output(tmp_path / name, force=False)


@pytest.mark.parametrize("name", ["found.csv", "found.json"])
def test_predict_replaces_its_earlier_output_but_no_link_to_it(tmp_path, name):
    output = tmp_path / name
    save_predictions(
        [Prediction("bad", error="corrupt"), Prediction("a", [("x", 1)] * 2)], output, None
    )
    os.link(output, tmp_path / "cached")
    expected = output.read_bytes()
    prediction_files.check_output(output, force=False)
    save_predictions([Prediction("b", [("y", 1)])], output, None)
    assert (tmp_path / "cached").read_bytes() == expected != output.read_bytes()
