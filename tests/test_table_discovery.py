"""Label tables among the images of a directory or an archive."""

import pytest

from pathtune.core.errors import PathtuneError
from tests.support.sources import create_source, describe_images

SPLIT_IMAGES = "test/1.png test/2.png train/1.png train/2.png"
TRAIN_ONLY = "unlabelled unlabelled a:train b:train"
BOTH_SPLITS = "b:test a:test a:train b:train"
A_B, B_A = "id,label\n1,a\n2,b", "id,label\n1,b\n2,a"
BATCH_IMAGES = "north/1.png north/2.png south/3.png south/4.png"


@pytest.fixture(params=["source", "source.zip"])
def source_path(request, tmp_path):
    return tmp_path / request.param


@pytest.mark.parametrize("wrapper", ["", "download/"])
@pytest.mark.parametrize(
    ("image_names", "tables", "expected"),
    [
        (SPLIT_IMAGES, {"train/metadata.csv": A_B, "test/metadata.csv": B_A}, BOTH_SPLITS),
        (SPLIT_IMAGES, {"Training_set.csv": A_B, "Testing_set.csv": B_A}, BOTH_SPLITS),
        (SPLIT_IMAGES, {"train/metadata.csv": A_B}, TRAIN_ONLY),
        (SPLIT_IMAGES, {"train.csv": A_B, "sample_submission.csv": B_A}, TRAIN_ONLY),
        (SPLIT_IMAGES, {"train.csv": A_B, "test.csv": "id\n1\n2"}, TRAIN_ONLY),
        (SPLIT_IMAGES, {"train.csv": A_B, "test.csv": "id,label\n1,\n2,"}, TRAIN_ONLY),
        (
            SPLIT_IMAGES,
            {"train.csv": "id,site,label\n1,x,a\n2,y,b", "test.csv": "id,site\n1,x\n2,y"},
            TRAIN_ONLY,
        ),
        (SPLIT_IMAGES, {"labels.csv": A_B}, "unlabelled unlabelled a: b:"),
        (
            SPLIT_IMAGES,
            {
                "train/_classes.csv": "filename, a, b\n1.png, 1, 0\n2.png, 0, 1",
                "test/_classes.csv": "filename, b, a\n1.png, 1, 0\n2.png, 0, 1",
            },
            BOTH_SPLITS,
        ),
        (
            SPLIT_IMAGES,
            {
                "train/metadata.jsonl": '{"file_name": "1.png", "label": 0}\n\n'
                '{"label": ["b"], "file_name": "2.png"}\n'
            },
            "unlabelled unlabelled 0:train b:train",
        ),
        ("test/1.png train/2.png", {"labels.csv": A_B}, "a:test b:train"),
        (
            "test_images/1.png train_images/1.png train_images/2.png",
            {"train.csv": A_B},
            "unlabelled a:train b:train",
        ),
        ("images/1.png images/2.png", {"annotations/labels.csv": A_B}, "a: b:"),
        ("1.png 3.png", {"labels.csv": A_B}, "a: missing unlabelled"),
        ("images_1/1.png images_2/2.png", {"labels.csv": A_B}, "a: b:"),
        (
            "1.png 2.png",
            {"all.csv": A_B, "train.csv": "id,label\n1,a", "val.csv": "id,label\n2,b"},
            "a:train b:validation",
        ),
        (
            "1.png 2.png 3.png",
            {"labels.csv": A_B + "\n3,a", "classes.csv": "id,name\n1,cat\n2,dog"},
            "a: b: a:",
        ),
        (BATCH_IMAGES, {"labels.csv": A_B + "\n3,a\n4,b"}, "a: b: a: b:"),
        ("test/1.png test/2.png train/a/3.png train/b/4.png", {"test.csv": B_A}, BOTH_SPLITS),
    ],
)
def test_tables_give_labels_and_splits(source_path, wrapper, image_names, tables, expected):
    image_names = " ".join(wrapper + name for name in image_names.split())
    tables = {wrapper + name: text for name, text in tables.items()}
    assert describe_images(create_source(source_path, image_names, tables)) == expected


@pytest.mark.parametrize(
    "content",
    ["id,label\n1,0\n2,0\n3,1\n4,1", "id,quality\n1,a\n2,b\n3,a\n4,b", "a,b,c\n1,2,3", b"\xff"],
)
def test_class_directories_take_precedence_over_other_tables(source_path, content):
    source = create_source(source_path, BATCH_IMAGES, {"metadata.csv": content})
    assert describe_images(source) == "north: north: south: south:"


def test_label_column_selects_a_table_over_class_directories(source_path):
    source = create_source(source_path, BATCH_IMAGES, {"a.csv": "id,quality\n1,a\n2,b\n3,a\n4,b"})
    assert describe_images(source, label_column="quality") == "a: b: a: b:"


@pytest.mark.parametrize(
    ("image_names", "tables", "message"),
    [
        (SPLIT_IMAGES, {"train.csv": "id,age,dx\n1,5,a"}, "'id', 'age', 'dx'. Set data.label_col"),
        (SPLIT_IMAGES, {"train.csv": A_B, "test.csv": b"id,label\n1,\xe9"}, "data.encoding"),
        (SPLIT_IMAGES, {"train/metadata.jsonl": "{"}, "line 1 is not valid JSON"),
        ("part_1/1.png part_2/2.png", {"a.csv": "id,age,dx\n1,5,a"}, "data.label_column"),
        ("1.png 2.png", {"x.csv": A_B, "y.csv": B_A}, "'a' in x.csv and 'b' in y.csv"),
        (
            BATCH_IMAGES,
            {"labels.csv": "id,label\n1,north\n2,south\n3,north\n4,south"},
            "labels.csv and the class directories north, south give different labels",
        ),
    ],
)
def test_unusable_tables_are_named(source_path, image_names, tables, message):
    with pytest.raises(PathtuneError, match=message):
        describe_images(create_source(source_path, image_names, tables))
