"""TensorFlow Datasets' real builders, on tiny archives under the official file names."""

import hashlib
import io
import json
import tarfile
import zipfile
from collections import Counter

import numpy as np
import pytest
import scipy.io
import tensorflow_datasets as tfds
from tensorflow_datasets.core.download import checksums, downloader

from pathtune.core.errors import PathtuneError
from pathtune.core.params import DataParams
from pathtune.core.serialization import read_csv
from pathtune.datasets.images.decoder import Decoder
from pathtune.datasets.sources import open_source
from pathtune.steps.prepare import prepare
from tests.support.images import CLASS_COLORS, create_image, encode_image, write
from tests.support.projects import run


def image(seed, label, size=32):
    return create_image(seed, size, tint=label)


def tar(members):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return file.getvalue()


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def mat(**arrays):
    file = io.BytesIO()
    scipy.io.savemat(file, arrays)
    return file.getvalue()


def jpegs(pattern, names, count):
    return {
        pattern.format(name, n): encode_image(image((label, n), label), "JPEG")
        for label, name in enumerate(names)
        for n in range(count)
    }


def cifar100():
    def records(numbers):
        planes = (np.asarray(image(n, n % 2)).transpose(2, 0, 1).tobytes() for n in numbers)
        return b"".join(bytes([7, n % 2]) + one for n, one in zip(numbers, planes, strict=True))

    members = {
        "train.bin": records(range(12)),
        "test.bin": records(range(12, 16)),
        "fine_label_names.txt": "\n".join(f"fine{n}" for n in range(100)).encode(),
        "coarse_label_names.txt": "\n".join(f"coarse{n}" for n in range(20)).encode(),
    }
    archive = tar({f"cifar-100-binary/{name}": content for name, content in members.items()})
    return {"cifar-100-binary.tar.gz": archive}, ["fine0", "fine1"], {"train": 12, "test": 4}


def svhn_cropped():
    def part(numbers):
        pixels = np.stack([image(n, n % 2) for n in numbers], axis=-1)
        return mat(X=pixels, y=[[1 if n % 2 else 10] for n in numbers])

    parts = {"train": range(6), "test": range(6, 10), "extra": range(10, 12)}
    files = {f"{name}_32x32.mat": part(numbers) for name, numbers in parts.items()}
    return files, ["0", "1"], {"train": 6, "test": 4}


def food101():
    names = ["apple_pie", "pizza"]
    members = jpegs("food-101/images/{}/{}.jpg", names, 5)
    for split, numbers in (("train", range(3)), ("test", range(3, 5))):
        listed = {name: [f"{name}/{n}" for n in numbers] for name in names}
        members[f"food-101/meta/{split}.json"] = json.dumps(listed).encode()
    return {"food-101.tar.gz": tar(members)}, names, {"train": 6, "test": 4}


def caltech101():
    inner = tar(jpegs("101_ObjectCategories/{}/{}.jpg", ["ant", "Faces"], 32))
    archive = zipped({"caltech-101/101_ObjectCategories.tar.gz": inner})
    return {"caltech-101.zip": archive}, ["ant", "faces"], {"train": 60, "test": 4}


def oxford_flowers102():
    members = {f"jpg/image_{n + 1:05}.jpg": encode_image(image(n, n % 2), "JPEG") for n in range(8)}
    files = {
        "102flowers.tgz": tar(members),
        "imagelabels.mat": mat(labels=[[1, 2] * 4]),
        "setid.mat": mat(trnid=[[1, 2]], valid=[[3, 4]], tstid=[[5, 6, 7, 8]]),
    }
    names = ["pink primrose", "hard-leaved pocket orchid"]
    return files, names, {"train": 2, "validation": 2, "test": 4}


def uc_merced():
    names = ["beach", "forest"]
    members = {
        f"UCMerced_LandUse/Images/{name}/{name}{n}.tif": encode_image(
            image(n, label, 40 + n), "TIFF"
        )
        for label, name in enumerate(names)
        for n in range(3)
    }
    return {"UCMerced_LandUse.zip": zipped(members)}, names, {"train": 6}


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    def refuse(*args, **kwargs):
        raise ConnectionError("no route")

    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setattr(downloader._Downloader, "download", refuse)
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)


@pytest.fixture
def supply(tmp_path, monkeypatch):
    """Puts files where the error message says, and has the builder expect their checksums."""

    def supply_files(name, files):
        builder = tfds.builder_cls(name)
        infos = {}
        for address, info in builder.url_infos.items():
            content = files.get(info.filename, b"")
            digest = hashlib.sha256(content).hexdigest()
            infos[address] = checksums.UrlInfo(len(content), digest, info.filename)
        monkeypatch.setattr(builder, "url_infos", infos)
        for file, content in files.items():
            write(tmp_path / "tfds/downloads/manual" / file, content)

    return supply_files


@pytest.mark.parametrize(
    "made", [cifar100, svhn_cropped, food101, caltech101, oxford_flowers102, uc_merced]
)
def test_a_set_keeps_its_labels_and_official_splits(made, supply):
    files, names, counts = made()
    supply(made.__name__, files)
    with open_source(DataParams(source=f"tfds:{made.__name__}")) as entries:
        assert Counter(entry.split for entry in entries) == counts
        for entry in entries:
            colour = entry.read(Decoder(32).decode).mean(axis=(0, 1))
            assert entry.label == names[np.linalg.norm(colour - CLASS_COLORS[:2], axis=1).argmin()]


def test_pooling_splits_all_images_80_to_20(supply, tmp_path):
    supply("food101", food101()[0])
    fractions = {"validation_fraction": 0.2, "test_fraction": 0.0}
    params = DataParams(source="tfds:food101", stated_split="pool", **fractions)
    prepare(params, 0, tmp_path / "out")
    splits = Counter(row["split"] for row in read_csv(tmp_path / "out/manifest.csv"))
    assert splits == {"train": 8, "validation": 2}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("uc_merced", r"no route\n.*tfds/downloads/manual:\n.*UCMerced_LandUse.zip"),
        ("uc_mercedes", "cannot open 'uc_mercedes'"),
        ("imdb_reviews", "0 features that could be the image"),
    ],
)
def test_a_set_that_cannot_be_had_says_what_to_do(name, message):
    with (
        pytest.raises(PathtuneError, match=message),
        open_source(DataParams(source=f"tfds:{name}")),
    ):
        pass


def test_a_project_prepares_a_set(supply, tmp_path):
    supply("cifar100", cifar100()[0])
    with open_source(DataParams(source="tfds:cifar100")):
        run("pathtune", "init", tmp_path / "p", "--data", "tfds:cifar100")
    assert "2 classes; images: 10 train" in run("dvc", "repro", "prepare", cwd=tmp_path / "p")
