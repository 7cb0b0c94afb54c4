import shutil
from pathlib import Path

import keras
import pytest
from mlflow import MlflowClient

from pathtune.core.errors import PathtuneError
from pathtune.study.plan import load_study
from tests.support.images import write_shapes
from tests.support.projects import list_executed_stages, rows, run

STUDIES = Path(__file__).parents[1] / "studies"
STUDY = """
methods:
  proposal-3: {pathnet.generations: 2}
  autofcl-bayesian: {autofcl: {trials: 3, epochs: 2, final_epochs: 2}}
  broken: {like: proposal-3, backbone.name: missing.keras}
data: {shapes: images}
backbones:
  tiny: {backbone.name: tiny.keras}
seeds: [0]
set: {data.image_size: 32, pathnet.population: 4}
published: [{method: proposal-3, data: shapes, backbone: tiny, accuracy: 0.5}]
"""


def test_a_study_shares_stages_outlives_a_failed_cell_and_repeats_none(tmp_path, tiny_backbone):
    write_shapes(tmp_path / "images", 20)
    shutil.copy(tiny_backbone, tmp_path / "tiny.keras")
    (tmp_path / "s.yaml").write_text(STUDY)
    output, cells = tmp_path / "s-results", tmp_path / "s-results/cells/shapes/tiny"

    def study(device_line_count):
        printed = run("pathtune", "study", "s.yaml", cwd=tmp_path, fails=True)
        assert printed.count("Device: CPU") == device_line_count
        assert "missing.keras" in printed
        assert "1 of 3 cells failed" in printed
        return {
            c.name: list_executed_stages((c / "seed-0/log.txt").read_text())
            for c in cells.iterdir()
        }

    assert study(device_line_count=1)["broken"] == []
    table = rows(output / "table.csv")
    assert [(row["method"], row["split"], row["published"]) for row in table] == [
        ("proposal-3", "test", "0.5"),
        ("autofcl-bayesian", "validation", ""),
    ]
    for row in table:
        predictions = rows(cells / row["method"] / "seed-0/reports/predictions.csv")
        right = sum(one["label"] == one["predicted"] for one in predictions)
        assert float(row["mean"]) == right / len(predictions)
    heads = keras.saving.load_model(cells / "autofcl-bayesian/seed-0/data/model/model.keras").layers
    trained = [
        v for one in heads if one.name.startswith(("head", "prob")) for v in one.trainable_weights
    ]
    assert len(trained) > 2
    assert int(table[1]["adjusted_parameters"]) == sum(v.numpy().size for v in trained)
    figures = {path.stem for path in (output / "figures/shapes/tiny").iterdir()}
    assert figures == {"curves", "boxes", "layers", "trials"}

    assert study(device_line_count=0) == {
        "proposal-3": [],
        "autofcl-bayesian": [],
        "broken": [],
    }
    client = MlflowClient(f"sqlite:///{output / 'mlflow.db'}")
    runs = client.search_runs([client.get_experiment_by_name("pathtune studies").experiment_id])
    assert len(runs) == 2

    without_test = cells / "autofcl-bayesian/seed-0"
    assert "of 12 validation images right" in run("dvc", "repro", cwd=without_test)
    assert "Test accuracy" not in (without_test / "reports/report.html").read_text()


@pytest.mark.parametrize("path", sorted(STUDIES.iterdir()), ids=lambda path: path.name)
def test_a_shipped_study_is_valid(path):
    study, cells = load_study(path)
    assert len(cells) == len(study.methods) * len(study.data) * len(study.backbones) * len(
        study.seeds
    )
    names = {(cell.method, cell.data, cell.backbone) for cell in cells}
    assert {(one.method, one.data, one.backbone) for one in study.published} <= names


@pytest.mark.parametrize("name", sorted(path.name for path in STUDIES.glob("pathnet*")))
def test_the_five_pathnet_methods_get_equal_scans(name):
    scans = {}
    for cell in load_study(STUDIES / name)[1]:
        pathnet = cell.params.pathnet
        assert pathnet.bout_steps == "epoch" or not pathnet.enabled
        count = 2 * pathnet.generations * pathnet.enabled + cell.params.finetune.epochs
        scans.setdefault(count, set()).add(cell.method)
    ((count, methods),) = scans.items()
    assert count > 0
    assert methods >= {"proposal-1", "proposal-2", "proposal-3", "from-scratch", "fine-tuning"}


def test_settings_for_all_cells_do_not_turn_a_method_into_another():
    _, cells = load_study(STUDIES / "example.yaml")
    epochs = {cell.method: cell.params.finetune.epochs for cell in cells}
    assert epochs == {"linear-probe": 0, "pathtune": 3}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds:", "seed:", "seed: Extra inputs"),
        ("like: proposal-3", "like: mine", "broken must be one of these"),
        ("generations: 2", "generations: 0", "For proposal-3 on shapes.*\n.*generations is 0"),
        ("{shapes:", "{../up:", "should match pattern"),
        ("{shapes: images}", "{shapes: {}}", "shapes needs a source"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(tmp_path, old, new, message):
    (tmp_path / "s.yaml").write_text(STUDY.replace(old, new))
    with pytest.raises(PathtuneError, match=message):
        load_study(tmp_path / "s.yaml")
