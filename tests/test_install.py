"""The Makefile's environment, the pins and the version."""

import shutil
import sys
import tomllib
from importlib.metadata import requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.executables import write_executable
from tests.support.projects import run

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PYTHON = Path(sys.executable).resolve()
VENV_TARGET = ".venv/pyvenv.cfg"


@pytest.fixture
def clone(tmp_path):
    """The files that make reads. `bin` is the whole PATH, and has no Python."""
    directory = tmp_path / "my clone"
    shutil.copytree(ROOT / "scripts", directory / "scripts")
    for pattern in ("Makefile", ".python-version", "pyproject.toml", "requirements*.txt"):
        for path in ROOT.glob(pattern):
            shutil.copy(path, directory)
    (directory / "bin").mkdir()
    for name in ("make", "sh", "cat", "rm"):
        (directory / "bin" / name).symlink_to(shutil.which(name))
    return directory


def run_make(clone, *arguments, fails=False):
    env = {"PATH": f"{clone}/shims:{clone}/bin", "HOME": str(clone / "home")}
    return run("make", *arguments, cwd=clone, env=env, fails=fails)


def add_python(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(PYTHON)


@pytest.mark.parametrize(
    ("location", "arguments"),
    [
        ("bin/python3.14", []),
        ("bin/python3", []),
        ("home/.pyenv/versions/3.14.2/bin/python3", []),
        ("home/.local/share/uv/python/cpython-3.14.2-linux-x86_64-gnu/bin/python3", []),
        ("own build/python", ["PYTHON=own build/python"]),
    ],
)
def test_make_finds_python_behind_a_failing_shim(clone, location, arguments):
    write_executable(clone / "shims/python3.14", "echo 'command not found' >&2; exit 127")
    add_python(clone / location)
    run_make(clone, VENV_TARGET, *arguments)
    assert (clone / ".venv/bin/python").resolve() == PYTHON


@pytest.mark.parametrize("target", ["run", "test"])
def test_with_only_another_python_version_make_prints_one_line_and_keeps_the_venv(clone, target):
    (clone / ".python-version").write_text("3.99\n")
    add_python(clone / "bin/python3")
    add_python(clone / ".venv/bin/python")
    (line,) = run_make(clone, target, fails=True).splitlines()
    assert "Install Python 3.99" in line
    assert (clone / ".venv/bin/python").exists()


@pytest.mark.parametrize(
    ("script", "rebuilt"), [("echo 3.11", True), ("exit 127", True), ("echo 3.14", False)]
)
def test_only_a_broken_venv_or_one_of_another_version_is_rebuilt(clone, script, rebuilt):
    add_python(clone / "bin/python3.14")
    write_executable(clone / ".venv/bin/python", script)
    for name in (VENV_TARGET, ".venv/installed"):
        (clone / name).touch()
    assert ("pip install" in run_make(clone, "--dry-run", "install")) == rebuilt
    run_make(clone, VENV_TARGET)
    assert (clone / ".venv/installed").exists() != rebuilt


@pytest.mark.parametrize(
    ("exit_status", "arguments", "expected"),
    [(0, ["run"], True), (9, ["run"], False), (0, ["run", "INSTALL_CUDA="], False)],
)
def test_cuda_is_installed_where_the_nvidia_driver_works(clone, exit_status, arguments, expected):
    add_python(clone / "bin/python3.14")
    write_executable(clone / "bin/nvidia-smi", f"exit {exit_status}")
    commands = run_make(clone, "--dry-run", *arguments).partition("dvc repro")[0]
    assert ("--requirement requirements-gpu.txt" in commands) == expected


def test_the_pins_satisfy_every_declared_requirement():
    lines = [
        line for path in ROOT.glob("requirements*.txt") for line in path.read_text().splitlines()
    ]
    pins = dict(line.split(" ;")[0].split("==") for line in lines)
    extras = [line for extra in PROJECT["optional-dependencies"].values() for line in extra]
    cuda = [line for line in requires("tensorflow") if "and-cuda" in line]
    for requirement in map(Requirement, [*PROJECT["dependencies"], *extras, *cuda]):
        assert pins[canonicalize_name(requirement.name)] in requirement.specifier, requirement


def test_the_version_option_prints_the_changelogs_newest_version():
    assert run("pathtune", "--version") == f"pathtune {PROJECT['version']}\n"
    assert (ROOT / "CHANGELOG.md").read_text().split("\n## ")[1].startswith(PROJECT["version"])
