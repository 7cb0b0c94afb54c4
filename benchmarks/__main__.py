"""Runs the benchmarks of accuracy and speed, one after another, into benchmark-results/.

python -m benchmarks [PART ...]

It reads datasets/uc_merced.zip and datasets/cifar100_small.zip, writes datasets/fashion, and
installs AutoGluon into a Python 3.13 environment of its own. A part that has its results is not
repeated.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import pandas as pd

from benchmarks.plot import plot_accuracy

OUTPUT = Path("benchmark-results")
GLUON, FASHION = OUTPUT / "autogluon", Path("datasets/fashion")
UCM, CIFAR = "--source datasets/uc_merced.zip", "--source datasets/cifar100_small.zip"
DIGITS = "--source builtin:digits"
SETS = [f"{source} --set data.image_size=64" for source in (UCM, f"--source {FASHION}", CIFAR)]
PARTS = {
    "digits": [f"pipeline {DIGITS} --set data.image_size=64"],
    "quick": [f"pipeline {UCM} --set data.image_size=224", f"pipeline --source {FASHION}"],
    "accurate": [
        f"pipeline {UCM} --preset accurate --set time_limit_minutes=8",
        f"pipeline {CIFAR} --preset accurate --set time_limit_minutes=10",
    ],
    "by_hand": [
        f"peers by_hand {DIGITS} --size 64",
        f"peers by_hand {UCM} --flips horizontal_and_vertical",
    ],
    "autogluon": [f"peers gluon {UCM} --python {GLUON}/bin/python"],
    "paper": [f"peers paper {DIGITS} --size 64"],
    "networks": [f"networks {UCM}"],
    "speed": [f"speed {UCM}"],
    "worth": [f"ablation --worth {one}" for one in SETS],
    "ablation": [f"ablation {one} --set data.validation_fraction=0.3 --seeds 100" for one in SETS],
}
KEYS = ["source", "tool", "recipe", "variant"]
VALUES = ["validation_accuracy", "validation_loss", "test_accuracy", "probe_test_accuracy"]


def find_autogluon_python() -> str:
    """AutoGluon 1.6.3 does not install on Python 3.14."""
    path = subprocess.check_output(["sh", "scripts/find_python.sh", "3.13"], text=True).strip()
    return path or sys.exit("The part autogluon needs Python 3.13. Install it, or set PYTHON.")


def run_part(name: str, results: Path) -> None:
    commands = " ".join(PARTS[name])
    if str(FASHION) in commands and not FASHION.exists():
        subprocess.run([sys.executable, "-m", "benchmarks.fashion", FASHION], check=True)
    if str(GLUON) in commands:
        subprocess.run([find_autogluon_python(), "-m", "venv", GLUON], check=True)
        subprocess.run([GLUON / "bin/pip", "install", "autogluon.multimodal==1.6.3"], check=True)
    draft = results.with_suffix(".draft")
    with draft.open("w") as file:
        for command in PARTS[name]:
            arguments = f"-m benchmarks.{command}".split()
            subprocess.run([sys.executable, *arguments], stdout=file, check=True)
    draft.replace(results)


def summary(rows: pd.DataFrame) -> pd.DataFrame:
    """Means and standard deviations over seeds."""
    if "seed" not in rows:
        return rows
    groups = rows.groupby([key for key in KEYS if key in rows], sort=False)
    values = [value for value in (*VALUES, "seconds") if value in rows]
    return groups[values].agg(["mean", "std"]).round(4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parts = parser.parse_args().parts or list(PARTS)
    if unknown := set(parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}; use {', '.join(PARTS)}")
    OUTPUT.mkdir(exist_ok=True)
    for name in parts:
        results = OUTPUT / f"{name}.jsonl"
        if not results.exists():
            run_part(name, results)
        print(f"\n{name}\n{summary(pd.read_json(results, lines=True)).to_string()}", flush=True)
    rows = pd.concat(pd.read_json(path, lines=True) for path in sorted(OUTPUT.glob("*.jsonl")))
    if "tool" in rows:
        plot_accuracy(rows.dropna(subset="tool"), OUTPUT / "accuracy_time.png")


if __name__ == "__main__":
    main()
