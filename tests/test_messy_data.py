"""A directory and a table with every oddity, from `dvc repro` to prediction, serving and export."""

import base64
import csv
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import numpy as np
import pytest
import requests
import tensorflow as tf
from PIL import Image

from pathtune.core.errors import PathtuneError
from pathtune.core.serialization import read_csv
from pathtune.inference.runtimes import load_runtime
from pathtune.steps import export
from tests.support.images import create_image, encode_image, write
from tests.support.projects import init, list_executed_stages, rows, run, run_repro_untracked

CLASSES = ["01", "1", "NA", "=été 猫 <b>$x^$"]
TURNED = Image.Exif()
TURNED[0x0112] = 6
FORMS = {
    "{}.JPG": lambda image: encode_image(image, "JPEG"),
    "{}.png": lambda image: encode_image(image.convert("RGBA")),
    "nested/{}.tif": lambda image: encode_image(image, "TIFF"),
    "{}.webp": lambda image: encode_image(image, "WEBP"),
    "{} really a bmp.jpg": lambda image: encode_image(image, "BMP"),
    "{}.gif": lambda image: encode_image(image, "GIF"),
    "{} cmyk.jpeg": lambda image: encode_image(image.convert("CMYK"), "JPEG"),
    "{} turned": lambda image: encode_image(image.rotate(90), "JPEG", exif=TURNED),
}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    directory = tmp_path_factory.mktemp("messy") / "photos"
    table = []
    for number, label in enumerate(CLASSES):
        for index, (pattern, form) in enumerate(list(FORMS.items()) * 3):
            image = create_image((number, index), tint=number)
            if label == "NA":
                grey = np.asarray(image.convert("L"))
                wide = Image.fromarray(grey.astype(np.uint16) * 257)
                content = encode_image(wide) if index % 2 else form(Image.fromarray(grey))
            else:
                content = form(image)
            table.append((f"{label}/{pattern.format(index)}", label, f"patient {index // 2}"))
            write(directory / table[-1][0], content)
    odd = {
        "01/small copy.jpg": encode_image(create_image((0, 1), 40, tint=0), "JPEG"),
        "01/broken.jpg": encode_image(create_image(0), "JPEG")[:300],
        "1/camera.CR3": b"\0\0\0\x18ftypcrx ",
    }
    junk = (".DS_Store", "1/Thumbs.db", "__MACOSX/1/._0.JPG", ".ipynb_checkpoints/a.png", "1/a.txt")
    for name, content in (odd | dict.fromkeys(junk, b"junk")).items():
        write(directory / name, content)
    table += [(name, name.split("/")[0], "") for name in odd]
    with (directory.parent / "labels.csv").open("w", encoding="utf-8-sig", newline="") as file:
        body = [(label, f"photos\\{path}", group) for path, label, group in reversed(table)]
        csv.writer(file, delimiter=";").writerows(
            [["Survey"], [], ["Label", "Path", "Group"], *body]
        )
    return directory


@pytest.fixture(scope="module")
def project(photos, tiny_backbone):
    directory = init(photos.parent / "from directory", photos, tiny_backbone)
    (directory.parent / "log").write_text(run("dvc", "repro", cwd=directory))
    return directory


def test_the_directory_gives_the_right_labels_and_names_its_problems(project):
    assert json.loads((project / "data/model/model.json").read_text())["classes"] == sorted(CLASSES)
    assert json.loads((project / "reports/metrics.json").read_text())["test"]["accuracy"] >= 0.95
    manifest = {row["path"]: row for row in read_csv(project / "data/prepared/manifest.csv")}
    problems = {
        path: row["status"].split(":")[0] for path, row in manifest.items() if not row["split"]
    }
    assert problems == {
        "01/broken.jpg": "corrupt",
        "1/camera.CR3": "unsupported format",
        "1/a.txt": "not an image",
    }
    assert manifest["01/small copy.jpg"]["split"] == manifest["01/1.png"]["split"]
    assert "Left out 3 files (1 corrupt" in (project.parent / "log").read_text()
    page = (project / "reports/report.html").read_text()
    assert "01/broken.jpg" in page
    assert "猫 &lt;b&gt;" in page
    assert "猫 <b>" not in page
    cells = [cell for row in rows(project / "reports/predictions.csv") for cell in row.values()]
    assert not any(cell.startswith("=") for cell in cells)


