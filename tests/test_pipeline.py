"""A project of an installed wheel, used through DVC. A test that changes it takes a copy."""

import hashlib
import json
import os
import re
import shutil
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from mlflow import MlflowClient
from PIL import Image

from pathtune.core.params import FinetuneParams, load_params, read_yaml
from pathtune.core.paths import STAGES, ProjectPaths
from pathtune.networks.backbones import load_model
from pathtune.pipeline.stages import import_stage_function
from pathtune.search.context import StepContext
from tests.support.images import create_image, write, write_shapes
from tests.support.projects import (
    commit_all,
    edit,
    init,
    list_executed_stages,
    rows,
    run,
    run_repro_untracked,
)

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    directory = tmp_path_factory.mktemp("user") / "mes données"
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", directory, cwd=ROOT)
    shutil.unpack_archive(next(directory.glob("*.whl")), directory / "site", "zip")
    return directory


@pytest.fixture(scope="module")
def project(root, tiny_backbone):
    """Its images are inside it, ignored by git and named by a relative path."""
    images = write_shapes(root / "images", 60)
    # Enough steps and validation images that fine-tuning wins however the CPU rounds.
    settings = {
        "data.validation_fraction": 0.3,
        "training.batch_size": 8,
        "training.learning_rate": 0.01,
        "training.layer_decay": 1.0,
        "finetune.epochs": 20,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(root / "site"))
        assert str(root) in run(sys.executable, "-c", "import pathtune; print(pathtune.__file__)")
        directory = init(root / "project", images, tiny_backbone, **settings)
        images.rename(directory / "images")
        edit(directory / "params.yaml", str(images), "images")
        (directory / ".git/info/exclude").write_text("/images/\n")
        output = run("dvc", "repro", cwd=directory)
    assert list_executed_stages(output) == list(STAGES)
    (root / "first.log").write_text(output)
    commit_all(directory)
    return directory


@pytest.fixture
def copy(project, tmp_path):
    return shutil.copytree(project, tmp_path / "copy")


def read_metrics(project):
    return json.loads((project / "reports/metrics.json").read_text())


def search_runs(project, experiment):
    client = MlflowClient(f"sqlite:///{project / 'mlflow.db'}")
    return client, client.search_runs([client.get_experiment_by_name(experiment).experiment_id])


def read_choices(project):
    names = ("pathnet/geopath.json", "autofcl/head.json", "model/model.json")
    weights = load_model(project / "data/model/model.keras").get_weights()
    return [(project / "data" / name).read_text() for name in names], [w.tobytes() for w in weights]


def hash_files_in(directory):
    paths = filter(Path.is_file, directory.rglob("*"))
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in paths}


def test_the_terminal_is_clean_and_says_where_the_results_are(project, root):
    output = (root / "first.log").read_text()
    # On a machine with a GPU, this line names CUDA_VISIBLE_DEVICES.
    output, device_line_count = re.subn(r"(?m)^Device: CPU, \d+ cores?\..*", "", output)
    assert device_line_count == 1
    assert not re.search("tensorflow|absl|cuda|oneDNN|warning", output, re.IGNORECASE)
    assert "reports/report.html" in output
    assert re.search(r"Layer search: .* of 5 genes, in 2 generations; a linear probe goes", output)
    assert "the rest also trained on the validation images" in output
    assert re.search(r"Head search: .* in 3 trials", output)
    assert re.search(
        r"Fine-tuning: in 20 epochs on \d of 5 genes, the model goes from [\d.]+% to", output
    )


def test_a_project_is_thin_and_pinned(project):
    tracked = run("git", "ls-files", cwd=project).split()
    assert len(tracked) <= 20
    assert not any(":" in name or name.startswith("src") for name in tracked)
    pins = (project / "requirements.txt").read_text().splitlines()
    assert {f"{name}=={version(name)}" for name in ("pathtune", "keras", "h5py")} <= set(pins)
    assert (project / "dvc.yaml").read_bytes() == (ROOT / "dvc.yaml").read_bytes()


