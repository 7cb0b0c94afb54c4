"""Packs `benchmarks.gpu` for a host without a network.

python -m benchmarks.pack DIRECTORY --source uc_merced.zip
sh DIRECTORY/run.sh -m benchmarks.gpu --source DIRECTORY/uc_merced.zip    # on the host

The host needs Linux on x86-64, Python 3.12 or later, JAX with CUDA, PyTorch, timm, huggingface-hub
and the usual scientific packages. The backbones come from Hugging Face's cache, rounded to float16.
"""

import argparse
import ast
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file, save_file

from pathtune.core.params import BACKBONES, DEFAULT_CANDIDATES
from pathtune.project.template import PIPELINE_FILES, copy_template_file

ROOT = Path(__file__).parents[1]
WHEELS = """annotated-types keras keras-hub keras-tuner kt-legacy namex optree pydantic
pydantic-core python-calamine ruamel.yaml scikit-learn typing-extensions typing-inspection"""
# Python 3.12 lacks their `strict` parameter.
STRICT_FUNCTIONS = ("map", "batched", "itertools.batched")
PLATFORMS = ("manylinux_2_28_x86_64", "manylinux_2_27_x86_64", "manylinux2014_x86_64")
RUN_SCRIPT = """\
root=$(cd "$(dirname "$0")" && pwd)
[ -d "$root/site" ] || python3 -m pip install -q --no-index --no-deps --target "$root/site" \\
    "$root"/wheels/*.whl
export PYTHONPATH="$root/code/src:$root/code:$root/site" KERAS_BACKEND=jax
export HF_HUB_CACHE="$root/hub" HF_HUB_OFFLINE=1
exec python3 "$@"
"""


def convert_source(text: str) -> str:
    """The module without what it uses of Python 3.13 and 3.14."""
    module = ast.parse(text)
    for node in ast.walk(module):
        if isinstance(node, ast.Attribute) and node.attr == "process_cpu_count":
            node.attr = "cpu_count"
        if isinstance(node, ast.Call) and ast.unparse(node.func) in STRICT_FUNCTIONS:
            node.keywords = []
    index = int(ast.get_docstring(module) is not None)
    module.body.insert(index, ast.parse("from __future__ import annotations").body[0])
    return ast.unparse(module)


def copy_code(output: Path) -> None:
    for name in ("src", "benchmarks", "stages", "studies"):
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / name, output / name, ignore=ignore, dirs_exist_ok=True)
    for name in (*PIPELINE_FILES, "params.yaml"):
        copy_template_file(name, output)
    for path in output.rglob("*.py"):
        path.write_text(convert_source(path.read_text()))


def download_wheels(output: Path, python_version: str) -> None:
    command = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--dest", str(output)]
    command += ["--python-version", python_version, *(f"--platform={x}" for x in PLATFORMS)]
    subprocess.run([*command, *(f"{x}=={version(x)}" for x in WHEELS.split())], check=True)


def copy_backbone(name: str, cache: Path) -> None:
    weights = Path(hf_hub_download(BACKBONES[name].removeprefix("hf://"), "model.safetensors"))
    repository = weights.parents[2]
    snapshot = cache / weights.parent.relative_to(repository.parent)
    shutil.copytree(weights.parent, snapshot)
    shutil.copytree(repository / "refs", cache / repository.name / "refs")
    arrays = load_file(weights)
    arrays |= {key: x.astype(np.float16) for key, x in arrays.items() if x.dtype == np.float32}
    save_file(arrays, snapshot / weights.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="a new directory")
    parser.add_argument("--source", type=Path, required=True, help="an archive of images")
    parser.add_argument("--backbones", nargs="+", default=DEFAULT_CANDIDATES)
    parser.add_argument("--python-version", default="3.12", help="of the host")
    options = parser.parse_args()
    options.output.mkdir(parents=True)
    copy_code(options.output / "code")
    download_wheels(options.output / "wheels", options.python_version)
    for name in options.backbones:
        copy_backbone(name, options.output / "hub")
    shutil.copy(options.source, options.output)
    (options.output / "run.sh").write_text(RUN_SCRIPT)


if __name__ == "__main__":
    main()
