"""Digests of the inputs that dvc.yaml cannot name: images, backbone files and installed code.

Each stage depends on its own fingerprint file, so DVC reruns it when one of those changes.
"""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pathtune.core.callbacks import NO_PROGRESS, ProgressCallback
from pathtune.core.errors import MissingInputError, PathtuneError
from pathtune.core.params import DataParams, Params, check_params, read_yaml
from pathtune.core.paths import STAGES, ProjectPaths
from pathtune.core.serialization import format_json, read_json, write_json
from pathtune.pipeline.code_digest import compute_code_digest
from pathtune.pipeline.digests import get_digest_cache_file, hash_files, hash_json

Fingerprint = dict[str, str]


def write_fingerprints(paths: ProjectPaths, params: Params, progress: ProgressCallback) -> None:
    """A missing input keeps its stored digest, unless its stage would have to run.

    That is an error here, because DVC deletes a stage's outputs before it runs the stage.
    """
    _record_current_split(paths)
    has_upstream_change = False
    for stage in STAGES:
        stored, fingerprint = read_fingerprint(stage, paths), Fingerprint()
        try:
            fingerprint.update(_iter_digests(stage, paths, params, progress))
        except MissingInputError as error:
            fingerprint = stored | fingerprint
            if has_upstream_change or not _matches_lock(stage, paths, fingerprint):
                raise PathtuneError(
                    f"{error}\nThe stage {stage} has to run, and needs this input. "
                    "No output was changed."
                ) from None
            progress.log_message(
                f"An input of {stage} is missing on this machine. Its recorded outputs are used."
            )
        if fingerprint != stored:
            write_json(paths.get_fingerprint_file(stage), fingerprint)
        if stage == "prepare" and params.backbone.files:
            has_upstream_change = not _matches_lock(stage, paths, fingerprint)


def compute_fingerprint(stage: str, paths: ProjectPaths, params: Params) -> Fingerprint:
    return dict(_iter_digests(stage, paths, params, NO_PROGRESS))


def read_fingerprint(stage: str, paths: ProjectPaths) -> Fingerprint:
    """Empty if the file is absent or damaged, as by a merge conflict."""
    try:
        return dict(read_json(paths.get_fingerprint_file(stage)))
    except OSError, ValueError, TypeError:
        return {}


def _iter_digests(
    stage: str, paths: ProjectPaths, params: Params, progress: ProgressCallback
) -> Iterator[tuple[str, str]]:
    yield "code", compute_code_digest(stage)
    if stage == "prepare":
        yield from _iter_source_digests(paths, params.data, progress)
        yield from _iter_earlier_model_digests(paths, params)
    elif stage == "backbone" and params.backbone.files:
        yield "backbone files", _hash_backbone_files(paths, params.backbone.files)


def _iter_source_digests(
    paths: ProjectPaths, params: DataParams, progress: ProgressCallback
) -> Iterator[tuple[str, str]]:
    from pathtune.datasets.entries import OK
    from pathtune.datasets.sources import is_named_source, open_source, resolve_source

    if is_named_source(params.source):
        return
    params = resolve_source(params, paths)
    source = Path(params.source)
    if source.is_file():
        cache_file = get_digest_cache_file(paths, f"file {source}")
        yield "source file", hash_json(hash_files([source], cache_file))
        if source.suffix.lower() == ".zip":
            return
    with open_source(params) as entries:
        files = [entry.file for entry in entries if entry.file and entry.status == OK]
        if not entries:
            raise MissingInputError(f"The source {source} is empty. Set data.source to the images.")
        digests = hash_files(files, get_digest_cache_file(paths, str(source)), progress)
        rows = [(one.path, one.label, one.split, one.group, one.status) for one in entries]
    yield "images", hash_json([rows, digests])


def _iter_earlier_model_digests(paths: ProjectPaths, params: Params) -> Iterator[tuple[str, str]]:
    """The images that such a model has seen decide the split."""
    if not params.backbone.local_names:
        return
    from pathtune.inference.earlier_models import iter_earlier_models

    if models := list(map(str, iter_earlier_models(paths, params.backbone))):
        yield "earlier models", _hash_backbone_files(paths, models)
    elif "earlier models" in read_fingerprint("prepare", paths):
        # Raises if the model is only missing on this machine.
        _hash_backbone_files(paths, params.backbone.local_names)


def _record_current_split(paths: ProjectPaths) -> None:
    """DVC deletes data/prepared before `prepare` runs, and splits.json may not have its images."""
    from pathtune.datasets.entries import SPLITS
    from pathtune.datasets.manifest import MANIFEST_FILE_NAME
    from pathtune.datasets.sources import is_named_source
    from pathtune.datasets.split_history import SPLIT_HISTORY_FILE_NAME, SplitHistory

    locked = _read_lock(paths).get("prepare")
    names = MANIFEST_FILE_NAME, *(f"{split}.npy" for split in SPLITS)
    if not locked or not all((paths.prepared / name).is_file() for name in names):
        return
    values = locked["params"][paths.params.name]
    params = check_params({key: values[key] for key in ("seed", "data")})
    if not is_named_source(params.data.source):
        path = paths.resolve_input(SPLIT_HISTORY_FILE_NAME)
        history = SplitHistory.load(path, params.data, params.seed)
        if history.record_prepared(paths.prepared):
            history.save(paths.root / SPLIT_HISTORY_FILE_NAME)


def _read_lock(paths: ProjectPaths) -> Any:
    """The stages of dvc.lock."""
    path = paths.root / "dvc.lock"
    return (read_yaml(path) or {}).get("stages", {}) if path.exists() else {}


def _hash_backbone_files(paths: ProjectPaths, names: Sequence[str]) -> str:
    files = []
    for path in map(paths.resolve_input, names):
        if not path.exists():
            raise MissingInputError(
                f"{path} does not exist. Set backbone.name, backbone.candidates or "
                "backbone.weights to its location."
            )
        files += sorted(path.glob("[!.]*")) if path.is_dir() else [path]
    return hash_json(hash_files(files, get_digest_cache_file(paths, "backbone files")))


def _matches_lock(stage: str, paths: ProjectPaths, fingerprint: Fingerprint) -> bool:
    """Whether dvc.lock has the stage with `fingerprint` and its current parameters and script."""
    locked, fingerprint_file = _read_lock(paths).get(stage), paths.get_fingerprint_file(stage)
    if not locked:
        return False
    contents = {fingerprint_file: format_json(fingerprint).encode()}
    for dependency in locked["deps"]:
        path = paths.root / dependency["path"]
        if path == fingerprint_file or path.is_file():
            content = contents.get(path) or path.read_bytes()
            if hashlib.md5(content, usedforsecurity=False).hexdigest() != dependency.get("md5"):
                return False
    values = read_yaml(paths.params)
    has_fingerprint = any(paths.root / one["path"] == fingerprint_file for one in locked["deps"])
    locked_params = locked["params"][paths.params.name].items()
    return has_fingerprint and all(values.get(key) == value for key, value in locked_params)
