"""A snapshot of what dvc.yaml declares that a stage reads."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pathtune.core.params import Params, flatten, read_yaml
from pathtune.core.paths import ProjectPaths
from pathtune.core.serialization import write_json
from pathtune.pipeline.digests import get_digest_cache_file, hash_files, hash_json
from pathtune.pipeline.fingerprint import compute_fingerprint, read_fingerprint
from pathtune.pipeline.invocation import is_run_by_dvc


@dataclass(frozen=True)
class StageInputs:
    stage: str
    paths: ProjectPaths
    params: dict[str, Any]
    fingerprint: dict[str, str]
    # The size and modification time of each file, by its path in the project.
    files: dict[str, tuple[int, int]]

    @classmethod
    def read(cls, stage: str, paths: ProjectPaths, params: Params) -> StageInputs:
        declared = _read_declaration(stage, paths)
        is_whole_file = any(isinstance(key, Mapping) for key in declared["params"])
        values = params.model_dump(include=None if is_whole_file else set(declared["params"]))
        fingerprint = compute_fingerprint(stage, paths, params)
        # After `dvc repro --single-item`, DVC would cache the result under a stale file.
        if is_run_by_dvc() and fingerprint != read_fingerprint(stage, paths):
            write_json(paths.get_fingerprint_file(stage), fingerprint)
        stats = {name: path.stat() for name, path in _expand_paths(declared["deps"], paths)}
        files = {name: (stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()}
        return cls(stage, paths, flatten(values), fingerprint, files)

    def find_change(self, later: StageInputs) -> str | None:
        """The first parameter, external input or file that differs in `later`."""
        before, after = (
            one.params | {f"The {key}": value for key, value in one.fingerprint.items()} | one.files
            for one in (self, later)
        )
        return next((name for name in before | after if before.get(name) != after.get(name)), None)

    def compute_digest(self) -> str:
        """Equal for equal parameters, data, code and Keras version."""
        files = [self.paths.root / name for name in self.files]
        digests = hash_files(files, get_digest_cache_file(self.paths, self.stage))
        keras = version("keras"), os.environ.get("KERAS_BACKEND")
        return hash_json([self.params, self.fingerprint, list(self.files), digests, keras])


def unlink_cached_outputs(stage: str, paths: ProjectPaths) -> None:
    """Writing to a link would change DVC's cache. Only `dvc repro` removes the outputs first."""
    outputs = [name for name in _read_declaration(stage, paths)["outs"] if isinstance(name, str)]
    for _, path in _expand_paths(outputs, paths):
        if path.is_symlink() or path.stat().st_nlink > 1:
            path.unlink()


def _read_declaration(stage: str, paths: ProjectPaths) -> Any:
    return read_yaml(paths.root / "dvc.yaml")["stages"][stage]


def _expand_paths(names: Iterable[str], paths: ProjectPaths) -> list[tuple[str, Path]]:
    """The existing files that `names` denote, with each directory replaced by its files."""
    files = []
    for name in names:
        path = paths.root / name
        for file in sorted(path.rglob("[!.]*")) if path.is_dir() else [path]:
            if file.is_file() and "__pycache__" not in file.parts:
                files.append((os.path.relpath(file, paths.root), file))
    return files
