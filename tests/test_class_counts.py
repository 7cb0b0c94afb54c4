"""The class counts that `init` and `prepare` print."""

import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pathtune.core.errors import PathtuneError
from pathtune.datasets.class_counts import MAX_CLASS_ROWS, format_class_counts
from pathtune.datasets.entries import SPLITS, Entry
from pathtune.project.create import init_project
from pathtune.project.params_file import format_params
from tests.support.sources import create_source


@given(st.lists(st.tuples(st.text(max_size=60), st.sampled_from([*SPLITS, ""])), min_size=1))
def test_the_table_is_bounded(images):
    entries = [Entry("1.png", io.BytesIO, label, split) for label, split in images]
    lines = format_class_counts(entries).splitlines()
    assert len(lines) == 2 + min(MAX_CLASS_ROWS, len({label for label, _ in images}))
    assert max(map(len, lines)) <= 100


def test_the_last_row_sums_the_omitted_classes():
    entries = [Entry("1.png", io.BytesIO, str(index), "train") for index in range(1200)]
    last_row = format_class_counts(entries).splitlines()[-1]
    assert last_row.split() == ["(1,181", "more", "classes)", "1,181"]


def test_init_returns_the_counts_and_the_excluded_directories(tmp_path):
    source = create_source(tmp_path / "images", "a/1.png a/2.png b/1.png val/b/1.png test/1.png")
    assert init_project(
        tmp_path / "project", format_params({"data.source": source}, tmp_path)
    ).splitlines() == [
        "2 classes; images: 1 validation, 3 split not stated.",
        "  class  validation  split not stated",
        "  a               0                 2",
        "  b               1                 1",
        "Excluded 1 image (unlabelled) in: test",
    ]


@pytest.mark.parametrize(
    ("image_names", "message"),
    [("train/1.png test/1.png", "split directories"), ("1.png", "At least 2 classes")],
)
def test_init_writes_nothing_for_an_invalid_layout(tmp_path, image_names, message):
    source = create_source(tmp_path / "images", image_names)
    with pytest.raises(PathtuneError, match=message):
        init_project(tmp_path / "project", format_params({"data.source": source}, tmp_path))
    assert not (tmp_path / "project").exists()
