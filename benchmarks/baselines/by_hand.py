"""A linear probe, the top 5 convolutions and all of them, in stock Keras."""

import keras
import numpy as np
from keras import layers
from sklearn.linear_model import LogisticRegression

from benchmarks.baselines.stock import load_inputs, load_resnet18, print_result
from pathtune.core.arrays import ArrayDataset

EPOCHS, BATCH, RATE = 4, 32, 1e-3


def main() -> None:
    (train, *others), flips = load_inputs()
    body, backbone = load_resnet18()
    pretrained = body.get_weights()

    def features(samples: ArrayDataset) -> np.ndarray:
        return backbone.predict(samples.inputs, BATCH, verbose=0).astype(np.float32)

    probe = LogisticRegression(max_iter=1000).fit(features(train), train.labels)
    print_result("linear probe", *(probe.score(features(part), part.labels) for part in others))
    convolutions = [layer for layer in body.layers if isinstance(layer, layers.Conv2D)]
    for name, tuned in (
        ("top 5 convolutions", convolutions[-5:]),
        ("all convolutions", convolutions),
    ):
        for layer in body.layers:
            layer.trainable = True
        body.set_weights(pretrained)
        for layer in body.layers:
            layer.trainable = layer in tuned
        output = layers.Dense(len(probe.classes_), "softmax", dtype="float32")
        model = keras.Sequential([keras.Input(train.inputs.shape[1:]), *flips, backbone, output])
        output.set_weights([probe.coef_.T, probe.intercept_])
        steps = EPOCHS * -(-len(train) // BATCH)
        rate = keras.optimizers.schedules.CosineDecay(
            0.0, steps - steps // 10, warmup_target=RATE, warmup_steps=steps // 10
        )
        model.compile(
            keras.optimizers.Adam(rate), "sparse_categorical_crossentropy", metrics=["accuracy"]
        )
        model.fit(train.inputs, train.labels, BATCH, EPOCHS, verbose=0)
        print_result(
            name, *(model.evaluate(part.inputs, part.labels, verbose=0)[1] for part in others)
        )


if __name__ == "__main__":
    main()
