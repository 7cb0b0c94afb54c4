"""Creates and lists small data sources."""

import zipfile

from pathtune.core.params import DataParams
from pathtune.datasets.sources import open_source
from tests.support.images import create_image, encode_image, write

PNG = encode_image(create_image(0, 8))


def create_source(path, image_names, tables=None):
    """Write a directory or a .zip. `image_names` is separated by spaces, and `+` is a space."""
    contents = {name.replace("+", " "): PNG for name in image_names.split()}
    for name, text in (tables or {}).items():
        contents[name] = text if isinstance(text, bytes) else text.encode()
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in contents.items():
                archive.writestr(name, content)
    else:
        for name, content in contents.items():
            write(path / name, content)
    return path


def list_entries(source, **params):
    with open_source(DataParams(source=str(source), **params)) as entries:
        return entries


def describe_images(source, **params):
    """Return LABEL:SPLIT for each image, or its status without spaces, in the order of paths."""
    return " ".join(
        f"{entry.label}:{entry.split}"
        if entry.status == "ok"
        else entry.status.partition(":")[0].replace(" ", "-")
        for entry in list_entries(source, **params)
        if entry.status != "not an image"
    )
