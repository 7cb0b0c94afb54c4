"""Kills `dvc repro` at random moments, and compares the end with an uninterrupted run.

python -m benchmarks.kills --source builtin:digits --set data.image_size=32
"""

import argparse
import filecmp
import json
import os
import random
import signal
import subprocess
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from mlflow import MlflowClient

from benchmarks.pipeline import create_project

COMPARED = (
    "data/pathnet/generations.csv",
    "data/pathnet/weights.npz",
    "data/autofcl/trials.csv",
    "data/finetune/epochs.csv",
    "reports/predictions.csv",
    "reports/metrics.json",
)


def run_until_signal(project: Path, seconds: float, number: signal.Signals) -> str | None:
    """The stage that was hit, or None if the pipeline ended first."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(["dvc", "repro"], cwd=project, start_new_session=True, **pipes) as dvc:
        try:
            output = dvc.communicate(timeout=seconds)[0]
        except subprocess.TimeoutExpired:
            family = psutil.Process(dvc.pid).children(recursive=True)
            os.killpg(dvc.pid, number)
            # As when the machine is taken away, SIGKILL also ends the MLflow writer.
            for process in family if number == signal.SIGKILL else ():
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            started = dvc.communicate()[0].split("Running stage '")
            return started[-1].partition("'")[0] if len(started) > 1 else "dvc"
    if dvc.returncode:
        raise SystemExit(output)
    return None


def count_tracked_runs(project: Path) -> dict:
    """How many runs have each status, and how many points all their curves have."""
    client = MlflowClient(f"sqlite:///{project / 'mlflow.db'}")
    runs = client.search_runs([one.experiment_id for one in client.search_experiments()])
    histories = (
        client.get_metric_history(run.info.run_id, key) for run in runs for key in run.data.metrics
    )
    return Counter(run.info.status for run in runs) | Counter(points=sum(map(len, histories)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", required=True)
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--within", type=float, default=25, help="seconds after each start")
    options, rng = parser.parse_args(), random.Random(0)
    with TemporaryDirectory() as temporary_directory:
        uninterrupted = create_project(
            Path(temporary_directory, "whole"), options.source, "quick", options.set
        )
        start = time.monotonic()
        subprocess.run(["dvc", "repro"], cwd=uninterrupted, check=True, capture_output=True)
        print(
            json.dumps(
                {
                    "seconds": round(time.monotonic() - start),
                    "mlflow": count_tracked_runs(uninterrupted),
                }
            )
        )
        kills = 0
        while kills < options.kills:
            project = create_project(
                Path(temporary_directory, str(kills)), options.source, "quick", options.set
            )
            start, hits = time.monotonic(), []
            while True:
                number = rng.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGINT])
                seconds = rng.uniform(1, options.within) if kills < options.kills else 3600
                if (hit := run_until_signal(project, seconds, number)) is None:
                    break
                kills += 1
                hits.append(f"{number.name} in {hit}")
            _, *others = filecmp.cmpfiles(project, uninterrupted, COMPARED, shallow=False)
            row = {"seconds": round(time.monotonic() - start), "differing": others[0] + others[1]}
            print(
                json.dumps(row | {"mlflow": count_tracked_runs(project), "kills": Counter(hits)}),
                flush=True,
            )


if __name__ == "__main__":
    main()
