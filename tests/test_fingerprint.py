"""The digests of a stage's external inputs."""

import hashlib
import os

import pytest

from pathtune.core.errors import MissingInputError
from pathtune.core.params import DataParams, Params
from pathtune.core.paths import ProjectPaths
from pathtune.pipeline import digests
from pathtune.pipeline.digests import hash_files
from pathtune.pipeline.fingerprint import compute_fingerprint
from tests.support.images import create_image, write, write_classes


def fingerprint_source(tmp_path, source):
    params = Params(data=DataParams(source=str(source)))
    return compute_fingerprint("prepare", ProjectPaths.from_root(tmp_path / "project"), params)


@pytest.mark.parametrize("source", ["images", "linked", "labels.csv"])
def test_an_edited_image_changes_the_fingerprint_and_a_touched_one_does_not(tmp_path, source):
    images = write_classes(tmp_path / "images", {"a": 2, "b": 2})
    (tmp_path / "linked").mkdir()
    for name in "ab":
        (tmp_path / "linked" / name).symlink_to(images / name)
    (tmp_path / "labels.csv").write_text("path,label\nimages/a/000.png,a\nimages/b/000.png,b\n")
    expected = fingerprint_source(tmp_path, tmp_path / source)
    (images / "a/000.png").touch()
    assert fingerprint_source(tmp_path, tmp_path / source) == expected
    write(images / "a/000.png", create_image(9))
    assert fingerprint_source(tmp_path, tmp_path / source) != expected


def test_a_cached_digest_is_used_until_the_file_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "MIN_CACHED_AGE_SECONDS", -1)
    path, cache_file = tmp_path / "file", tmp_path / "cache.json"
    path.write_text("old")
    (digest,) = hash_files([path], cache_file)
    cache_file.write_text(cache_file.read_text().replace(digest, "cached"))
    assert hash_files([path], cache_file) == ["cached"]
    stat = path.stat()
    while path.stat().st_ctime_ns == stat.st_ctime_ns:
        path.write_text("new")
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert hash_files([path], cache_file) == [hashlib.sha256(b"new").hexdigest()]


@pytest.mark.parametrize("source", ["builtin:digits", "tfds:cifar100"])
def test_a_named_source_needs_no_file(tmp_path, source):
    assert list(fingerprint_source(tmp_path, source)) == ["code"]


@pytest.mark.parametrize("source", ["nowhere", "empty", "labels.csv"])
def test_missing_images_are_told_apart_from_other_errors(tmp_path, source):
    (tmp_path / "empty").mkdir()
    (tmp_path / "labels.csv").write_text("path,label\nimages/1.png,a\nimages/2.png,b\n")
    with pytest.raises(MissingInputError, match=r"Set data\."):
        fingerprint_source(tmp_path, tmp_path / source)