def test_the_metrics_derive_from_the_predictions(project):
    metrics, predictions = read_metrics(project), rows(project / "reports/predictions.csv")
    tested = [row for row in rows(project / "data/prepared/manifest.csv") if row["split"] == "test"]
    assert [(r["path"], r["label"]) for r in predictions] == [
        (r["path"], r["label"]) for r in tested
    ]
    accuracy = np.mean([row["label"] == row["predicted"] for row in predictions])
    low, high = metrics["test"]["accuracy_ci95"]
    assert low < metrics["test"]["accuracy"] == accuracy <= high
    assert metrics["test"]["n"] == len(predictions)
    probe_accuracy = metrics["baselines"]["linear_probe"]["validation_accuracy"]
    assert metrics["validation"]["accuracy"] >= probe_accuracy
    assert metrics["selected"] == "finetuned"


def test_predict_reproduces_the_predictions_from_the_original_files(project, tmp_path):
    run(
        "pathtune", "predict", "data/model", "images", "--output", tmp_path / "all.csv", cwd=project
    )
    actual = {row["path"]: row for row in rows(tmp_path / "all.csv")}
    for expected in rows(project / "reports/predictions.csv"):
        row = actual[f"images/{expected['path']}"]
        assert list(row) == ["path", "predicted", "confidence", "ood_score", "out_of_distribution"]
        assert row["predicted"] == expected["predicted"]
        assert float(row["confidence"]) == pytest.approx(float(expected["confidence"]), abs=1e-4)


def test_the_model_loads_in_stock_keras_without_pathtune(project, tmp_path):
    code = (
        "import sys; sys.modules['pathtune'] = None; import keras, keras_hub, numpy as np;"
        "model = keras.saving.load_model('data/model/model.keras', safe_mode=True);"
        "np.save(sys.argv[1], model(np.load('data/prepared/test.npy')))"
    )
    run(sys.executable, "-c", code, tmp_path / "stock.npy", cwd=project)
    expected = [float(row["confidence"]) for row in rows(project / "reports/predictions.csv")]
    assert np.load(tmp_path / "stock.npy").max(axis=1) == pytest.approx(expected, abs=1e-4)


def test_the_report_needs_no_other_file(project):
    page = (project / "reports/report.html").read_text()
    assert f"{read_metrics(project)['test']['accuracy']:.1%} of 36 test images" in page
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}
    assert len(list((project / "reports/figures").iterdir())) == page.count('class="figure"') == 7


def test_a_second_repro_runs_nothing(project):
    assert list_executed_stages(run("dvc", "repro", cwd=project)) == []
    assert list(json.loads(run("dvc", "status", "--json", cwd=project))) == ["fingerprint"]
    assert run("git", "status", "--porcelain", cwd=project) == ""
    assert (project / "data/prepared/train.npy").stat().st_nlink > 1
    assert run("dvc", "config", "core.analytics", cwd=project).strip() == "false"


def test_a_stage_that_is_run_by_hand_leaves_the_cache_intact(copy):
    run("dvc", "checkout", "--relink", cwd=copy)
    assert (copy / "data/prepared/train.npy").stat().st_nlink > 1
    expected = hash_files_in(copy / ".dvc/cache")
    edit(copy / "params.yaml", "seed: 0", "seed: 1")
    run("python", "-m", "stages.prepare", cwd=copy)
    assert hash_files_in(copy / ".dvc/cache") == expected


@pytest.mark.parametrize("stage", STAGES[:-1])
def test_a_stage_reads_only_the_parameters_that_it_declares(copy, stage):
    paths, accessed = ProjectPaths.from_root(copy), set()
    params = load_params(paths.params)
    params = params.model_copy(update={"finetune": FinetuneParams(epochs=1)})

    class RecordingParams:
        def __getattr__(self, name):
            accessed.add(name)
            return getattr(params, name)

    for path in (*copy.glob("data/**/*"), *copy.glob("reports/*")):
        path.chmod(0o755)
    import_stage_function(stage)(paths, RecordingParams(), StepContext())
    declared = set(read_yaml(copy / "dvc.yaml")["stages"][stage]["params"])
    # What `prepare` takes from `backbone` is in its fingerprint.
    declared |= {"backbone"} if stage == "prepare" else set()
    assert accessed == declared - {"time_limit_minutes"}


