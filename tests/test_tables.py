"""A label table as `data.source`."""

import csv
import io
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pathtune.core.errors import PathtuneError
from pathtune.core.params import DataParams
from pathtune.datasets.entries import Entry
from pathtune.datasets.tables.records import read_table
from tests.support.sources import PNG, create_source, describe_images, list_entries

CLEAN = "path,label,split\nx/a.png,01,train\nx/b.png,NA,val\nx/c.png,été,test\n"
CLEAN_IMAGES = "x/a.png x/b.png x/c.png"
CLEAN_RESULT = "01:train NA:validation été:test"


def create_table(directory, content, image_names, name="labels.csv"):
    return create_source(directory, image_names, {name: content}) / name


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "My labels, 2026,,\n,,\n" + CLEAN.replace("\n", ",,\n\n"),
        CLEAN.replace(",", " , ").replace("/", "\\"),
        CLEAN.replace("path,label,split", "File Name,CLASS,Split").replace("val", "Valid"),
        CLEAN + CLEAN,
        'split,"label",note,path\ntest,été,"a,\nb",x/c.png\nval,NA,,x/b.png\ntrain,01,,x/a.png',
    ],
)
def test_formatting_does_not_change_the_result(tmp_path, content):
    table = create_table(tmp_path, content, CLEAN_IMAGES)
    assert [entry.path for entry in list_entries(table)] == CLEAN_IMAGES.split()
    assert describe_images(table) == CLEAN_RESULT


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_a_unicode_encoding_needs_no_setting(tmp_path, encoding):
    table = create_table(tmp_path, CLEAN.encode(encoding), CLEAN_IMAGES)
    assert describe_images(table) == CLEAN_RESULT


@pytest.mark.parametrize("encoding", ["cp1252", "mac-roman"])
def test_another_encoding_needs_data_encoding(tmp_path, encoding):
    table = create_table(tmp_path, CLEAN.encode(encoding), CLEAN_IMAGES)
    with pytest.raises(PathtuneError, match=r"not valid utf-8\. Set data\.encoding"):
        list_entries(table)
    assert describe_images(table, encoding=encoding) == CLEAN_RESULT


@pytest.mark.parametrize(
    "content",
    [
        "id,breed\n1,a\n2,b\n3,a",
        "Foto;Art\n1.jpg;a\n2.jpg;b\n3.jpg;a",
        "Art\tNummer\na\t1\nb\t2\na\t3",
        "Survey, 2026\n\nid,breed\n1,a\n2,b\n3,a",
        "Survey, 2026\n\nNummer,Art\n1,a\n2,b\n3,a",
        ",id,breed\n0,1,a\n1,2,b\n2,3,a",
        "image_name,age,target\n1,50,a\n2,60,b\n3,70,a",
        "file,group\n1.jpg,a\n2.jpg,b\n3.jpg,a",
        "1.jpg,a\n2.jpg,b\n3.jpg,a",
        "id,breed,Remarks\n1,a,blurred\n2,b,\n3,a,",
        "id,a,b,notes\n1,1.0e+00,0,blurred\n2,FALSE,TRUE,\n3,1,,",
        "1,a\n2,b\n3,a",
        "image,a,b\n1,1.0,0.0\n2,0.0,1.0\n3,1.0,0.0",
        "path,label\n/kaggle/input/scans/1.jpg,a\n/kaggle/input/scans/2.jpg,b\n3.jpg,a",
    ],
)
def test_columns_are_inferred(tmp_path, content):
    table = create_table(tmp_path, content, "scans/1.jpg scans/2.jpg scans/3.jpg")
    assert describe_images(table) == "a: b: a:"


@pytest.mark.parametrize(
    ("image_names", "expected"),
    [
        ("set/1.png set/2.JPG", "1.png 2.JPG"),
        ("set/scans/001.png set/scans/002.png", "scans/001.png scans/002.png"),
        ("images/1.png images/2.png", "../images/1.png ../images/2.png"),
        (
            "set/test/1.png set/test/2.png set/train/1.png set/train/2.png",
            "train/1.png train/2.png",
        ),
        ("set/test/1.png set/test/2.png set/train/1.png", "2 train/1.png"),
        ("set/images/1.png set/images/2.png set/masks/1.png", "images/1.png images/2.png"),
        ("set/a/1.png set/a/2.png set/b/1.png set/b/2.png", "a/1.png b/2.png"),
        ("set/part1/1.png set/part2/2.png", "part1/1.png part2/2.png"),
    ],
)
def test_ids_resolve_to_files(tmp_path, image_names, expected):
    table = create_table(tmp_path, "id,breed\n1,a\n2,b", image_names, "set/labels.csv")
    entries = list_entries(table)
    assert [entry.path for entry in entries] == expected.split()
    for entry in entries:
        assert (entry.status == "ok") == (table.parent / entry.path).is_file()


