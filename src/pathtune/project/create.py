"""Creates a git and DVC project that runs the installed pathtune."""

import re
import shutil
from importlib.metadata import version
from pathlib import Path

from pathtune.core.errors import PathtuneError
from pathtune.core.params import DataParams, check_params, read_yaml
from pathtune.datasets.class_counts import format_class_counts, format_excluded_images
from pathtune.datasets.entries import OK
from pathtune.datasets.sources import DIGITS, TFDS, is_named_source, open_source
from pathtune.project.git import commit_path, run_git
from pathtune.project.requirements import write_requirements
from pathtune.project.template import PIPELINE_FILES, copy_template_file, list_stage_scripts


def init_project(directory: Path, params_text: str) -> str:
    """Return the source's class counts as text, which is empty for a `tfds:` source.

    Nothing is written unless the parameters and the source's layout are valid.
    """
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise PathtuneError(f"{directory} exists and is not empty. Specify a new directory.")
    if shutil.which("git") is None:
        raise PathtuneError("A project is a git repository, and git is not installed.")
    data = check_params(read_yaml(params_text)).data
    _check_source(data.source, directory)
    # Listing a TensorFlow data set would download it.
    summary = "" if data.source.startswith(TFDS) else _summarize_source(data)
    write_pipeline(directory, params_text)
    for name in (".python-version", "README.md"):
        copy_template_file(name, directory)
    write_requirements(directory / "requirements.txt")
    run_git(directory, "init", "--quiet")
    commit_path(directory, ".", f"Start a pathtune {version('pathtune')} project")
    return summary


def write_pipeline(directory: Path, params_text: str) -> None:
    """The files that `dvc repro` needs."""
    _check_source(check_params(read_yaml(params_text)).data.source, directory)
    for name in (*PIPELINE_FILES, *list_stage_scripts()):
        copy_template_file(name, directory)
    (directory / "params.yaml").write_text(params_text, encoding="utf-8")


def _check_source(source: str, directory: Path) -> None:
    if is_named_source(source):
        if not re.fullmatch(rf"{DIGITS}|{TFDS}\w+(/\w[\w.-]*)?(:[\d.*]+)?", source):
            raise PathtuneError(f"There is no source {source}. Use {DIGITS} or {TFDS}NAME.")
        return
    if not Path(source).exists():
        raise PathtuneError(f"The source {source} does not exist.")
    if directory.resolve().is_relative_to(Path(source).resolve()):
        raise PathtuneError(f"{directory} would be among the images in {source}. Use another path.")


def _summarize_source(params: DataParams) -> str:
    with open_source(params) as entries:
        summary = "\n".join([format_class_counts(entries), *format_excluded_images(entries)])
    if len({entry.label for entry in entries if entry.status == OK}) < 2:
        raise PathtuneError(
            f"{summary}\nAt least 2 classes are needed in {params.source}. Put the images of each "
            "class in one directory, or list them in a table with the columns path and label."
        )
    return summary
