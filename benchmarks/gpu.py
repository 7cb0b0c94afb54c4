"""A GPU's agreement with the CPU, its speed beside Keras and PyTorch, and the training stages.

python -m benchmarks.gpu --source uc_merced.zip [--parts agreement speed stages]

It needs neither DVC nor MLflow. `benchmarks.pack` prepares it for a host without a network.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from pathtune.core.params import DataParams
from pathtune.core.paths import STAGES
from pathtune.core.serialization import read_csv, read_json
from pathtune.pipeline.cluster import CPU_ONLY_VARIABLES
from pathtune.project.create import write_pipeline
from pathtune.project.params_file import format_params, load_preset, parse_setting
from pathtune.steps.prepare import prepare
from pathtune.tracking import UNTRACKED_VARIABLE


def run_module(*arguments: object, python: str = sys.executable, **variables: str) -> list[dict]:
    """The rows that a benchmark prints. Each has its own process, and so the whole GPU."""
    command = [python, "-m", *map(str, arguments)]
    output = subprocess.check_output(command, env=os.environ | variables, text=True)
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


def check_agreement(options: argparse.Namespace, directory: Path) -> Iterator[dict]:
    for name in options.backbones:
        command = ["benchmarks.agreement", directory / "cpu.npz", "--source", options.source]
        command += ["--set", f"backbone.name={name}", "--set", "data.image_size=112"]
        run_module(*command, "--write", **CPU_ONLY_VARIABLES)
        yield from ({"backbone": name} | row for row in run_module(*command))


def compare_speed(options: argparse.Namespace, directory: Path) -> Iterator[dict]:
    prepare(DataParams(source=options.source, image_size=224), 0, directory)
    for name in options.backbones:
        script = "benchmarks.baselines.pytorch_throughput"
        (pytorch,) = run_module(script, directory, name, python=options.pytorch_python)
        for row in run_module(
            "benchmarks.networks", "--source", options.source, "--backbones", name
        ):
            rate = pytorch[row["task"]]
            ratio = row["images_a_second"][0] / rate
            yield row | {"pytorch_images_a_second": round(rate), "pytorch_ratio": round(ratio, 2)}


def run_stages(project: Path, params_text: str) -> dict:
    """From `prepare` to `finetune`, each in its own process and on one clock, as under DVC."""
    write_pipeline(project, params_text)
    seconds = {}
    for stage in STAGES[:-1]:
        started_at = time.monotonic()
        environment = os.environ | {UNTRACKED_VARIABLE: "1", "DVC_STAGE": stage}
        command = [sys.executable, "-m", f"stages.{stage}"]
        subprocess.run(command, cwd=project, env=environment, stdout=sys.stderr, check=True)
        seconds[stage] = round(time.monotonic() - started_at, 1)
    metrics = read_json(project / "reports/metrics.json")
    return {
        "seconds": round(sum(seconds.values())),
        "stages": seconds,
        "backbone": read_json(project / "data/model/model.json")["backbone"],
        "epochs": len(read_csv(project / "data/finetune/epochs.csv")),
        "selected": metrics["selected"],
    } | {f"{x}_accuracy": metrics[x]["accuracy"] for x in ("validation", "test") if x in metrics}


def time_stages(options: argparse.Namespace, directory: Path) -> Iterator[dict]:
    values = load_preset("accurate") | {"data.source": options.source}
    values |= dict(map(parse_setting, options.set))
    yield run_stages(directory, format_params(values, Path()))


PARTS = {"agreement": check_agreement, "speed": compare_speed, "stages": time_stages}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", required=True)
    parser.add_argument("--backbones", nargs="+", default=["resnet18", "dinov2_small"])
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--set", action="append", default=[], help="KEY=VALUE, for the stages")
    parser.add_argument("--pytorch-python", default=sys.executable, help="with torch and timm")
    options = parser.parse_args()
    for part in options.parts:
        with TemporaryDirectory() as directory:
            for row in PARTS[part](options, Path(directory)):
                print(json.dumps({"part": part} | row), flush=True)


if __name__ == "__main__":
    main()
