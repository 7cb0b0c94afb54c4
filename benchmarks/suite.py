"""Whole pipelines on every zip of a directory, under one time limit, as a table.

python -m benchmarks.suite datasets/suite --preset quick --minutes 4 --seeds 0 1 \\
    --variant 0.2.0 @ab2eada --variant current \\
    --variant "searches off" autofcl.enabled=false

A variant is a name and its settings; `@REVISION` runs an earlier commit. Each finished run is
appended to `--output`, and is not repeated. Use one output file for each machine.
"""

import argparse
import itertools
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.pipeline import extract_revision, run_pipeline

KEYS = ("preset", "minutes", "variant", "settings", "source", "seed")


def read_rows(path: Path) -> list[dict]:
    return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []


def run_variant(source: Path, key: dict, keep: Path | None) -> dict:
    words = key["settings"].split()
    settings = [f"seed={key['seed']}", f"time_limit_minutes={key['minutes']}"]
    settings += [word for word in words if not word.startswith("@")]
    with TemporaryDirectory() as directory:
        revision = next((word[1:] for word in words if word.startswith("@")), None)
        code = extract_revision(revision, Path(directory, "code")) if revision else None
        name = "-".join(str(key[name]) for name in KEYS if name != "settings")
        project = (keep or Path(directory)) / name
        return run_pipeline(project, str(source), key["preset"], settings, code)


def format_table(rows: pd.DataFrame) -> str:
    """Mean test accuracy in % by set. The last columns are only for variants with every set."""
    index = ["preset", "minutes", "variant"]
    table = 100 * rows.pivot_table("test_accuracy", index, "source", sort=False)
    by_seed = 100 * rows.pivot_table("test_accuracy", [*index, "seed"], "source")
    means = by_seed.mean(axis=1, skipna=False).groupby(index)
    table["mean"], table["deviation"] = means.mean(), means.std()
    table["seconds"] = rows.groupby(index).seconds.mean()
    return table.round(1).to_string()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--preset", default="quick")
    parser.add_argument("--minutes", type=float, default=4)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--sets", nargs="+", help="names of zips, without the extension")
    parser.add_argument("--variant", nargs="+", action="append", metavar=("NAME", "SETTING"))
    parser.add_argument("--output", type=Path, default=Path("benchmark-results/suite/rows.jsonl"))
    parser.add_argument("--keep", type=Path, help="a directory in which to keep the projects")
    options = parser.parse_args()
    sources = sorted(options.directory.glob("*.zip"))
    sources = [path for path in sources if path.stem in (options.sets or [path.stem])]
    if not sources:
        parser.error(f"{options.directory} has no matching zip")
    options.output.parent.mkdir(parents=True, exist_ok=True)
    finished = {tuple(row[name] for name in KEYS) for row in read_rows(options.output)}
    variants = options.variant or [["current"]]
    for seed, source, (name, *settings) in itertools.product(options.seeds, sources, variants):
        values = options.preset, options.minutes, name, " ".join(settings), source.stem, seed
        if values not in finished:
            key = dict(zip(KEYS, values, strict=True))
            row = key | run_variant(source, key, options.keep)
            with options.output.open("a") as file:
                print(json.dumps(row), file=file)
    print(format_table(pd.DataFrame(read_rows(options.output))))


if __name__ == "__main__":
    main()
