"""The git commands that a project needs."""

import subprocess
from pathlib import Path

from pathtune.core.errors import PathtuneError


def run_git(directory: Path, *arguments: str) -> str:
    process = subprocess.run(
        ["git", *arguments], cwd=directory, capture_output=True, text=True, check=False
    )
    if process.returncode:
        raise PathtuneError(f"git failed in {directory}: {process.stderr.strip()}")
    return process.stdout.rstrip()


def commit_path(directory: Path, path: str, message: str) -> None:
    # DVC's experiments need a commit, also where git has no identity yet.
    defaults = {"user.name": "pathtune", "user.email": "pathtune@localhost"}
    identity = []
    for key, default in defaults.items():
        identity += ["-c", f"{key}={run_git(directory, 'config', '--default', default, key)}"]
    run_git(directory, "add", path)
    run_git(directory, *identity, "commit", "--quiet", "--message", message, "--", path)