def test_an_experiment_reruns_the_last_three_stages_and_gives_a_second_row(copy):
    output = run("dvc", "exp", "run", "--name", "more", "-S", "autofcl.trials=4", cwd=copy)
    assert list_executed_stages(output) == ["autofcl", "finetune", "report"]
    assert output.count("Device: CPU") == 1
    client, summaries = search_runs(copy, "pathtune")
    assert [one.data.params["autofcl.trials"] for one in summaries] == ["4", "3"]
    latest = summaries[0]
    assert latest.data.metrics["test.accuracy"] == read_metrics(copy)["test"]["accuracy"]
    assert re.fullmatch("[01]{4}1", latest.data.params["geopath"])
    artifacts = {item.path for item in client.list_artifacts(latest.info.run_id)}
    assert {"report.html", "figures", "generations.csv", "trials.csv"} <= artifacts
    _, stages = search_runs(copy, "pathtune stages")
    assert {one.info.status for one in stages} == {"FINISHED"}
    children = {one.info.run_name: one for one in stages if "mlflow.parentRunId" in one.data.tags}
    assert len(children) == 4 + 4
    assert {"units_1", "activation_2", "dropout_1"} <= children["trial 4"].data.params.keys()
    assert "adjustable_genes" in children["contender 2b"].data.params
    contender_id = children["contender 2b"].info.run_id
    assert len(client.get_metric_history(contender_id, "step_training_loss")) == 3
    assert latest.data.tags["dvc_experiment"] == "more" == latest.info.run_name.split()[1]


def test_a_temporary_experiment_finds_untracked_images_and_a_new_backbone(copy, tiny_backbone):
    shutil.copy(tiny_backbone, copy / "images/.other.keras")
    settings = (
        "backbone.name=images/.other.keras",
        "finetune.epochs=0",
        "pathnet.enabled=false",
        "autofcl.enabled=false",
    )
    options = [part for setting in settings for part in ("-S", setting)]
    output = run("dvc", "exp", "run", "--temp", *options, cwd=copy)
    assert list_executed_stages(output) == list(STAGES[1:])
    assert search_runs(copy, "pathtune")[1][0].data.params["backbone"] == "images/.other.keras"


@pytest.mark.slow
def test_an_edited_backbone_file_is_noticed_and_reverting_it_costs_nothing(copy, tiny_backbone):
    model = load_model(tiny_backbone)
    model.weights[0].assign(2 * model.weights[0])
    edit(copy / "params.yaml", str(tiny_backbone), "mine.keras")
    for source, expected in (
        (tiny_backbone, ["backbone"]),
        (None, ["backbone"]),
        (tiny_backbone, []),
    ):
        shutil.copy(source, copy / "mine.keras") if source else model.save(copy / "mine.keras")
        assert list_executed_stages(run_repro_untracked(copy, "backbone")) == expected


def test_a_clone_without_the_images_recomputes_nothing_and_loses_nothing(copy, tmp_path):
    run("dvc", "remote", "add", "--default", "store", "../remote", cwd=copy)
    run("dvc", "push", cwd=copy)
    commit_all(copy)
    clone = tmp_path / "clone"
    run("git", "clone", copy, clone)
    run("dvc", "pull", cwd=clone)
    assert list_executed_stages(run("dvc", "repro", cwd=clone)) == []
    expected = hash_files_in(clone / "data")
    edit(clone / "params.yaml", "image_size: 32", "image_size: 40")
    assert "Set data.source" in run("dvc", "repro", cwd=clone, fails=True)
    assert hash_files_in(clone / "data") == expected
    edit(clone / "params.yaml", "image_size: 40", "image_size: 32")
    edit(clone / "params.yaml", " trials: 3", " trials: 2")
    assert list_executed_stages(run_repro_untracked(clone, "autofcl")) == ["autofcl"]


def test_dvc_shows_metrics_and_plots(copy):
    assert "test.accuracy" in run("dvc", "metrics", "show", cwd=copy)
    assert "test.accuracy" in run("dvc", "metrics", "diff", "--all", cwd=copy)
    assert "WARNING" not in run("dvc", "plots", "show", cwd=copy)
    assert "Layer search" in (copy / "dvc_plots/index.html").read_text()


