"""The pipeline's fixed costs, against an earlier revision in the same run.

python -m benchmarks.overhead --revision ab2eada [--repeats 3]

`tiny` is a first `dvc repro` with `quick` on 60 images of 32 px. `unchanged` is a `dvc repro` with
nothing to do on 20,000 images. `prepare` is that stage alone on 2,000 JPEGs, at 224 px.
"""

import argparse
import json
import os
import statistics
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from benchmarks.pipeline import extract_revision
from pathtune.core.serialization import read_json


def write_images(directory: Path, count: int, size: int) -> Path:
    """Three classes that differ in colour, with the grain of a photo."""
    rng = np.random.default_rng(0)
    for index in range(count):
        grid = rng.integers(0, 200, (8, 8, 3)) + 55 * np.eye(3, dtype=int)[index % 3]
        smooth = Image.fromarray(grid.astype(np.uint8)).resize((size, size))
        pixels = (smooth + rng.integers(-8, 9, (size, size, 1))).clip(0, 255).astype(np.uint8)
        (directory / str(index % 3)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(directory / f"{index % 3}/{index}.jpg", quality=90)
    return directory


def measure_part(part: str, images: Path, code: Path, project: Path) -> float:
    def run(*command: str) -> float:
        started_at, environment = time.monotonic(), os.environ | {"PYTHONPATH": str(code)}
        subprocess.run(command, cwd=project, env=environment, check=True, capture_output=True)
        return time.monotonic() - started_at

    project.mkdir()
    settings = [f"data.image_size={224 if part == 'prepare' else 32}"]
    if part == "unchanged":
        settings += ["pathnet.enabled=false", "autofcl.enabled=false", "finetune.epochs=0"]
    options = [word for setting in settings for word in ("--set", setting)]
    run("pathtune", "init", ".", "--data", str(images), "--preset", "quick", *options)
    if part == "prepare":
        run("dvc", "repro", "prepare")
        return float(read_json(project / "data/timings/prepare.json")["seconds"])
    seconds = run("dvc", "repro")
    return seconds if part == "tiny" else min(run("dvc", "repro") for _ in range(3))


def main() -> None:
    sizes = {"tiny": (60, 32), "unchanged": (20_000, 32), "prepare": (2000, 500)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=sizes)
    parser.add_argument("--revision", required=True)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with TemporaryDirectory() as directory:
        root = Path(directory)
        versions = {
            "revision": extract_revision(options.revision, root / "old"),
            "current": Path("src").absolute(),
        }
        for part in options.parts or sizes:
            images = write_images(root / part, *sizes[part])
            seconds: dict[str, list[float]] = {name: [] for name in versions}
            for repeat in range(1 if part == "unchanged" else options.repeats):
                for name, code in versions.items():
                    project = root / f"{part}-{name}-{repeat}"
                    seconds[name].append(round(measure_part(part, images, code, project), 2))
            old, new = map(statistics.median, seconds.values())
            print(json.dumps({"part": part, **seconds, "ratio": round(new / old, 2)}), flush=True)


if __name__ == "__main__":
    main()
