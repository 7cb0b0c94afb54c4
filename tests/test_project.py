"""`pathtune init` and `pathtune upgrade`."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from pathtune.core.params import read_yaml
from tests.support.images import create_image, write, write_classes
from tests.support.projects import edit, list_executed_stages, run

ROOT = Path(__file__).parents[1]
# The last commit whose projects had a copy of the library.
VERSION_0_2_COMMIT = "ab2eada"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--data", "nowhere"], "does not exist"),
        (["--data", "."], "among the images"),
        (["--data", "builtin:digits", "--preset", "fast"], "quick, accurate"),
        (["--data", "builtin:digits", "--set", "seed"], "KEY=VALUE"),
        (["--data", "builtin:digits", "--set", "dta.size=3"], "unknown key"),
        (["--data", "builtin:digits", "--set", "data.image_size=big"], "valid integer"),
    ],
)
def test_init_refuses_bad_options_and_writes_nothing(tmp_path, options, message):
    assert message in run("pathtune", "init", "p", *options, cwd=tmp_path, fails=True)
    assert list(tmp_path.iterdir()) == []


def test_init_leaves_an_existing_directory_alone(tmp_path):
    write(tmp_path / "mine.png", create_image(0))
    assert "not empty" in run("pathtune", "init", tmp_path, "--data", "builtin:digits", fails=True)


def test_upgrading_a_current_project_changes_only_outdated_pins(tmp_path):
    run("pathtune", "init", tmp_path, "--data", "builtin:digits")
    pins = (tmp_path / "requirements.txt").read_text()
    outdated = re.sub(r"(?m)^keras==.*", "keras==3.0\nown-package==1.0", pins)
    (tmp_path / "requirements.txt").write_text(outdated)
    run("pathtune", "upgrade", tmp_path)
    assert run("git", "diff", "--numstat", cwd=tmp_path).split() == ["1", "0", "requirements.txt"]


@pytest.fixture
def old_project(tmp_path):
    """Made by pathtune 0.2.0 from a label table, and prepared once."""
    archive = tmp_path / "old.zip"
    if subprocess.call(["git", "archive", "-o", archive, VERSION_0_2_COMMIT], cwd=ROOT):
        pytest.skip("needs the git history")
    shutil.unpack_archive(archive, tmp_path / "old")
    images = write_classes(tmp_path / "set/images", {"a": 6, "b": 6}).glob("*/*")
    lines = [f"images/{path.parent.name}/{path.name},{path.parent.name}" for path in images]
    (tmp_path / "set/labels.csv").write_text("\n".join(["path,label", *lines]))
    env, project = os.environ | {"PYTHONPATH": str(tmp_path / "old/src")}, tmp_path / "project"
    run("pathtune", "init", project, "--data", tmp_path / "set/labels.csv", env=env)
    run("dvc", "repro", "prepare", cwd=project)
    return project


def test_upgrade_makes_an_old_project_thin(old_project):
    kept = ("params.yaml", "dvc.lock", "data/prepared/manifest.csv")
    expected = [(old_project / name).read_bytes() for name in kept]
    run("pathtune", "upgrade", old_project)
    assert [(old_project / name).read_bytes() for name in kept] == expected
    assert not (old_project / "src").exists()
    assert not (old_project / "builtin:digits").exists()
    pipelines = [read_yaml(directory / "dvc.yaml") for directory in (old_project, ROOT)]
    for stage in (stage for pipeline in pipelines for stage in pipeline["stages"].values()):
        stage.get("deps", []).sort()
    assert pipelines[0] == pipelines[1]
    assert list_executed_stages(run("dvc", "repro", "prepare", cwd=old_project)) == ["prepare"]
    run("git", "add", "--all", cwd=old_project)
    assert len(run("git", "ls-files", cwd=old_project).split()) <= 21  # with its .dvc/.gitignore


def test_upgrade_keeps_all_that_the_user_wrote(old_project):
    command = "python -m stages.count > count.txt"
    deps = "-d", "data/prepared", "-d", "src/pathtune/datasets"
    run("dvc", "stage", "add", "-n", "count", *deps, "-o", "count.txt", command, cwd=old_project)
    edit(old_project / "src/pathtune/core/probe.py", "0.003", "0.002")
    edit(old_project / "stages/report.py", "Compare ", "Browse  ")
    own = (
        "stages/count.py",
        "stages/token.secret",
        "src/pathtune/mine.py",
        "README.md",
        "requirements.txt",
    )
    for name in own:
        (old_project / name).write_text("print(12)")
    output = run("pathtune", "upgrade", old_project)
    assert [(old_project / name).read_text() for name in own] == ["print(12)"] * len(own)
    assert "0.002" in (old_project / "src/pathtune/core/probe.py").read_text()
    assert "Browse" in (old_project / "stages/report.py.orig").read_text()
    assert "src/pathtune/core/probe.py" in output
    assert "stages/report.py.orig" in output
    run("dvc", "repro", "count", cwd=old_project)
    assert (old_project / "count.txt").read_text() == "12\n"


def test_upgrade_runs_a_users_download_stage_before_the_fingerprint(old_project):
    run(
        "dvc",
        "stage",
        "add",
        "-n",
        "fetch",
        "-o",
        "photos",
        "cp -r ../set/images photos",
        cwd=old_project,
    )
    edit(old_project / "params.yaml", str(old_project.parent / "set/labels.csv"), "photos")
    run("pathtune", "upgrade", old_project)
    output = run("dvc", "repro", "prepare", cwd=old_project)
    assert list_executed_stages(output) == ["fetch", "prepare"]
