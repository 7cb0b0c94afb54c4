"""Trains without every third class of a source, and scores images that belong to no class.

python -m benchmarks.ood PROJECT SOURCE --unrelated SOURCE... [--preset edge] [--set KEY=VALUE]

An existing PROJECT is not trained again. Its images are in PROJECT-images.
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import pathtune
from benchmarks.pipeline import run_pipeline
from pathtune.core.params import DataParams
from pathtune.datasets.entries import OK, Entry
from pathtune.datasets.sources import open_source

IMAGE_COUNT = 300


def read_content(entry: Entry) -> bytes:
    with entry.open() as file:
        return file.read()


def write_known_classes(source: str, directory: Path) -> None:
    with open_source(DataParams(source=source)) as entries:
        entries = [entry for entry in entries if entry.status == OK]
        held_out = sorted({entry.label for entry in entries})[2::3]
        for entry in (entry for entry in entries if entry.label not in held_out):
            path = directory / entry.split / entry.label / Path(entry.path).name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(read_content(entry))


def sample_images(source: str, count: int, accept: Callable[[str], bool] = bool) -> list[bytes]:
    with open_source(DataParams(source=source)) as entries:
        entries = [entry for entry in entries if entry.status == OK and accept(entry.label)]
        rows = np.random.default_rng(0).permutation(len(entries))[:count]
        return [read_content(entries[row]) for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("source")
    parser.add_argument("--unrelated", nargs="+", required=True)
    parser.add_argument("--preset", default="edge")
    parser.add_argument("--set", action="append", default=[])
    options = parser.parse_args()
    project, row = options.project, {}
    if not project.exists():
        write_known_classes(options.source, images := Path(f"{project}-images"))
        row = run_pipeline(project, str(images), options.preset, options.set)
    classifier = pathtune.Classifier(project / "data/model")
    test = np.random.default_rng(0).permutation(np.load(project / "data/prepared/test.npy"))
    known, count = classifier.predict(test[:IMAGE_COUNT]), IMAGE_COUNT // len(options.unrelated)
    groups = {
        "unrelated": [x for source in options.unrelated for x in sample_images(source, count)],
        "held_out": sample_images(
            options.source, IMAGE_COUNT, lambda x: x not in classifier.classes
        ),
    }
    row["test_flagged"] = round(np.mean([one.out_of_distribution for one in known]), 3)
    for name, images in groups.items():
        unknown = classifier.predict(images)
        is_unknown, both = [False] * len(known) + [True] * len(unknown), known + unknown
        values = {
            "auroc": roc_auc_score(is_unknown, [one.ood_score for one in both]),
            "confidence_auroc": roc_auc_score(is_unknown, [-one.confidence for one in both]),
            "flagged": np.mean([one.out_of_distribution for one in unknown]),
        }
        row[name] = {key: round(float(value), 3) for key, value in values.items()}
    print(json.dumps({"project": project.name} | row))


if __name__ == "__main__":
    main()
