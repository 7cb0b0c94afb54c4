import shutil
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from pathtune.core.arrays import ArrayDataset
from pathtune.core.callbacks import ProgressCallback
from pathtune.core.errors import PathtuneError
from pathtune.core.params import DataParams
from pathtune.core.serialization import read_csv, read_json
from pathtune.steps.prepare import prepare
from tests.support.images import decode, encode_image, write, write_classes


@pytest.fixture
def images(tmp_path):
    return tmp_path / "images"


@pytest.fixture
def manifest(tmp_path):
    def run(source):
        prepare(
            DataParams(source=str(source), image_size=32), 0, tmp_path / "out", ProgressCallback()
        )
        return {row["path"]: row for row in read_csv(tmp_path / "out/manifest.csv")}

    return run


def test_the_arrays_match_the_manifest(images, manifest, tmp_path):
    write_classes(images, {"b": 12, "a": 12})
    write(images / "a/005.png", b"broken")
    write(images / "a/notes.txt", b"text")
    rows = manifest(images)
    assert rows["a/005.png"]["status"].startswith("corrupt")
    assert (rows["a/notes.txt"]["status"], rows["a/005.png"]["split"]) == ("not an image", "")
    classes = read_json(tmp_path / "out/classes.json")
    for split in ("train", "validation", "test"):
        samples = ArrayDataset.load(tmp_path / "out", split)
        paths = [path for path, row in rows.items() if row["split"] == split]
        for path, pixels, label in zip(paths, samples.inputs, samples.labels, strict=True):
            assert classes[label] == path[0]
            assert np.array_equal(pixels, decode((images / path).read_bytes(), 32))


def test_a_stated_split_is_kept_and_its_leaks_leave_training(images, manifest):
    write_classes(images / "train", {"a": 10, "b": 10})
    write_classes(images / "test", {"a": 4, "b": 4}, first_seed=1)
    write(images / "train/a/leak.jpg", encode_image(Image.open(images / "test/a/000.png"), "JPEG"))
    shutil.copy(images / "train/a/001.png", images / "train/b/mislabelled.png")
    rows = manifest(images)
    assert {path: row["status"] for path, row in rows.items() if not row["split"]} == {
        "train/a/leak.jpg": "duplicate of a test image: test/a/000.png",
        "train/a/001.png": "duplicate with another label: train/b/mislabelled.png",
        "train/b/mislabelled.png": "duplicate with another label: train/a/001.png",
    }
    assert all((row["split"] == "test") == path.startswith("test/") for path, row in rows.items())
    assert Counter(row["split"] for row in rows.values())["validation"] == 3


def test_a_class_of_two_images_is_trained_and_tested(images, manifest):
    rows = manifest(write_classes(images, {"a": 14, "b": 14, "rare": 2}))
    assert {row["split"] for row in rows.values() if row["label"] == "rare"} == {"train", "test"}


@pytest.mark.parametrize(
    ("counts", "broken", "message"),
    [
        ({}, [], "has no labelled images"),
        ({"a": 9}, [], "at least 2 classes"),
        ({"a": 9, "b": 2}, [], "at least 3 different images"),
        ({"a": 9, "b": 9}, ["a/1.cr3"], r"1 file \(1 unsupported format\) cannot be used"),
        ({"a": 20, "b": 20}, ["c/1.jpg"], "No image of the class 'c'"),
        ({"train/a": 5, "train/b": 5, "test/B": 3}, [], "'B' has no training image"),
    ],
)
def test_data_that_cannot_work_says_what_is_needed(images, manifest, counts, broken, message):
    images.mkdir()
    write_classes(images, counts)
    for name in broken:
        write(images / name, b"?")
    with pytest.raises(PathtuneError, match=message):
        manifest(images)


def test_a_small_disk_is_refused_before_decoding(images, manifest, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    with pytest.raises(PathtuneError, match="Free disk space"):
        manifest(write_classes(images, {"a": 5, "b": 5}))


def test_the_digits_are_all_there(manifest):
    rows = manifest("builtin:digits").values()
    assert Counter(row["split"] for row in rows) == {"train": 1151, "validation": 287, "test": 359}