def test_the_table_keeps_groups_together_and_its_images_are_watched(
    photos, tiny_backbone, tmp_path
):
    shutil.copy(photos.parent / "labels.csv", tmp_path)
    photos = shutil.copytree(photos, tmp_path / "photos")
    settings = {"pathnet.enabled": "false", "autofcl.enabled": "false", "time_limit_minutes": 0.05}
    directory = init(
        photos.parent / "from table", photos.parent / "labels.csv", tiny_backbone, **settings
    )
    run_repro_untracked(directory)
    sides = {}
    for row in read_csv(directory / "data/prepared/manifest.csv"):
        assert row["path"].startswith(f"photos/{row['label']}/")
        if number := re.match(r"\d+", row["path"].rpartition("/")[2]):
            sides.setdefault(int(number[0]) // 2, set()).add(row["split"])
    assert [len(splits) for splits in sides.values()] == [1] * 12
    metrics = json.loads((directory / "reports/metrics.json").read_text())
    assert metrics["selected"] == "linear_probe"
    assert (
        metrics["test"]["accuracy"] == metrics["baselines"]["linear_probe"]["test_accuracy"] > 0.9
    )
    page = (directory / "reports/report.html").read_text()
    assert "gained nothing" not in page
    assert "Layer search: disabled" in page
    assert "Head search: disabled" in page
    assert "Fine-tuning: skipped for the time limit" in page
    assert "Time limit: 3 s was overrun" in page
    assert list_executed_stages(run("dvc", "repro", cwd=directory)) == []
    run("dvc", "stage", "add", "-n", "own", "true", cwd=directory)
    write(photos / "1/0.JPG", create_image(99, tint=1))
    assert list_executed_stages(run("dvc", "repro", "prepare", cwd=directory)) == ["prepare"]


def test_predict_goes_on_past_unreadable_images(project, photos):
    model, output = project / "data/model", project.parent / "out/top.json"
    log = run("pathtune", "predict", model, photos, "--top-k", 9, "--output", output)
    assert "broken.jpg: corrupt" in log
    records = json.loads(output.read_text())
    good = [record for record in records if not record["error"]]
    assert len(records) - len(good) == 2
    assert np.mean([f"/{one['predicted']}/" in one["path"] for one in good]) > 0.95
    assert sum(item["probability"] for item in good[0]["top"]) == pytest.approx(1, abs=1e-4)
    files = photos / "01/broken.jpg", photos / "01/0.JPG"
    lines = run("pathtune", "predict", model, *files, "--top-k", 2).splitlines()
    assert lines[:2] == [
        "path,predicted,confidence,predicted_2,confidence_2,ood_score,out_of_distribution",
        f"{files[0]},,,,,,",
    ]
    assert lines[2].startswith(f"{files[1]},01,")


def test_predict_never_overwrites_an_image(project, photos):
    image = photos / "01/0.JPG"
    before = image.read_bytes()
    log = run("pathtune", "predict", project / "data/model", image, "--output", image, fails=True)
    assert "must end in .csv or .json" in log
    assert image.read_bytes() == before


def test_a_newer_model_format_is_refused(tmp_path):
    write(tmp_path / "model.keras", b"")
    write(tmp_path / "model.json", b'{"format_version": 3}')
    assert "newer pathtune" in run("pathtune", "predict", tmp_path, tmp_path, fails=True)


@contextmanager
def served(uri, project):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["mlflow", "models", "serve", "-m", uri, "--env-manager", "local", "-p", str(port)]
    server = subprocess.Popen(command, cwd=project, start_new_session=True)
    try:
        for _ in range(240):
            assert server.poll() is None
            with suppress(requests.ConnectionError):
                if requests.get(f"http://127.0.0.1:{port}/ping", timeout=60).ok:
                    break
            time.sleep(0.5)
        yield f"http://127.0.0.1:{port}/invocations"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def test_the_served_model_takes_image_files(project, photos):
    (uri,) = re.findall(r"models:/\S+", (project.parent / "log").read_text())
    expected = read_csv(project / "reports/predictions.csv")
    contents = [*((photos / row["path"]).read_bytes() for row in expected), b"broken"]
    records = [{"image": base64.b64encode(content).decode()} for content in contents]
    with served(uri, project) as address:
        answer = requests.post(address, json={"dataframe_records": records}, timeout=60)
        texts = [record["image"] for record in records]
        for payload in (
            {"instances": records},
            {"inputs": records},
            {"inputs": {"image": texts}},
            {"dataframe_split": {"columns": ["image"], "data": [[text] for text in texts]}},
        ):
            assert requests.post(address, json=payload, timeout=60).json() == answer.json()
    *actual, broken = answer.json()["predictions"]
    assert [row["predicted"] for row in actual] == [row["predicted"] for row in expected]
    shares = [row["probabilities"][row["predicted"]] for row in actual]
    assert shares == pytest.approx([float(row["confidence"]) for row in expected], abs=1e-4)
    assert {row["out_of_distribution"] for row in actual} >= {False}
    assert all(0 <= row["ood_score"] <= 2 for row in actual)
    assert broken["ood_score"] is None
    assert (broken["predicted"], broken["error"]) == (None, "corrupt: not an image")


@pytest.mark.parametrize("name", export.SUFFIXES)
def test_an_export_gives_the_right_labels(project, name):
    output = project.parent / f"exports/{name}{export.SUFFIXES[name]}"
    log = run("pathtune", "export", project / "data/model", "--format", name, "--output", output)
    assert len(log.splitlines()) == 1
    labels = (output.parent / f"{name}.labels.txt").read_text().splitlines()
    pixels = np.load(project / "data/prepared/test.npy").astype(np.float32)
    if name == "savedmodel":
        loaded = tf.saved_model.load(str(output))
        outputs = loaded.serve(pixels)
    else:
        outputs, _ = load_runtime(output).run(pixels)
    actual = [labels[index] for index in np.argmax(outputs, axis=1)]
    assert actual == [row["predicted"] for row in read_csv(project / "reports/predictions.csv")]


def test_an_export_that_differs_is_an_error_and_is_not_kept(project, tmp_path, monkeypatch):
    def negate_kernel(model):
        model.layers[-1].kernel.assign(-model.layers[-1].kernel)

    monkeypatch.setattr("pathtune.networks.kernels.use_portable_operations", negate_kernel)
    with pytest.raises(PathtuneError, match="does not compute what the Keras model does"):
        export.export_model(project / "data/model", "savedmodel", tmp_path / "saved")
    assert list(tmp_path.iterdir()) == []


def test_an_export_never_replaces_other_files(project, photos):
    with pytest.raises(PathtuneError, match="no earlier export"):
        export.export_model(project / "data/model", "savedmodel", photos)
