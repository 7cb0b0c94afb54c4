"""SHA-256 digests of files, cached by their size and timestamps."""

import hashlib
import json
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pathtune.core.atomic import replace_atomically
from pathtune.core.callbacks import NO_PROGRESS, ProgressCallback
from pathtune.core.paths import ProjectPaths
from pathtune.core.serialization import read_json

# A file that was written this recently can change again within the resolution of its timestamps.
MIN_CACHED_AGE_SECONDS = 2


def hash_json(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def get_digest_cache_file(paths: ProjectPaths, name: str) -> Path:
    return paths.workspace / ".dvc/tmp/pathtune/digests" / f"{hash_json(name)[:16]}.json"


def hash_files(
    files: Sequence[Path], cache_file: Path, progress: ProgressCallback = NO_PROGRESS
) -> list[str | None]:
    """None for a file that cannot be read. `cache_file` keeps only the entries of `files`."""
    try:
        cached = read_json(cache_file)
    except OSError, ValueError:
        cached = {}
    updated: dict[str, str] = {}
    digests: list[str | None] = []
    has_read_file, cached_before = False, time.time() - MIN_CACHED_AGE_SECONDS
    for path in files:
        try:
            stat = path.stat()
            # The change time also reveals an edit that preserves the modification time.
            key = f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {path}"
            if (digest := cached.get(key)) is None:
                with path.open("rb", buffering=0) as file:
                    digest, has_read_file = hashlib.file_digest(file, "sha256").hexdigest(), True
            if stat.st_ctime < cached_before:
                updated[key] = digest
        except OSError:
            digest = None
        digests.append(digest)
        if has_read_file and len(files) > 1:
            progress.update_progress("Hashing inputs", len(digests), len(files))
    if updated != cached:
        with suppress(OSError), replace_atomically(cache_file) as draft:
            draft.write_text(json.dumps(updated))
    return digests
