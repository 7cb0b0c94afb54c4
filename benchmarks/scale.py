"""Each stage's time and memory. Memory is that of its largest process, without mapped files.

python -m benchmarks.scale --source DIRECTORY --set data.image_size=32 [--until prepare]
"""

import argparse
import json
import subprocess
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import psutil

from benchmarks.pipeline import create_project
from pathtune.core.paths import STAGES, ProjectPaths


def measure_stage(project: Path, stage: str) -> dict:
    """Peak megabytes, in all and for every five generations, trials or epochs."""
    start, done = time.monotonic(), 0
    peaks: dict[int, int] = defaultdict(int)
    with subprocess.Popen(["dvc", "repro", "--quiet", stage], cwd=project) as dvc:
        while dvc.poll() is None:
            with (
                suppress(FileNotFoundError),
                ZipFile(ProjectPaths.from_root(project).get_checkpoint_file(stage)) as checkpoint,
            ):
                done = json.loads(checkpoint.read(checkpoint.namelist()[0]))["messages"][-1]["step"]
            with suppress(psutil.Error):
                for process in psutil.Process(dvc.pid).children(recursive=True):
                    memory, until = process.memory_info(), 5 * (done // 5 + 1)
                    peaks[until] = max(peaks[until], (memory.rss - memory.shared) // 10**6)
            time.sleep(0.05)
    if dvc.returncode:
        raise SystemExit(f"{stage} failed")
    row = {"stage": stage, "seconds": round(time.monotonic() - start)}
    return row | {"megabytes": max(peaks.values())} | ({"until": peaks} if len(peaks) > 2 else {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", required=True)
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--until", choices=STAGES, default=STAGES[-1])
    options = parser.parse_args()
    with TemporaryDirectory() as temporary_directory:
        project = create_project(
            Path(temporary_directory, "project"), options.source, "quick", options.set
        )
        for stage in STAGES[: STAGES.index(options.until) + 1]:
            print(json.dumps(measure_stage(project, stage)), flush=True)
        sizes = {path.stat().st_ino: path.stat().st_size for path in project.rglob("*")}
        print(json.dumps({"disk_megabytes": sum(sizes.values()) // 10**6}))


if __name__ == "__main__":
    main()