@pytest.mark.parametrize(
    ("old", "new"), [("  epochs: 20", "  epoks: 20"), ("seed: 0", "seed: 0\nsead: 1")]
)
def test_a_wrong_key_is_named_and_reverting_it_costs_nothing(copy, old, new):
    edit(copy / "params.yaml", old, new)
    assert "unknown key (did you mean" in run("dvc", "repro", cwd=copy, fails=True)
    edit(copy / "params.yaml", new, old)
    assert list_executed_stages(run("dvc", "repro", cwd=copy)) == []


def test_editing_the_reports_code_reruns_only_the_report(copy, root, tmp_path):
    site = shutil.copytree(root / "site", tmp_path / "site")
    edit(site / "pathtune/report/page.html", "<h1>pathtune", "<h1>Our")
    output = run("dvc", "repro", cwd=copy, env=os.environ | {"PYTHONPATH": str(site)})
    assert list_executed_stages(output) == ["report"]
    assert "<h1>Our report" in (copy / "reports/report.html").read_text()
    assert len(search_runs(copy, "pathtune")[1]) == 1


def test_stages_with_nothing_to_train_do_not_import_tensorflow(copy, tmp_path):
    write(tmp_path / "blocked/tensorflow.py", b"raise SystemExit('TensorFlow was imported')")
    text = (copy / "params.yaml").read_text()
    (copy / "params.yaml").write_text(text.replace("enabled: true", "enabled: false"))
    env = os.environ | {"PYTHONPATH": str(tmp_path / "blocked")}
    stages = ["fingerprint", "prepare", "pathnet", "autofcl", "report"]
    output = run("dvc", "repro", "--force", "--single-item", *stages, cwd=copy, env=env)
    assert list_executed_stages(output) == stages[1:]


def test_code_that_a_user_adds_to_a_stage_script_applies(copy):
    patch = "import pathtune.search.autofcl.trials as t\nt.describe_head = lambda head: 'patched'\n"
    edit(copy / "stages/autofcl.py", 'run_stage("', f'{patch}run_stage("')
    edit(copy / "params.yaml", "generations: 2", "generations: 1")
    assert list_executed_stages(run_repro_untracked(copy, "autofcl")) == ["pathnet", "autofcl"]
    assert {row["head"] for row in rows(copy / "data/autofcl/trials.csv")} == {"patched"}


def test_noise_for_test_images_changes_no_choice_and_the_seed_repeats(copy):
    expected, rng = read_choices(copy), np.random.default_rng(0)
    predictions = rows(copy / "reports/predictions.csv")
    for row in predictions:
        noise = Image.fromarray(rng.integers(0, 256, (32, 32, 3), np.uint8))
        write(copy / "images" / row["path"], noise)
    assert list_executed_stages(run_repro_untracked(copy, "--force", "finetune")) == list(
        STAGES[:-1]
    )
    assert read_choices(copy) == expected
    assert rows(copy / "reports/predictions.csv") != predictions


def test_adding_an_image_reruns_from_prepare_even_with_the_tracking_server_down(copy):
    write(copy / "images/line/new.png", create_image(1))
    env = os.environ | {"MLFLOW_TRACKING_URI": "sqlite:////dev/null/mlflow.db"}
    output = run("dvc", "repro", "backbone", cwd=copy, env=env)
    assert list_executed_stages(output) == ["prepare", "backbone"]
    assert "MLflow did not get its curves" in output
    assert "pathnet" in json.loads(run("dvc", "status", "--json", cwd=copy))


def test_a_moved_project_opens_its_old_artifacts(copy):
    run("pathtune", "relink", copy)
    client, (latest, *_) = search_runs(copy, "pathtune")
    assert latest.info.artifact_uri.startswith(copy.as_uri())
    assert "report.html" in {item.path for item in client.list_artifacts(latest.info.run_id)}
    model = client.get_logged_model(latest.data.tags["model_uri"].removeprefix("models:/"))
    assert model.artifact_location.startswith(copy.as_uri())
