"""The digest of the installed pathtune code that a stage uses."""

import hashlib
import re
from functools import cache
from pathlib import Path

from pathtune.pipeline.digests import hash_json
from pathtune.pipeline.stages import STAGE_MODULES

PACKAGE_DIRECTORY = Path(__file__).parents[1]
RUNNER_MODULE = "pathtune.pipeline.runner"
# Neither these modules nor their imports decide the content of a stage's outputs.
IGNORED_MODULES = frozenset(
    f"pathtune.{name}"
    for name in (
        *("pipeline.cluster", "pipeline.deprecations", "pipeline.device", "pipeline.fingerprint"),
        "pipeline.fork_server",
        *("pipeline.inputs", "pipeline.stage_callback", "pipeline.startup", "pipeline.terminal"),
    )
) | {"pathtune"}
# Parsing all modules would take ten times as long.
_IMPORT = re.compile(
    r"^ *(?:from (pathtune[\w.]*) import (\([^)]*|.*)|import (pathtune[\w.]*))", re.M
)
_TYPE_CHECKING_BLOCK = re.compile(r"^if TYPE_CHECKING:\n(?: +.*\n)+", re.M)


def compute_code_digest(stage: str) -> str:
    files = list_code_files(stage)
    contents = [hashlib.sha256(path.read_bytes()).hexdigest() for path in files]
    return hash_json([[path.relative_to(PACKAGE_DIRECTORY).as_posix() for path in files], contents])


def list_code_files(stage: str) -> list[Path]:
    """The modules that the stage imports, also inside functions, and the files that they read."""
    pending, files = [RUNNER_MODULE, STAGE_MODULES[stage]], set[Path]()
    while pending:
        module = pending.pop()
        path = _find_module_file(module)
        if path is None or path in files or module in IGNORED_MODULES:
            continue
        files.add(path)
        text = _TYPE_CHECKING_BLOCK.sub("", path.read_text(encoding="utf-8"))
        files.update(map(path.with_name, re.findall(r'\(__file__\)\.with_name\("(.+?)"\)', text)))
        pending.append(module.rpartition(".")[0])
        for package, names, imported in _IMPORT.findall(text):
            pending.append(package or imported)
            pending += [f"{package}.{name}" for name in re.findall(r"\w+", names)]
    return sorted(files)


@cache
def _find_module_file(module: str) -> Path | None:
    path = PACKAGE_DIRECTORY.joinpath(*module.split(".")[1:])
    # A class such as `Probe` must not match `probe.py` on a case-insensitive file system.
    files = (path / "__init__.py", path.with_suffix(".py")) if module.islower() else ()
    return next((file for file in files if file.is_file()), None)
