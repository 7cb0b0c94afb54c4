"""The files of a new project."""

import shutil
from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# A wheel carries the pipeline's files; in a checkout they are at its root.
TEMPLATE_DIRECTORY = _PACKAGE_DIRECTORY / "template"
if not TEMPLATE_DIRECTORY.is_dir():
    TEMPLATE_DIRECTORY = _PACKAGE_DIRECTORY.parents[1]
PIPELINE_FILES = (".gitignore", ".dvcignore", ".dvc/config", "dvc.yaml")
README_TEMPLATE = Path(__file__).with_name("readme_template.md")


def list_stage_scripts() -> list[str]:
    return [f"stages/{path.name}" for path in sorted(TEMPLATE_DIRECTORY.glob("stages/*.py"))]


def copy_template_file(name: str, directory: Path) -> None:
    (directory / name).parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(
        README_TEMPLATE if name == "README.md" else TEMPLATE_DIRECTORY / name, directory / name
    )
