"""Lists the members of a zip archive. They are read in place, so nothing is ever written."""

import codecs
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from pathtune.core.errors import PathtuneError
from pathtune.datasets.entries import Entry, is_system_name

MAX_ARCHIVE_BYTES = 200 * 10**9
MAX_MEMBER_BYTES = 10**9
_COMPRESSION_TYPES = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)


def open_archive(path: Path, encoding: str | None) -> zipfile.ZipFile:
    """`encoding` applies to member names without the UTF-8 flag, which macOS omits."""
    # Member names are never UTF-16, so such a data.encoding is that of a table in the archive.
    if encoding is None or "/".encode(encoding) != b"/":
        encoding = "utf-8"
    try:
        return zipfile.ZipFile(path, metadata_encoding=encoding)
    except UnicodeDecodeError as error:
        if error.encoding == "utf-8" and codecs.lookup(encoding).name != "utf-8":
            raise PathtuneError(
                f"{path} flags a member name as UTF-8 that is not, so data.encoding does not "
                "apply to it. Extract the archive and set data.source to the directory."
            ) from None
        raise PathtuneError(
            f"The member names in {path} are not valid {encoding}. Set data.encoding to their "
            "encoding: Windows writes cp850 in Western Europe, cp437 in the US, cp932 in Japan "
            "and gbk in China."
        ) from None
    except (zipfile.BadZipFile, NotImplementedError) as error:
        raise PathtuneError(f"{path} is damaged or is not a zip archive: {error}") from None


def list_members(archive: zipfile.ZipFile) -> Iterator[Entry]:
    members = archive.infolist()
    sizes = [member.file_size for member in members]
    if sum(sizes) > MAX_ARCHIVE_BYTES or max(sizes, default=0) > MAX_MEMBER_BYTES:
        raise PathtuneError(
            f"{archive.filename} extracts to {sum(sizes) / 10**9:.1f} GB. The limit is "
            f"{MAX_ARCHIVE_BYTES // 10**9} GB in total and {MAX_MEMBER_BYTES // 10**9} GB per file."
        )
    if any(item.flag_bits & 1 or item.compress_type not in _COMPRESSION_TYPES for item in members):
        raise PathtuneError(
            f"{archive.filename} is encrypted or uses an unsupported compression method. "
            "Extract it and set data.source to the directory."
        )
    for member in members:
        name = member.filename.replace("\\", "/")
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if parts and not name.endswith("/") and not any(map(is_system_name, parts)):
            yield Entry("/".join(parts), partial(archive.open, member))
