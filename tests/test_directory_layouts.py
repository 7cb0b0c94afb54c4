"""Labels and splits from directory names."""

import io
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pathtune.core.errors import PathtuneError
from pathtune.datasets.entries import NO_CLASS_DIRECTORY, Entry
from pathtune.datasets.layouts import label_by_directory
from tests.support.sources import create_source, describe_images

EXCLUDED = NO_CLASS_DIRECTORY.replace(" ", "-")


@pytest.fixture(params=["source", "source.ZIP"])
def source_path(request, tmp_path):
    return tmp_path / request.param


def add_file_names(directories):
    return " ".join(f"{directory}/1.png" for directory in directories.split())


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("a/1.png b/1.PNG", "a: b:"),
        ("cover.png set/v2/a/1.png set/v2/b/1.png", f"{EXCLUDED} a: b:"),
        ("01/1.png 1/1.png NA/no_extension", "01: 1: NA:"),
        ("a/1.png a/.ipynb_checkpoints/1.png a/._1.png a/Thumbs.db __MACOSX/a/1.png", "a:"),
        (unicodedata.normalize("NFD", "é/1.png") + " 猫/1.png", "é: 猫:"),
    ],
)
def test_directories_are_classes(source_path, names, expected):
    assert describe_images(create_source(source_path, names)) == expected


@pytest.mark.parametrize(
    ("directories", "expected"),
    [
        ("TEST/a Training/a Valid/b", "a:test a:train b:validation"),
        ("Test+Set/a Training+Set/a Training+Set/b", "a:test a:train b:train"),
        ("train2017/a train2017/b val2017/a", "a:train b:train a:validation"),
        ("TestData/a trainset/a trainset/b", "a:test a:train b:train"),
        (
            "test_set/test_set/a train_set/train_set/a train_set/train_set/b",
            "a:test a:train b:train",
        ),
        ("test/images/a train/images/a train/images/b", "a:test a:train b:train"),
        (
            "x_pred/x_pred x_test/x_test/a x_train/x_train/a x_train/x_train/b",
            "unlabelled a:test a:train b:train",
        ),
        (
            "asl_test/asl_test asl_train/asl_train/A asl_train/asl_train/B",
            "unlabelled A:train B:train",
        ),
        ("final_test/a train/a train/b", "a:test a:train b:train"),
        ("test train/a train/b", "unlabelled a:train b:train"),
        ("test/unknown train/a train/b", "unlabelled a:train b:train"),
        ("single_prediction train/a train/b", "unlabelled a:train b:train"),
        ("test-mixed test/a train/a train/b", "unlabelled a:test a:train b:train"),
        ("test/a/2020 train/a/2019 train/b", "a:test a:train b:train"),
        ("test/train train/car train/train", "train:test car:train train:train"),
        ("a/test a/train b/train", "a:test a:train b:train"),
        ("a a/test a/train b/test b/train", "a: a:test a:train b:test b:train"),
        ("a/test a/train b", "a:test a:train b:"),
        ("a a/test b b/test", "a: a:test b: b:test"),
        ("a/a_test a/a_train b/b_test b/b_train", "a:test a:train b:test b:train"),
        ("Cat_test Cat_train dog_test dog_train", "Cat:test Cat:train dog:test dog:train"),
        ("cat_test cat_train dog_train", "cat:test cat:train dog:train"),
        ("a b test", "a: b: unlabelled"),
        ("a b test/a test/b", "a: b: a:test b:test"),
        ("plants/a plants/b test", "a: b: unlabelled"),
        ("a b copy/a copy/b", f"a: b: {EXCLUDED} {EXCLUDED}"),
        (
            "copy/test/a copy/train/a copy/train/b test/a train/a train/b",
            f"{EXCLUDED} {EXCLUDED} {EXCLUDED} a:test a:train b:train",
        ),
    ],
)
def test_split_directories_are_not_classes(source_path, directories, expected):
    assert describe_images(create_source(source_path, add_file_names(directories))) == expected


@pytest.mark.parametrize(
    "directories",
    [
        "car train",
        "car train/diesel train/steam",
        "bullet_train car contest test_tube",
        "bullet_train test_tube",
        "bullet_train/2019 test_tube/2019",
        "test_tube train/diesel train/steam",
        "control test",
        "expired invalid valid",
        "a/2019 a/2020 b",
        "a/2019 a/2020 b/2019 b/2020",
        "a/batch_1 a/batch_2 b/batch_1 b/batch_2",
        "a/images b/images",
        "animals/cat animals/dog vehicles/car vehicles/train",
        "0/1 0/2 1 2 3",
    ],
)
def test_classes_with_misleading_names_or_subdirectories(source_path, directories):
    expected = " ".join(f"{path.split('/')[0]}:" for path in directories.split())
    assert describe_images(create_source(source_path, add_file_names(directories))) == expected


@pytest.mark.parametrize(
    ("directories", "message"),
    [
        ("train/a train/b holdout/a", "images in: holdout"),
        ("a/train a/test a/holdout b/train", "images in: a/holdout"),
        ("train test", "test, train are split directories without class directories"),
        ("x_train/x_train x_test/x_test", "x_test, x_train are split directories"),
        ("train/train test1/test1", "test1, train are split directories"),
        ("color/a color/b gray/a gray/b", r"color, gray have the same subdirectories \(a, b\)"),
        ("train/x/a train/x/b train/y/a train/y/b test/x/a", "x, y have the same subdirectories"),
        ("data/train/a data/train/b data/test/a docs", "data.image_directory: data "),
        ("v1/x/train/a v1/x/test/a v2/y/train/a", "data.image_directory: v1/x "),
        ("control placebo test1 test2", "test1, test2 could be classes or unlabelled splits"),
        ("a b c extra/a extra/b", "extra is a data set"),
        ("x_train/a x_test/a y_train/a y_test/a", "several training directories"),
    ],
)
def test_an_ambiguous_layout_names_the_directories(source_path, directories, message):
    with pytest.raises(PathtuneError, match=message):
        describe_images(create_source(source_path, add_file_names(directories)))


def test_image_directory_resolves_repeated_subdirectories(source_path):
    source = create_source(source_path, add_file_names("color/a color/b gray/a gray/b"))
    assert describe_images(source, image_directory="color/") == f"a: b: {EXCLUDED} {EXCLUDED}"
    assert describe_images(source, image_directory=".") == "color: color: gray: gray:"
    with pytest.raises(PathtuneError, match=r"no images in colour/.*color/a, color/b"):
        describe_images(source, image_directory="colour")


NAMES = st.sampled_from(["a", "b", "c", "train", "test", "valid", "x_train", "x_test", "images"])


@given(st.lists(st.lists(NAMES, max_size=4), max_size=8))
def test_any_tree_keeps_its_paths_and_ignores_order_and_wrappers(directories):
    def label(paths, prefix=""):
        try:
            entries = label_by_directory([Entry(prefix + path, io.BytesIO) for path in paths])
        except PathtuneError:
            return None
        assert [entry.path for entry in entries] == [prefix + path for path in paths]
        assert all(bool(entry.label) == (entry.status == "ok") for entry in entries)
        return {(e.path.removeprefix(prefix), e.label, e.split, e.status) for e in entries}

    paths = ["/".join([*names, "1.png"]) for names in [*directories, ["a"]]]
    assert label(paths) == label(paths[::-1]) == label(paths, "download/")
