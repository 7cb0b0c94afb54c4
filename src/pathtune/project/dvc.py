"""Runs a project's pipeline from another program."""

import os
import re
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any


def run_dvc_repro(
    directory: Path,
    *targets: str,
    log: IO[str] | None = None,
    variables: Mapping[str, str] | None = None,
) -> str | None:
    """Return the error message if it failed. The output goes to `log`, or to `sys.stderr`."""
    # The caller can be a stage of another DVC project.
    inherited = {k: v for k, v in os.environ.items() if k not in ("DVC_ROOT", "DVC_STAGE")}
    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    options: dict[str, Any] = {
        "args": [sys.executable, "-m", "dvc", "repro", *targets],
        "cwd": directory,
        "env": inherited | {"PATH": path} | dict(variables or {}),
        "stderr": subprocess.STDOUT,
    }
    if log:
        exit_code = subprocess.call(**options, stdout=log)
        lines = Path(log.name).read_text(errors="replace").splitlines(keepends=True)
    else:
        # Copied line by line, because a notebook's `sys.stderr` is no file.
        lines = []
        with subprocess.Popen(**options, stdout=subprocess.PIPE, errors="replace") as process:
            for line in process.stdout or ():
                lines.append(line)
                sys.stderr.write(line)
        exit_code = process.returncode
    if exit_code == 0:
        return None
    # A stage's own message precedes DVC's.
    match = re.search(r"(?ms)^(?:Error|ERROR): (.+?)(?=^ERROR|\Z)", "".join(lines))
    return match[1].strip() if match else f"`dvc repro` ended with exit code {exit_code}."
