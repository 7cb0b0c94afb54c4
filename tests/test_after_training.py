"""What users do with a first model: evaluate it, quantize it, and train on from it."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from mlflow import MlflowClient

import pathtune
from pathtune.core.callbacks import ProgressCallback
from pathtune.inference.metadata import ModelMetadata
from pathtune.inference.precision import Precision
from pathtune.steps import quantization
from pathtune.tracking import UNTRACKED_VARIABLE
from tests.support.images import create_image, write, write_classes
from tests.support.projects import edit, init, rows, run

SETTINGS = {"pathnet.enabled": "false", "autofcl.enabled": "false", "finetune.epochs": 1}
COUNTS = {"<b>red": 40, "green": 40, "=blue": 40}


class Recorder(ProgressCallback):
    text = ""

    def log_message(self, text):
        self.text += text


@pytest.fixture(scope="module")
def project(tmp_path_factory, tiny_backbone):
    """Its path and MLflow's variables are hostile to tracking, and one label is wrong."""
    root = tmp_path_factory.mktemp("user")
    images = write_classes(root / "images", COUNTS)
    write(images / "green/wrong.png", create_image(1, tint=2))
    directory = init(root / "a%20b?c", images, tiny_backbone, **SETTINGS)
    env = os.environ | {"MLFLOW_EXPERIMENT_NAME": "waste/2027", "MLFLOW_RUN_ID": "0" * 32}
    run("dvc", "repro", cwd=directory, env=env)
    return directory


@pytest.fixture(scope="module")
def exports(project):
    paths = {name: project.parent / f"model.{name}" for name in ("onnx", "litert")}
    for name, path in paths.items():
        pathtune.export_model(project / "data/model", name, path, quantize="int8")
    return paths


@pytest.fixture(autouse=True)
def outside_any_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(UNTRACKED_VARIABLE, "1")


def search_runs(project, name):
    client = MlflowClient(f"sqlite:///{project.parent}/a%2520b%3Fc/mlflow.db")
    return client.search_runs([client.get_experiment_by_name(name).experiment_id])


def read_json(path):
    return json.loads(path.read_text())


def test_the_wrong_label_leads_the_list_and_is_in_the_report(project):
    issues = rows(project / "reports/label_issues.csv")
    assert list(issues[0].items())[:3] == [
        ("path", "green/wrong.png"),
        ("label", "green"),
        ("suggested", "'=blue"),
    ]
    assert len(issues) == 121 - len(rows(project / "reports/predictions.csv"))
    page = (project / "reports/report.html").read_text()
    assert "green/wrong.png" in page
    assert "too wide to choose" in page
    assert "<b>red" not in page


def test_the_summary_row_describes_the_run(project):
    (summary,), metrics = (
        search_runs(project, "waste/2027"),
        read_json(project / "reports/metrics.json"),
    )
    info, data = summary.info, summary.data
    assert info.run_name.startswith(f"{metrics['validation']['accuracy']:.1%} ")
    assert info.end_time - info.start_time > 1000 * data.metrics["seconds.total"]
    assert summary.inputs.dataset_inputs[0].dataset.name == "images"
    assert float(data.params["learning_rate"]) > 0
    assert data.metrics["model.megabytes"] > 0 < data.metrics["model.latency_milliseconds"]
    assert data.metrics["validation.accuracy_ci95_low"] < metrics["validation"]["accuracy"]
    stage_runs = search_runs(project, "waste/2027 stages")
    assert {one.data.tags["stage"] for one in stage_runs} == {"backbone", "finetune"}
    assert all(one.info.run_id in data.tags["mlflow.note.content"] for one in stage_runs)
    assert {path.name for path in project.parent.glob("a*")} == {project.name}


def test_evaluating_the_training_source_gives_the_test_metrics(project, monkeypatch):
    monkeypatch.delenv(UNTRACKED_VARIABLE)
    actual = pathtune.evaluate(project / "data/model", project.parent / "images", "out")
    expected = read_json(project / "reports/metrics.json")["test"]
    assert expected.items() <= actual.items()
    assert actual["overlap_with_training"] == 121 - expected["n"]
    assert read_json(Path("out/metrics.json")) == actual
    assert len(rows(Path("out/predictions.csv"))) == expected["n"]
    (logged,) = search_runs(project, "pathtune evaluations")
    assert logged.data.metrics["accuracy"] == expected["accuracy"]


