"""A baseline with ResNet-18, then the pipeline on the same split in a fraction of its time.

python -m benchmarks.peers by_hand --source uc_merced.zip --flips horizontal_and_vertical
python -m benchmarks.peers paper --source builtin:digits --size 64
python -m benchmarks.peers pytorch --source svhn.zip --size 64 --python TIMM_VENV/bin/python
python -m benchmarks.peers gluon --source uc_merced.zip --python AUTOGLUON_VENV/bin/python

A baseline gets its images decoded and resized, and that is not on its clock.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.pipeline import run_pipeline
from pathtune.core.params import DataParams
from pathtune.steps.prepare import prepare

# Each baseline's name, and the fraction of its time that pathtune gets; None is no limit.
BASELINES = {
    "by_hand": ("Keras by hand", 1 / 2),
    "pytorch": ("PyTorch script", 1 / 2),
    "gluon": ("AutoGluon", 1 / 3),
    "paper": ("PathNet paper in Keras", None),
}


def run_baseline(command: list[str]) -> Iterator[dict]:
    """Its models' results, each with the time since the command began."""
    start = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            if line.startswith('{"recipe"'):
                yield json.loads(line) | {"seconds": round(time.monotonic() - start)}
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", choices=BASELINES)
    parser.add_argument("--source", required=True)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--flips", default="none", help="for Keras's RandomFlip")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--python", default=sys.executable, help="the baseline's interpreter")
    options = parser.parse_args()
    (tool, fraction), seed = BASELINES[options.baseline], options.seed
    names = {"source": Path(options.source).stem, "seed": seed}
    with TemporaryDirectory() as directory:
        data = DataParams(source=options.source, image_size=options.size)
        prepare(data, seed, Path(directory))
        module = f"benchmarks.baselines.{options.baseline}"
        for row in run_baseline(
            [options.python, "-m", module, directory, str(seed), options.flips]
        ):
            print(json.dumps(names | {"tool": tool} | row), flush=True)
        settings, recipe = [f"seed={seed}", f"data.image_size={options.size}"], "no limit"
        if fraction:
            settings.append(f"time_limit_minutes={fraction * row['seconds'] / 60:.2f}")
            recipe = f"limit of {fraction * row['seconds']:.0f} s"
        row = run_pipeline(Path(directory, "project"), options.source, "quick", settings)
        print(json.dumps(names | {"tool": "pathtune", "recipe": recipe} | row))


if __name__ == "__main__":
    main()
