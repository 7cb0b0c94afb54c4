import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pathtune.core.errors import PathtuneError
from pathtune.core.serialization import read_csv, write_csv
from pathtune.datasets import archives
from tests.support.images import write
from tests.support.sources import PNG, list_entries


def list_labels(source, **params):
    entries = list_entries(source, **params)
    return [(entry.label, entry.split) for entry in entries if entry.status == "ok"]


def test_member_names_in_another_encoding_need_data_encoding(tmp_path):
    path = tmp_path / "windows.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("cafX/1.png", PNG)
    path.write_bytes(path.read_bytes().replace(b"cafX", "café".encode("cp850")))
    with pytest.raises(PathtuneError, match=r"not valid utf-8\. Set data\.encoding"):
        list_labels(path)
    assert list_labels(path, encoding="cp850") == [("café", "")]


def test_a_wrong_utf_8_flag_is_named(tmp_path):
    path = tmp_path / "a.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("猫/1.png", PNG)
    path.write_bytes(path.read_bytes().replace("猫".encode(), "été".encode("cp850")))
    with pytest.raises(PathtuneError, match="flags a member name as UTF-8"):
        list_labels(path, encoding="cp850")


def test_a_utf_16_table_in_an_archive_does_not_affect_member_names(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("1.png", PNG)
        archive.writestr("labels.csv", "path,label\n1.png,été".encode("utf-16"))
    assert list_labels(tmp_path / "a.zip", encoding="utf-16") == [("été", "")]


def test_a_link_back_to_the_top_is_not_followed(tmp_path):
    write(tmp_path / "a/1.png", PNG)
    write(tmp_path / "b/1.png", PNG)
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert len(list_labels(tmp_path)) == 2


def test_names_as_macos_writes_them(tmp_path):
    with zipfile.ZipFile(tmp_path / "mac.zip", "w") as archive:
        archive.writestr("cafeXX/1.png", PNG)
    content = (tmp_path / "mac.zip").read_bytes()
    (tmp_path / "mac.zip").write_bytes(content.replace(b"cafeXX", "cafe\u0301".encode()))
    assert list_labels(tmp_path / "mac.zip") == [("café", "")]


def test_an_archive_writes_nothing(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in ("a/1.png", "b/1.png", "../outside/1.png"):
            archive.writestr(name, PNG)
    assert list_labels(tmp_path / "a.zip") == [("a", ""), ("b", "")]
    assert [path.name for path in tmp_path.iterdir()] == ["a.zip"]


def test_an_archive_past_the_limit_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a/1.png", PNG)
        archive.filelist[0].file_size = archives.MAX_MEMBER_BYTES + 1
    with pytest.raises(PathtuneError, match="The limit is"):
        list_labels(tmp_path / "a.zip")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.zip", "damaged"),
        ("a.xlsx", "not an Excel workbook"),
        ("a.pdf", "unsupported file type"),
        ("b", "does not exist"),
    ],
)
def test_a_bad_source_is_named(tmp_path, name, message):
    write(tmp_path / "a.zip", b"PK")
    write(tmp_path / "a.xlsx", b"PK")
    write(tmp_path / "a.pdf", b"%PDF")
    with pytest.raises(PathtuneError, match=message):
        list_labels(tmp_path / name)


@given(st.text("='+-@\t\r\n,\"1a.", min_size=1, max_size=6))
def test_written_tables_keep_their_text(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "text.csv"
    write_csv(path, ["a", "b"], [[text, 1]])
    assert read_csv(path) == [{"a": text, "b": "1"}]


def test_a_formula_is_written_as_text_and_a_number_as_it_is(tmp_path):
    write_csv(tmp_path / "a.csv", ["a"], [["=1+1"], ["@x"], ["-1+1"], ["-1"]])
    assert (tmp_path / "a.csv").read_text().split() == ["a", "'=1+1", "'@x", "'-1+1", "-1"]