@pytest.mark.parametrize("name", ["onnx", "litert"])
def test_an_export_evaluates_and_predicts_without_tensorflow(project, exports, name, tmp_path):
    write(tmp_path / "blocked/tensorflow.py", b"raise SystemExit('TensorFlow was imported')")
    env = os.environ | {"PYTHONPATH": str(tmp_path / "blocked")}
    later = write_classes(tmp_path / "later", {"<b>red": 5, "GREEN": 5, "=blue": 0, "cat": 3}, 1)
    write(later / "GREEN/mistake.png", create_image(2, tint=0))
    write(later / "GREEN/broken.png", b"?")
    trained = rows(project / "reports/label_issues.csv")[0]["path"]
    shutil.copy(project.parent / "images" / trained, later / "<b>red/renamed.png")
    output = run("pathtune", "evaluate", exports[name], later, env=env)
    metrics = read_json(Path("evaluation-results/metrics.json"))
    assert (metrics["n"], metrics["accuracy"]) == (11, 10 / 11)
    assert (metrics["overlap_with_training"], metrics["skipped"]) == (1, 1)
    assert metrics["unknown_classes"] == {"cat": 3}
    assert "does not have: cat" in output
    assert "GREEN/mistake.png" in Path("evaluation-results/report.html").read_text()
    write(tmp_path / "noise.png", create_image(0).point(lambda value: 255 * (value % 2)))
    known = project.parent / "images/green/000.png"
    run("pathtune", "predict", exports[name], known, "noise.png", "--output", "p.csv", env=env)
    assert [row["out_of_distribution"] for row in rows(Path("p.csv"))] == ["false", "true"]


def test_an_export_has_only_the_probabilities_as_output(exports):
    import onnxruntime
    from ai_edge_litert.interpreter import Interpreter

    pixels = np.zeros((2, 32, 32, 3), np.float32)
    (first,) = onnxruntime.InferenceSession(exports["onnx"]).run(None, {"pixels": pixels})
    (second,) = Interpreter(str(exports["litert"])).get_signature_runner()(pixels=pixels).values()
    assert first.shape == second.shape == (2, 3)


def test_evaluate_replaces_no_foreign_file_and_explains_an_empty_result(project, exports):
    with pytest.raises(pathtune.PathtuneError, match="--force"):
        pathtune.evaluate(exports["onnx"], project.parent / "images", project / "reports")
    with pytest.raises(pathtune.PathtuneError, match=r"no image to score.* and not cat"):
        pathtune.evaluate(exports["onnx"], write_classes(Path("other"), {"cat": 2}))
    with pytest.raises(pathtune.PathtuneError, match="no intact ONNX or LiteRT file"):
        pathtune.Classifier(project / "params.yaml")


def test_a_model_without_attachments_has_no_score_and_an_unknown_overlap():
    model = Path(__file__).parent / "formats/2"
    metrics = pathtune.evaluate(model, write_classes(Path("images"), {"01": 2, "1": 2}))
    assert (metrics["overlap_with_training"], metrics["out_of_distribution"]) == (None, None)


def test_quantization_outside_a_project_needs_images(project):
    model, progress = shutil.copytree(project / "data/model", Path("model")), Recorder()
    with pytest.raises(pathtune.PathtuneError, match="--data"):
        pathtune.export_model(model, "onnx", "m.onnx", quantize="float16")
    options = {"quantize": "float16", "data": project.parent / "images", "progress": progress}
    assert pathtune.export_model(model, "onnx", "m.onnx", **options) < 0.01
    assert "0.0% of the predictions changed" in progress.text


def test_quantization_falls_back_to_weights_and_refuses_a_model_that_is_far_off(project, tmp_path):
    from pathtune.inference.onnx_conversion import convert_to_onnx
    from pathtune.networks.backbones import load_model

    metadata, path = ModelMetadata.load(project / "data/model"), tmp_path / "model.onnx"
    data = quantization.load_quantization_data(metadata, None)

    def convert(precision, images):
        """Calibrating on grey images ruins the activations, and leaves the weights alone."""
        convert_to_onnx(model, path, precision, 0 * images + 127)
        return path

    shipped = load_model(metadata.path / "model.keras")
    model = type(shipped)(shipped.inputs[0], [shipped.outputs[0], shipped.layers[-1].input])
    model(data.train.inputs[:1])
    precisions, progress = (Precision.INT8, Precision.INT8_WEIGHTS), Recorder()
    error, _ = quantization.quantize_model(metadata, precisions, data, convert, progress)
    assert error < 0.1
    assert "With int8 weights:" in progress.text
    with pytest.raises(pathtune.PathtuneError, match="too far off"):
        quantization.quantize_model(metadata, precisions[:1], data, convert, progress)


def test_a_run_from_an_earlier_model_adds_a_class_and_tests_only_unseen_images(project, tmp_path):
    images = write_classes(tmp_path / "images", COUNTS | {"yellow": 30})
    settings = SETTINGS | {"seed": 1, "data.image_size": 40, "finetune.epochs": 0}
    later = init(tmp_path / "later", images, project / "data/model", **settings)
    run("dvc", "repro", "finetune", cwd=later)
    before, after = (rows(one / "reports/predictions.csv") for one in (project, later))
    assert {row["path"] for row in after if row["label"] != "yellow"} == {r["path"] for r in before}
    assert len(pathtune.Classifier(later / "data/model").classes) == 4
    assert read_json(later / "reports/metrics.json")["test"]["accuracy"] > 0.9
    # The wrong label's image trained only the earlier model, at another size.
    assert pathtune.evaluate(later / "data/model", project.parent / "images")["n"] == len(before)
    edit(later / "params.yaml", str(project / "data/model"), "data/model")
    assert "Copy data/model" in run("dvc", "repro", cwd=later, fails=True)
    assert (later / "data/model/model.keras").is_file()
