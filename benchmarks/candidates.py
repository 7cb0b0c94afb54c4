"""The validation scores by which `backbone.name: auto` ranks a backbone, on each source.

python -m benchmarks.candidates suite/*.zip --backbones resnet18 convnext_tiny
"""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

from pathtune.core.arrays import Splits
from pathtune.core.params import DataParams
from pathtune.networks.backbones import load_backbone
from pathtune.networks.blocks import create_block_network
from pathtune.networks.features import extract_split_features
from pathtune.networks.head_inputs import BlockFeatures
from pathtune.networks.network import Network
from pathtune.search.backbone import score_blocks
from pathtune.steps.prepare import prepare


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+")
    parser.add_argument("--backbones", nargs="+", required=True)
    parser.add_argument("--size", type=int, default=224)
    options = parser.parse_args()
    for name in options.backbones:
        backbone = Network(load_backbone(name, options.size, None), "auto")
        network, widths = create_block_network(backbone)
        for source in options.sources:
            with TemporaryDirectory() as directory:
                prepare(DataParams(source=source, image_size=options.size), 0, Path(directory))
                data = Splits.load(Path(directory))
                features = extract_split_features(network, backbone.pretrained, data)
            score, is_far_domain = score_blocks(BlockFeatures(features, widths))
            row = {"backbone": name, "source": Path(source).stem, "lower_blocks": is_far_domain}
            row |= {"accuracy": round(score.accuracy, 4), "loss": round(score.loss, 4)}
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
