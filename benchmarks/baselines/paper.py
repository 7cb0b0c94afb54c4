"""Proposal 3 of the Stepwise PathNet paper with its settings, in stock Keras."""

import keras
import numpy as np
from keras import layers

from benchmarks.baselines.stock import load_inputs, load_resnet18, print_result
from pathtune.core.geopath import Geopath
from pathtune.search.pathnet.tournament import Tournament, create_random_population, update_bank

POPULATION, GENERATIONS, BATCH = 20, 30, 16


def main() -> None:
    (train, *others), flips = load_inputs()
    body, backbone = load_resnet18()
    output = layers.Dense(int(train.labels.max()) + 1, "softmax", dtype="float32")
    warps = [layers.RandomRotation(15 / 360), layers.RandomTranslation(0.1, 0.1)]
    pixels = keras.Input(train.inputs.shape[1:])
    model = keras.Sequential([pixels, *flips, *warps, backbone, output])
    convolutions = [layer for layer in body.layers if isinstance(layer, layers.Conv2D)]
    genes = [[one, body.get_layer(one.name.removesuffix("conv") + "bn")] for one in convolutions]
    genes.append([output])

    def weights() -> list:
        return [[[v.numpy() for v in layer.weights] for layer in gene] for gene in genes]

    def apply_geopath(geopath: Geopath) -> None:
        for gene, adjustable, *sources in zip(genes, geopath, pretrained, bank, strict=True):
            for layer, values in zip(gene, sources[adjustable], strict=True):
                layer.trainable = True
                layer.set_weights(values)
                layer.trainable = adjustable
        model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])

    pretrained = bank = weights()
    rng = np.random.default_rng(np.random.randint(2**31))
    tournament = Tournament(create_random_population(len(genes), POPULATION, True, rng), True, rng)
    for _ in range(GENERATIONS):
        geopaths, scores, trained = tournament.ask(), [], []
        for geopath in geopaths:
            apply_geopath(geopath)
            history = model.fit(train.inputs, train.labels, BATCH, verbose=0).history
            scores.append(history["accuracy"][0])
            trained.append(weights())
        won = tournament.tell(*scores)
        bank = update_bank(bank, geopaths[won], trained[won], geopaths[1 - won], trained[1 - won])
    apply_geopath(tournament.best)
    accuracies = (model.evaluate(part.inputs, part.labels, verbose=0)[1] for part in others)
    print_result(f"{GENERATIONS} generations", *accuracies)


if __name__ == "__main__":
    main()
