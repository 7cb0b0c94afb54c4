"""Updates a project to the installed version, without losing anything that its user wrote."""

import hashlib
import itertools
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from pathtune.core.atomic import replace_atomically
from pathtune.core.errors import PathtuneError
from pathtune.core.params import Params, load_params, read_yaml
from pathtune.core.paths import STAGES, ProjectPaths
from pathtune.datasets.sources import DIGITS, TFDS, is_named_source
from pathtune.project.requirements import write_requirements
from pathtune.project.template import TEMPLATE_DIRECTORY, copy_template_file, list_stage_scripts

# Projects before 0.3.0 had a copy of the library here, and stages that added dependencies.
LIBRARY_COPY = "src/pathtune"
_OBSOLETE_LINE = re.compile(
    r"(?m)^(.*# added for (prepare|backbone) *|# Each stage lists the code.*)\n"
)


def upgrade_project(directory: Path) -> list[str]:
    """Return messages about files that need the user's attention."""
    paths = ProjectPaths.from_root(directory)
    pipeline_file = directory / "dvc.yaml"
    is_project = paths.params.is_file() and pipeline_file.is_file()
    declared = (read_yaml(pipeline_file) or {}).get("stages", {}) if is_project else {}
    if not set(STAGES) <= set(declared) or directory.samefile(TEMPLATE_DIRECTORY):
        raise PathtuneError(f"{directory.resolve()} is not a project of `pathtune init`.")
    params = load_params(paths.params)
    messages = remove_library_copy(directory)
    for name in (*list_stage_scripts(), ".python-version", "README.md"):
        if not (directory / name).exists():
            copy_template_file(name, directory)
    _merge_pipeline(paths, params)
    _merge_gitignore(directory / ".gitignore")
    if not write_requirements(directory / "requirements.txt"):
        messages.append("requirements.txt is your own, so it has no pins of pathtune.")
    return messages


def remove_library_copy(directory: Path) -> list[str]:
    """Delete the files that equal a released version, and return messages about the others."""
    released = set(Path(__file__).with_name("released_files.txt").read_text().split())
    messages = []
    for name in ("stages/__init__.py", *list_stage_scripts()):
        if not (path := directory / name).is_file():
            continue
        if _compute_blob_id(path) in released:
            path.unlink()
        elif re.search(rb'from pathtune\.stage import|Path\("src"\)', path.read_bytes()):
            backups = (Path(f"{path}.orig{number or ''}") for number in itertools.count())
            backup = path.rename(next(one for one in backups if not one.exists()))
            messages.append(f"You edited {name}. It is kept as stages/{backup.name}, and not run.")
    for path in (directory / DIGITS, *directory.glob(f"{TFDS}*"), *directory.glob(f"{TFDS}*/*")):
        if path.is_file() and (not path.stat().st_size or _compute_blob_id(path) in released):
            path.unlink()
    library = directory / LIBRARY_COPY
    # A link can point at a checkout of pathtune.
    if library.is_dir() and not library.is_symlink() and not library.parent.is_symlink():
        if edited := _remove_released_files(library, released):
            names = "".join(f"\n  {path.relative_to(directory)}" for path in edited)
            messages.append(
                "These files differ from every release. They are kept, but the stages now run the "
                f"installed pathtune; to use your edits, apply them to an editable install:{names}"
            )
        with suppress(OSError):
            library.parent.rmdir()
    return messages


def _remove_released_files(library: Path, released: set[str]) -> list[Path]:
    """Return the files that remain."""
    remaining = []
    for parent, _, names in library.walk(top_down=False):
        for path in (parent / name for name in names):
            is_bytecode = parent.name == "__pycache__" and path.suffix == ".pyc"
            if is_bytecode or (path.is_file() and _compute_blob_id(path) in released):
                path.unlink()
            else:
                remaining.append(path)
        with suppress(OSError):
            parent.rmdir()
    return sorted(remaining)


def _compute_blob_id(path: Path) -> str:
    """The first 12 digits of git's object ID, as in released_files.txt."""
    content = path.read_bytes()
    header = b"blob %d\0" % len(content)
    return hashlib.sha1(header + content, usedforsecurity=False).hexdigest()[:12]


def _merge_pipeline(paths: ProjectPaths, params: Params) -> None:
    """Add what the template has, and remove only dependencies that pathtune wrote."""
    yaml, path = YAML(), paths.root / "dvc.yaml"
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width, yaml.preserve_quotes = 4096, True
    document = yaml.load(_OBSOLETE_LINE.sub("", path.read_text(encoding="utf-8")))
    stages = document["stages"]
    for name, stage in stages.items():
        deps = stage.get("do", stage).get("deps", [])
        for dependency in list(deps):
            is_code = Path(dependency).is_relative_to(LIBRARY_COPY)
            is_source = dependency == "${data.source}"
            if name in STAGES:
                is_obsolete = is_code or is_source
            else:
                target = params.data.source if is_source else dependency
                is_obsolete = (is_code or is_named_source(target)) and not (
                    paths.root / target
                ).exists()
            if is_obsolete:
                deps.remove(dependency)
    for name, template in read_yaml(TEMPLATE_DIRECTORY / "dvc.yaml")["stages"].items():
        if name not in stages:
            stages.insert(0, name, template)
        for key in ("deps", "params", "outs"):
            declared = {_get_item_name(item) for item in stages[name].get(key, [])}
            for item in template.get(key, []):
                if _get_item_name(item) not in declared:
                    stages[name].setdefault(key, []).append(item)
    _order_after_source_stages(stages, paths, params)
    with replace_atomically(path) as draft:
        yaml.dump(document, draft)


def _order_after_source_stages(stages: Any, paths: ProjectPaths, params: Params) -> None:
    """A user's stage that writes the images or a backbone must run before `fingerprint`."""
    inputs = [paths.resolve_input(name) for name in (params.data.source, *params.backbone.files)]
    outputs = (_get_item_name(item) for stage in stages.values() for item in stage.get("outs", []))
    for output in list(outputs):
        path = paths.root / output
        if any(path.is_relative_to(one) or one.is_relative_to(path) for one in inputs):
            deps = stages["fingerprint"].setdefault("deps", [])
            deps += [] if output in deps else [output]


def _get_item_name(item: str | Mapping[str, Any]) -> str:
    return item if isinstance(item, str) else next(iter(item))


def _merge_gitignore(path: Path) -> None:
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    template = (TEMPLATE_DIRECTORY / ".gitignore").read_text().splitlines()
    if missing := [line for line in template if "fingerprints" in line and line not in lines]:
        path.write_text("\n".join([*lines, *missing, ""]), encoding="utf-8")
