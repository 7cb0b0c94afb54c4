import itertools
from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.special import softmax

from pathtune.core.callbacks import Callbacks
from pathtune.core.deadline import Deadline
from pathtune.core.geopath import parse_geopath
from pathtune.core.params import FinetuneParams, Params, PathNetParams, TrainingParams
from pathtune.networks.backend import compile_function
from pathtune.networks.features import extract_features
from pathtune.networks.heads import LINEAR_HEAD, HiddenLayerConfig
from pathtune.networks.network import Network
from pathtune.networks.weights import convert_to_tensors, select_weights
from pathtune.search.context import StepContext
from pathtune.search.pathnet.search import search_geopath
from pathtune.training import loop, optimizers
from pathtune.training.assembly import assemble_model
from pathtune.training.finetuning import finetune
from pathtune.training.heat_maps import compute_heat_maps
from pathtune.training.loop import TrainState
from pathtune.training.trainer_factory import create_trainer
from tests.support.networks import create_probe_candidate, create_train_state, is_bit_identical


def train(trainer, state, steps=4):
    batches = trainer.loader.iter_batches(trainer.find_cut_index(state.geopath), reuse=True)
    return trainer.train(state, ((batch, 1.0) for batch in itertools.islice(batches, steps)))[0]


def copy_original_weights(backbone):
    genes = backbone.network.genes
    return [{key: value.numpy() for key, value in gene.named_variables.items()} for gene in genes]


@pytest.mark.parametrize("batch_norm", ["frozen", "train"])
@pytest.mark.parametrize("share_compiled_steps", [False, True])
def test_a_fixed_gene_runs_pretrained_weights_also_after_it_was_adjustable(
    backbone, shapes, batch_norm, share_compiled_steps
):
    original, network = copy_original_weights(backbone), backbone.network
    images = np.asarray(shapes.validation.inputs)
    before = network.infer(network.pretrained, images, 0, network.end)
    trainer = create_trainer(
        backbone, shapes, TrainingParams(batch_norm=batch_norm), (0,), share_compiled_steps
    )
    bank = train(trainer, create_train_state(backbone, "11111")).weights
    for old, new in zip(original, bank, strict=False):
        changed = {key.split(".")[-1] for key in old if not np.array_equal(old[key], new[key])}
        statistics = {"moving_mean", "moving_variance"} if batch_norm == "train" else set()
        assert changed == {"kernel", "gamma", "beta"} | statistics
    geopath = parse_geopath("01001")
    after = train(
        trainer, TrainState(geopath, LINEAR_HEAD, select_weights(geopath, network.pretrained, bank))
    )
    assert list(map(is_bit_identical, original, after.weights[:-1], strict=True)) == [
        True,
        False,
        True,
        True,
    ]
    assert not is_bit_identical(bank[1], after.weights[1])
    frozen = select_weights(parse_geopath("00001"), network.pretrained, bank)
    assert network.infer(frozen, images, 0, network.end).tobytes() == before.tobytes()


@pytest.mark.parametrize("tournament", ["modified", "original"])
@pytest.mark.parametrize("bank", ["pretrained", "random"])
def test_the_search_follows_equation_26(backbone, shapes, monkeypatch, tournament, bank):
    played, real = [], loop.Trainer.train

    def record(trainer, state, batches):
        result = real(trainer, state, batches)
        played.append((state, result[0]))
        return result

    monkeypatch.setattr(loop.Trainer, "train", record)
    params = PathNetParams(
        enabled=True,
        generations=4,
        bout_steps=1,
        start="random",
        tournament=tournament,
        bank=bank,
        margin=0.0,
    )
    adapted, bouts = search_geopath(backbone, shapes, params, TrainingParams(), 0, StepContext())
    original, expected = copy_original_weights(backbone), {}
    for first in range(0, len(bouts), 2):
        order = sorted((first, first + 1), key=lambda index: bouts[index].won)
        assert bouts[order[0]].score <= bouts[order[1]].score
        for before, _ in played[first : first + 2]:
            for gene, on in enumerate(before.geopath[:-1]):
                if on and gene in expected:
                    assert is_bit_identical(before.weights[gene], expected[gene])
                else:
                    pretrained = not on or bank == "pretrained"
                    assert is_bit_identical(before.weights[gene], original[gene]) == pretrained
        for _, after in (played[index] for index in order):
            expected |= {g: after.weights[g] for g, on in enumerate(after.geopath) if on}
    for gene, on in enumerate(adapted.geopath):
        assert is_bit_identical(
            adapted.merge(backbone.network.pretrained)[gene],
            expected[gene] if on else original[gene],
        )


@pytest.fixture
def traced(monkeypatch):
    """The TensorFlow graph of each training step that gets compiled."""
    graphs, real = [], loop.compute_value_and_grad

    def record(function, weights):
        graphs.append(tf.compat.v1.get_default_graph())
        return real(function, weights)

    monkeypatch.setattr(loop, "compute_value_and_grad", record)
    return graphs


def test_no_gradient_is_computed_below_the_first_adjustable_gene(backbone, shapes, traced):
    train(
        create_trainer(backbone, shapes, TrainingParams(), (0,)),
        create_train_state(backbone, "00011"),
        1,
    )
    kinds = [operation.type for operation in traced[0].get_operations()]
    assert (kinds.count("Conv2D"), kinds.count("Conv2DBackpropFilter")) == (1, 1)


def test_contenders_with_one_first_gene_share_their_code(backbone, shapes, traced):
    trainer = create_trainer(backbone, shapes, TrainingParams(), (0,), share_compiled_steps=True)
    for text in ("01111", "01001", "01011"):
        train(trainer, create_train_state(backbone, text), 2)
    assert len(traced) == 1