def test_explicit_columns_and_image_directory(tmp_path):
    content = "lesion,scan,dx,label\n7,1,a,x\n8,2,b,x"
    table = create_table(tmp_path, content, "x/1.png x/2.png y/1.png y/2.png")
    params = {"path_column": "Scan", "label_column": "dx"}
    with pytest.raises(PathtuneError, match=r"several images: x/1.png, y/1.png.*image_directory"):
        list_entries(table, **params)
    entries = list_entries(table, image_directory="y", **params)
    assert [(entry.path, entry.label) for entry in entries] == [("y/1.png", "a"), ("y/2.png", "b")]
    with entries[0].open() as file:
        assert file.read() == PNG
    with pytest.raises(PathtuneError, match="z is not a directory"):
        list_entries(table, image_directory="z", **params)
    with pytest.raises(PathtuneError, match=r"column 'kind'\. Its columns are 'lesion', 'scan'"):
        list_entries(table, label_column="kind")


def test_an_id_in_many_directories_is_ambiguous(tmp_path):
    image_names = " ".join(f"site{index}/1.png" for index in range(20))
    with pytest.raises(PathtuneError, match=r"several images: site0/1\.png, .* and 12 more"):
        list_entries(create_table(tmp_path, "id,label\n1,a", image_names))


def test_directories_in_exact_paths_state_no_split(tmp_path):
    content = "path,label\ntest/1.png,a\ntrain/1.png,b"
    assert describe_images(create_table(tmp_path, content, "test/1.png train/1.png")) == "a: b:"


def test_one_hot_rows_without_exactly_one_class(tmp_path):
    rows = ["file,a,b,Unlabeled", "00,0,0,0", "01,0,0,1", "02,1,1,0"]
    rows += [f"{index:02},0,1,0" for index in range(3, 20)]
    table = create_table(tmp_path, "\n".join(rows), " ".join(f"{n:02}.png" for n in range(20)))
    assert describe_images(table) == "unlabelled unlabelled several-labels" + " b:" * 17


def test_an_excel_workbook_with_numeric_ids(tmp_path):
    namespace = "http://schemas.openxmlformats.org"
    rows = [("id", "breed"), (1, "été"), (2, 7)]
    cells = [
        "".join(
            f"<c><v>{value}</v></c>"
            if isinstance(value, int)
            else f'<c t="inlineStr"><is><t>{value}</t></is></c>'
            for value in row
        )
        for row in rows
    ]
    sheet_type = f"{namespace}/officeDocument/2006/relationships/worksheet"
    document_type = f"{namespace}/officeDocument/2006/relationships/officeDocument"
    parts = {
        "_rels/.rels": f'<Relationships><Relationship Id="r0" Type="{document_type}" '
        'Target="xl/workbook.xml"/></Relationships>',
        "xl/workbook.xml": f'<workbook xmlns:r="{namespace}/officeDocument/2006/relationships">'
        '<sheets><sheet name="labels" sheetId="1" r:id="r1"/></sheets></workbook>',
        "xl/_rels/workbook.xml.rels": f'<Relationships><Relationship Id="r1" Type="{sheet_type}" '
        'Target="worksheets/sheet1.xml"/></Relationships>',
        "xl/worksheets/sheet1.xml": "<worksheet><sheetData>"
        + "".join(f"<row>{row}</row>" for row in cells)
        + "</sheetData></worksheet>",
    }
    create_source(tmp_path, "images/1.png images/2.png")
    with zipfile.ZipFile(tmp_path / "labels.xlsx", "w") as workbook:
        for name, content in parts.items():
            workbook.writestr(name, content)
    assert describe_images(tmp_path / "labels.xlsx") == "été: 7:"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header"),
        ("path,label\n", "no rows"),
        ("file,image,label\na,b,c", "'file' and 'image' could each be the path"),
        ("id,age,sex\n1,50,f", "columns are 'id', 'age', 'sex'. Set data.label_column"),
        ("file_name,text\n1.png,A bird", "no column of class labels"),
        ("id,breed\n9,pug", r"columns are 'id', 'breed'.*Tried .*/9, .*data.image_directory"),
        ("file,a,b\n1,1,0\n2,0,1\n3,NA,0", "line 4: the one-hot column 'a' has the value 'NA'"),
        ("file,a,b\n1.png,1,1", "several class columns in 1 of 1 rows"),
        ("path,label\na.png,cat,big", "line 2 has more cells"),
        ("path,label\n,cat", "line 2 has no path"),
        ('path,label\na.png,"cat\nb.png,dog\nc.png,dog\n', "line 4: .*quote"),
        ("path,label,split\na.png,cat,dev", "line 2: the split is 'dev'"),
        ("path,label\n1,cat\n2,cat\n3,cat\n4,Cat", "'cat' 3 times and 'Cat' 1 times"),
    ],
)
def test_an_invalid_table_names_the_cause(tmp_path, content, message):
    with pytest.raises(PathtuneError, match=message):
        list_entries(create_table(tmp_path, content, "1.png"))


@given(
    st.lists(st.text('ab1é猫,;|"', min_size=1, max_size=4), min_size=1, max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from([("path", "label"), ("id", "breed"), ("Foto", "Art")]),
)
def test_labels_survive_any_delimiter_and_header(labels, delimiter, header):
    rows = [(f"{index}.png", label) for index, label in enumerate(labels)]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([header, *rows])
    table = read_table(Entry("t.csv", lambda: io.BytesIO(text.getvalue().encode())), DataParams())
    assert [(record.path, record.label) for record in table.records] == rows
