"""The default recipe with parameters changed, on validation images.

python -m benchmarks.ablation --source builtin:digits --set data.image_size=64 \\
    [--variant "training.zoom=0.3 finetune.epochs=8" ...]

With --worth, it compares the searches with the plain recipes on the test split instead.
"""

import argparse
import json
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from pathtune.core.params import Params, check_params, read_yaml
from pathtune.core.paths import ProjectPaths
from pathtune.core.serialization import read_json
from pathtune.project.params_file import format_params, parse_setting
from pathtune.search.context import StepContext
from pathtune.steps.autofcl import run_autofcl
from pathtune.steps.backbone import run_backbone
from pathtune.steps.finetune import run_finetune, train_candidates
from pathtune.steps.model_selection import select_candidate
from pathtune.steps.pathnet import run_pathnet
from pathtune.steps.prepare import run_prepare
from pathtune.training.backbone_artifacts import BackboneArtifacts

PLAIN = "pathnet.enabled=false autofcl.enabled=false"
WORTH = {
    "linear probe": f"{PLAIN} pathnet.tune=none finetune.epochs=0",
    "top 5 genes": f"{PLAIN} pathnet.tune=5",
    "top 10 genes": f"{PLAIN} pathnet.tune=10",
    "random geopath": f"{PLAIN} pathnet.tune=random",
    "all genes": PLAIN,
    "both searches": "pathnet.enabled=true",
}
ABLATION = {
    "all genes": PLAIN,
    "no layer decay": f"{PLAIN} training.layer_decay=1",
    "no label smoothing": f"{PLAIN} training.label_smoothing=0",
    "constant rate": f"{PLAIN} training.schedule=constant",
    "BatchNorm trains": f"{PLAIN} training.batch_norm=train",
    "no flips": f"{PLAIN} training.flips=none",
    "shift and zoom": f"{PLAIN} training.shift=0.1 training.zoom=0.3",
    "layer search": "pathnet.enabled=true autofcl.enabled=false",
    "head search": "pathnet.enabled=false",
}


def create_params(source: str, seed: int, settings: list[str]) -> Params:
    values = {"seed": seed, "data.source": source} | dict(map(parse_setting, settings))
    return check_params(read_yaml(format_params(values, Path())))


def run_variant(paths: ProjectPaths, params: Params, read_test_split: bool) -> dict:
    """Run the stages after `backbone` in this process."""
    started_at, context = time.monotonic(), StepContext()
    run_pathnet(paths, params, context)
    run_autofcl(paths, params, context)
    if read_test_split:
        run_finetune(paths, params, context)
        metrics = read_json(paths.reports / "metrics.json")
        row = {f"{split}_accuracy": metrics[split]["accuracy"] for split in ("validation", "test")}
    else:
        candidates, _ = train_candidates(
            paths, BackboneArtifacts.load(paths.backbone), params, context
        )
        score = candidates[select_candidate(candidates, params.finetune)].score
        row = {"validation_accuracy": score.accuracy, "validation_loss": score.loss}
    return {name: round(value, 4) for name, value in row.items()} | {
        "seconds": round(time.monotonic() - started_at),
        "geopath": read_json(paths.pathnet / "geopath.json")["genes"],
        "head": read_json(paths.autofcl / "head.json")["description"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", required=True)
    parser.add_argument("--set", action="append", default=[], help="SECTION.KEY=VALUE for all")
    parser.add_argument("--variant", action="append", help="settings, with spaces between")
    parser.add_argument("--seeds", type=int, nargs="+")
    parser.add_argument("--worth", action="store_true")
    options = parser.parse_args()
    if options.worth and options.variant:
        parser.error("--worth reads the test split, so it takes no --variant")
    variants = WORTH if options.worth else {one: one for one in options.variant or []} or ABLATION
    for seed in options.seeds or (range(3) if options.worth else range(100, 104)):
        shared = create_params(options.source, seed, options.set)
        with TemporaryDirectory() as directory:
            paths = ProjectPaths.from_root(Path(directory))
            run_prepare(paths, shared, StepContext())
            run_backbone(paths, shared, StepContext())
            for name, settings in variants.items():
                params = create_params(options.source, seed, options.set + settings.split())
                row = run_variant(paths, params, options.worth)
                names = {"source": Path(options.source).stem, "seed": seed, "variant": name}
                print(json.dumps(names | row), flush=True)


if __name__ == "__main__":
    main()
