"""Replaces a file in one step."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yields a temporary path that replaces `path` on success.

    A failure leaves `path` as it was, and other hard links to it keep their content.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent, prefix=".pathtune-") as directory:
        draft = Path(directory, path.name)
        yield draft
        os.replace(draft, path)
