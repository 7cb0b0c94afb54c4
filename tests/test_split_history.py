"""Relabelling or adding images moves no image into or out of the test split."""

import shutil
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pathtune.core.callbacks import NO_PROGRESS
from pathtune.core.errors import PathtuneError
from pathtune.core.params import DataParams, Params
from pathtune.core.paths import ProjectPaths
from pathtune.datasets.duplicates.search import Duplicates
from pathtune.datasets.manifest import read_split_paths
from pathtune.datasets.splitting import TRAINED_EARLIER, split_entries
from pathtune.search.context import StepContext
from pathtune.steps.prepare import prepare, run_prepare
from tests.support.images import create_image, write
from tests.support.projects import init, run
from tests.test_splitting import FRACTIONS, create_entries


def list_test_indices(entries, duplicates=None, **options):
    result = split_entries(entries, duplicates or Duplicates(), FRACTIONS, 0, **options)
    return {index for index, entry in enumerate(result) if entry.split == "test"}


@pytest.fixture
def images(tmp_path):
    for index in range(60):
        write(tmp_path / f"images/{'ab'[index % 2]}/{index}.png", create_image(index, 32))
    return tmp_path / "images"


def run_step(images, seed=0, image_size=32):
    """The file names of the test split."""
    paths = ProjectPaths.from_root(images.parent)
    data = DataParams(source=str(images), image_size=image_size)
    run_prepare(paths, Params(seed=seed, data=data), StepContext())
    return read_test_names(paths.prepared)


def read_test_names(directory):
    return {path.partition("/")[2] for path in read_split_paths(directory, "test")}


def relabel(images):
    for index in range(0, 20, 2):
        (images / f"a/{index}.png").rename(images / f"b/{index}.png")


@given(st.sets(st.integers(0, 59), max_size=15), st.integers(0, 40))
def test_known_images_keep_their_side_and_new_ones_fill_the_test_split(relabelled, added_count):
    entries = create_entries([30, 30])
    expected = list_test_indices(entries)
    entries = [replace(e, label="1") if n in relabelled else e for n, e in enumerate(entries)]
    entries += [replace(entries[0], path=f"new/{n}", label="new") for n in range(added_count)]
    actual = list_test_indices(entries, earlier_is_test={n: n in expected for n in range(60)})
    assert actual & set(range(60)) == expected
    assert abs(len(actual - expected) - 0.2 * added_count) < 1


def test_a_new_copy_follows_its_original_and_a_new_link_leaks_nothing():
    entries, earlier = create_entries([30, 30]), {0: True, 1: False, 2: True, 3: False}
    duplicates = Duplicates(confirmed=[(0, 10), (1, 11), (2, 12), (3, 12)])
    result = split_entries(entries, duplicates, FRACTIONS, 0, earlier)
    assert {result[index].split for index in (0, 10, 2, 12)} == {"test"}
    assert result[1].split == result[11].split != "test"
    assert (result[3].split, result[3].status) == ("", "duplicate of a test image: 0/2")


def test_new_groups_are_split_anew_and_lose_no_image():
    entries = [replace(e, group=str(n // 6)) for n, e in enumerate(create_entries([30, 30]))]
    result = split_entries(entries, Duplicates(), FRACTIONS, 0, {n: n % 3 == 0 for n in range(60)})
    assert len({(entry.group, entry.split) for entry in result}) == 10
    assert {entry.split for entry in result} == {"train", "validation", "test"}


def test_images_of_an_earlier_model_are_never_test_images():
    entries = create_entries([30, 30])
    trained = list_test_indices(entries)
    earlier = dict.fromkeys(trained, True)
    actual = list_test_indices(entries, earlier_is_test=earlier, trained_indices=trained)
    assert (len(actual), actual & trained) == (12, set())
    entries[0] = replace(entries[0], split="test")
    result = split_entries(entries, Duplicates(), FRACTIONS, 0, trained_indices={0})
    assert result[0].status == TRAINED_EARLIER


def test_the_split_survives_moved_edited_and_resized_images_and_other_seeds(images):
    expected = run_step(images)
    relabel(images)
    prepare(DataParams(source=str(images), image_size=32), 0, images.parent / "new", NO_PROGRESS)
    assert read_test_names(images.parent / "new") != expected
    assert run_step(images, seed=1) != expected == run_step(images)
    for path in images.glob("*/*"):
        write(path, create_image((1, int(path.stem)), 32))
    assert run_step(images, image_size=40) == expected
    assert ".png" not in (images.parent / "splits.json").read_text()


def test_a_damaged_file_is_named(images):
    (images.parent / "splits.json").write_text("<<<<<<< HEAD")
    with pytest.raises(PathtuneError, match=r"splits\.json is damaged"):
        run_step(images)


def test_a_project_without_the_file_keeps_its_split(images, tmp_path):
    project = init(tmp_path / "project", images, "resnet18")
    run("dvc", "repro", "prepare", cwd=project)
    expected = read_test_names(project / "data/prepared")
    (project / "splits.json").unlink()
    relabel(images)
    shutil.move(images / "a", images / "renamed")
    run("dvc", "repro", "prepare", cwd=project)
    assert read_test_names(project / "data/prepared") == expected