def test_the_cache_changes_no_result(backbone, shapes):
    def result(megabytes):
        trainer = create_trainer(
            backbone, shapes, TrainingParams(cache_megabytes=megabytes, shift=0.1), (0,)
        )
        return train(trainer, create_train_state(backbone, "00011"), 20).weights, len(
            trainer.loader.source._cache
        )

    (none, empty), (some, partial), (every, full) = map(result, (0, 2, 100))
    assert empty == 0 < partial < full
    assert all(map(is_bit_identical, none, some, strict=True))
    assert all(map(is_bit_identical, none, every, strict=True))


@pytest.mark.parametrize("name", ["adam", "adagrad"])
def test_optimizers_match_keras(name):
    rng = np.random.default_rng(0)
    variable = keras.Variable(rng.normal(size=5).astype(np.float32))
    weights = convert_to_tensors({"w": variable.numpy()})
    slots = optimizers.create_slots(name, weights)
    stock = {
        "adam": keras.optimizers.Adam(0.01),
        "adagrad": keras.optimizers.Adagrad(0.01, initial_accumulator_value=0),
    }[name]
    for step in range(1, 6):
        gradients = convert_to_tensors({"w": rng.normal(size=5).astype(np.float32)})
        stock.apply([gradients["w"]], [variable])
        rate = np.float32(0.01 * optimizers.compute_bias_correction(name, step))
        weights, slots = optimizers.update_weights(name, weights, gradients, slots, rate)
    np.testing.assert_allclose(weights["w"], variable.numpy(), atol=1e-5)


def test_the_assembled_model_computes_what_was_trained(backbone, shapes):
    trainer = create_trainer(backbone, shapes, TrainingParams(batch_norm="train"), (0,))
    head = (HiddenLayerConfig(64, "tanh", 0.3), HiddenLayerConfig(128, "relu", 0.1))
    state = train(trainer, create_train_state(backbone, "10101", head))
    expected = softmax(trainer.compute_validation_logits(state) / 2, axis=1)
    model = assemble_model(backbone.network, state, temperature=2)
    np.testing.assert_allclose(model(np.array(shapes.validation.inputs)), expected, atol=1e-5)


def test_fine_tuning_beats_the_probe_where_frozen_features_are_poor(backbone, shapes):
    training = TrainingParams(learning_rate=0.01, layer_decay=1.0)
    params = Params(training=training, finetune=FinetuneParams(epochs=30))
    best, curve = finetune(backbone, shapes, create_probe_candidate(backbone), params, Callbacks())
    assert len(curve) == 30
    assert (
        best.score.loss
        == min(epoch.validation_loss for epoch in curve)
        < 0.75 * backbone.probe.score.loss
    )


def test_diverged_training_never_outranks_the_probe(backbone, shapes):
    params = Params(training=TrainingParams(learning_rate=1e12), finetune=FinetuneParams(epochs=2))
    best, _ = finetune(backbone, shapes, create_probe_candidate(backbone), params, Callbacks())
    assert best.score.rank < backbone.probe.score.rank


def test_a_diverged_contender_leaves_the_bank_alone(backbone, shapes):
    params, training = (
        PathNetParams(enabled=True, generations=2, bout_steps=3),
        TrainingParams(learning_rate=1e30),
    )
    adapted, bouts = search_geopath(backbone, shapes, params, training, 0, StepContext())
    assert {bout.validation_accuracy for bout in bouts} == {0}
    assert all(
        map(
            is_bit_identical,
            copy_original_weights(backbone),
            adapted.merge(backbone.network.pretrained)[:-1],
            strict=True,
        )
    )


def test_a_batch_too_large_for_memory_is_a_memory_error():
    with pytest.raises(MemoryError):
        compile_function(lambda size: keras.ops.ones((size, size)))(np.int32(10**8))


def test_a_passed_deadline_skips_fine_tuning(backbone, shapes):
    assert finetune(
        backbone, shapes, create_probe_candidate(backbone), Params(), Callbacks(), Deadline(0)
    ) == (
        None,
        [],
    )


def test_heat_maps_point_at_the_evidence(backbone):
    images = np.zeros((2, 32, 32, 3), np.uint8)
    images[1, 20:, :12] = 255
    network = backbone.network
    features = network.infer(network.pretrained, images, 0, network.end)
    kernel = np.outer(np.maximum(features[1] - features[0], 0), [1, 0, 0]).astype(np.float32)
    head = replace(backbone.probe, kernel=kernel).to_head().weights
    state = TrainState(parse_geopath("00001"), LINEAR_HEAD, (*network.pretrained, head))
    (heat,) = compute_heat_maps(network, state, images[1:], np.array([0]))
    row, column = np.unravel_index(heat.argmax(), heat.shape)
    assert row >= len(heat) / 2 > column


def test_only_distinct_views_are_computed(backbone, shapes):
    trainer = create_trainer(backbone, shapes, TrainingParams(flips="horizontal"), (0,))
    train(trainer, create_train_state(backbone, "00011"), 5 * trainer.loader.steps_per_epoch)
    assert len(trainer.loader.source._cache) == 2 * len(shapes.train)


def test_inference_shrinks_its_batch_until_it_fits(backbone, shapes):
    network, images = Network(backbone.network.model), np.asarray(shapes.train.inputs)
    expected = extract_features(network, network.pretrained, images)
    compiled, max_size = network._functions[0, network.end], 5

    def run_in_little_memory(weights, batch):
        if len(batch) > max_size:
            raise MemoryError
        return compiled(weights, batch)

    network._functions[0, network.end] = run_in_little_memory
    np.testing.assert_allclose(
        extract_features(network, network.pretrained, images), expected, atol=1e-6
    )
    assert network.batch_size == 4
    max_size = 1
    with pytest.raises(MemoryError):
        extract_features(network, network.pretrained, images)
