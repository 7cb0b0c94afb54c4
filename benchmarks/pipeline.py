"""The whole pipeline as a user runs it, for several seeds.

python -m benchmarks.pipeline --source uc_merced.zip --preset quick --set data.image_size=224
"""

import argparse
import json
import os
import shutil
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from pathtune.core.paths import STAGES
from pathtune.core.serialization import read_csv, read_json


def extract_revision(revision: str, directory: Path) -> Path:
    """Write an earlier commit to `directory`, and return its import path."""
    archive = directory.with_suffix(".zip")
    subprocess.run(["git", "archive", "-o", archive, revision], check=True)
    shutil.unpack_archive(archive, directory)
    return directory / "src"


def create_project(
    project: Path, source: str, preset: str, settings: list[str], environment: dict | None = None
) -> Path:
    options = [part for setting in settings for part in ("--set", setting)]
    init = ["pathtune", "init", str(project), "--data", source, "--preset", preset, *options]
    subprocess.run(init, check=True, capture_output=True, env=environment)
    return project


def run_pipeline(
    project: Path, source: str, preset: str, settings: list[str], code: Path | None = None
) -> dict:
    """`code` is the import path of another pathtune than the installed one."""
    environment = os.environ | {"PYTHONPATH": str(code)} if code else None
    create_project(project, source, preset, settings, environment)
    start = time.monotonic()
    subprocess.run(["dvc", "repro", "--quiet"], cwd=project, check=True, env=environment)
    seconds = time.monotonic() - start
    metrics, card = (
        read_json(project / name) for name in ("reports/metrics.json", "data/model/model.json")
    )
    return {
        "seconds": round(seconds),
        "test_accuracy": round(metrics["test"]["accuracy"], 4),
        "probe_test_accuracy": round(metrics["baselines"]["linear_probe"]["test_accuracy"], 4),
        "validation_accuracy": round(metrics["validation"]["accuracy"], 4),
        "input_size": read_json(project / "data/backbone/backbone.json").get("input_size"),
        "epochs": len(read_csv(project / "data/finetune/epochs.csv")),
        "blocks": card.get("blocks"),
        "selected": metrics["selected"],
        "backbone": card["backbone"],
        "geopath": card["geopath"]["genes"],
        "stages": {
            s: read_json(project / f"data/timings/{s}.json")["seconds"] for s in STAGES[:-1]
        },
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", required=True)
    parser.add_argument("--preset", default="quick")
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--keep", type=Path, help="a directory in which to keep the projects")
    options = parser.parse_args()
    for seed in options.seeds:
        with TemporaryDirectory() as temporary_directory:
            project = (options.keep or Path(temporary_directory)) / f"seed-{seed}"
            row = run_pipeline(
                project, options.source, options.preset, [*options.set, f"seed={seed}"]
            )
        print(json.dumps({"source": Path(options.source).name, "seed": seed} | row), flush=True)


if __name__ == "__main__":
    main()
