"""The time budget, on a clock that only computation advances."""

import keras
import numpy as np
import pytest

from pathtune.core.arrays import ArrayDataset, Splits
from pathtune.core.callbacks import Callbacks
from pathtune.core.deadline import Deadline
from pathtune.core.geopath import format_geopath
from pathtune.core.params import (
    AutoFCLParams,
    BackboneParams,
    Params,
    PathNetParams,
    TrainingParams,
)
from pathtune.core.paths import ProjectPaths
from pathtune.networks.backbones import load_backbone
from pathtune.networks.network import Network
from pathtune.pipeline.invocation import Invocation
from pathtune.search.autofcl.search import search_head
from pathtune.search.backbone import select_backbone
from pathtune.search.context import StepContext
from pathtune.search.pathnet.search import search_geopath
from pathtune.search.time_budget import TimeBudget
from pathtune.training import loop
from pathtune.training.finetuning import finetune
from pathtune.training.schedule import Schedule
from tests.support.clock import FakeClock
from tests.support.networks import create_probe_candidate


@pytest.fixture
def clock(monkeypatch):
    """A forward pass takes 0.05 s an image, and a training step four times that."""
    clock, infer, train = FakeClock(), Network.infer, loop.Trainer.train

    def infer_slowly(network, weights, inputs, start, stop):
        clock.now += getattr(network, "image_seconds", 0.05) * len(inputs) * (stop == network.end)
        return infer(network, weights, inputs, start, stop)

    def train_slowly(trainer, state, batches):
        def advance():
            for batch, multiplier in batches:
                clock.multipliers.append(multiplier)
                clock.now += 0.2 * len(batch.labels)
                yield batch, multiplier

        return train(trainer, state, advance())

    clock.multipliers = []
    monkeypatch.setattr(Network, "infer", infer_slowly)
    monkeypatch.setattr(loop.Trainer, "train", train_slowly)
    return clock


def create_context(clock, seconds):
    return StepContext(budget=TimeBudget(Deadline(clock.now + seconds, clock)))


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [
        (1000, {"fast": 224, "slow": 224}),
        (200, {"fast": 224, "slow": 168}),
        (40, {"fast": 224, "slow": 56}),
        (10, {"fast": 112}),
        (0, {"fast": 56}),
    ],
)
def test_a_slow_backbone_is_downscaled_before_it_is_skipped(
    tiny_backbone, clock, seconds, expected
):
    # At 224 px, 200 images take 20 s and 200 s. Measuring both on 2 images takes 4.4 s.
    def load_network(name, size):
        network = Network(load_backbone(str(tiny_backbone), 224, input_size=size))
        assert network.graph.nodes[network.genes[0].first_node].shape[0] == size // 2
        network.image_seconds = {"fast": 0.1, "slow": 1}[name] * (size / 224) ** 2
        return network

    images = ArrayDataset(np.zeros((2, 224, 224, 3), np.uint8), np.arange(2))
    budget = create_context(clock, seconds + 4.4).budget
    planner = budget.plan_backbones(load_network, Splits(images, images), 196, can_downscale=True)
    assert {one.name: one.input_size for one in planner.fit_options(["fast", "slow"])} == expected


def test_a_backbone_of_one_size_is_not_reported_as_downscaled(tiny_backbone, clock):
    network = Network(load_backbone(str(tiny_backbone), 128))
    images = ArrayDataset(np.zeros((2, 128, 128, 3), np.uint8), np.arange(2))
    budget = create_context(clock, 1).budget
    planner = budget.plan_backbones(lambda *_: network, Splits(images, images), 99, True)
    (option,) = planner.fit_options(["fixed"])
    assert (option.input_size, planner.load_smaller_option(option)) == (128, None)


@pytest.mark.parametrize(
    ("seconds", "generation_count", "geopath"),
    [(0, 0, "00011"), (1000, 0, "11111"), (3000, 3, None)],
)
def test_the_layer_search_gets_only_time_that_fine_tuning_can_spare(
    backbone, shapes, clock, seconds, generation_count, geopath
):
    # 200 steps on all genes take 1,280 s.
    context, params = create_context(clock, seconds), PathNetParams(enabled=True, bout_steps=1)
    adapted, results = search_geopath(backbone, shapes, params, TrainingParams(), 0, context)
    assert len(results) == 2 * generation_count
    assert adapted.changes_features == bool(generation_count)
    assert geopath in (None, format_geopath(adapted.geopath))


def test_the_layer_search_stops_within_its_quarter(backbone, shapes, clock):
    context, params = (
        create_context(clock, 2000),
        PathNetParams(enabled=True, generations=99, bout_steps=4),
    )
    search_geopath(backbone, shapes, params, TrainingParams(), 0, context)
    assert 400 < clock.now <= 510


def test_comparing_blocks_may_take_longer_than_hidden_layers(clock):
    plan = create_context(clock, 100).budget.plan_head_search()
    assert plan.blocks_deadline.remaining_seconds == 20 > plan.hidden_deadline.remaining_seconds


def test_the_head_search_stops_after_its_twentieth(backbone, clock):
    params = AutoFCLParams(trials=50, epochs=1, batch_size=100, inputs="last")
    _, trials = search_head(backbone.features, params, 0, create_context(clock, 1000))
    # Each trial but the probe takes 15 s, and the last one may overrun.
    assert len(trials) == 5


@pytest.mark.parametrize("seconds", [200, 600])
def test_fine_tuning_fills_the_limit_and_ends_with_a_decayed_rate(backbone, shapes, clock, seconds):
    budget, test_count = create_context(clock, seconds).budget, 100
    deadline = budget.plan_finetuning(backbone.network, shapes, 32, test_count).deadline
    finetune(backbone, shapes, create_probe_candidate(backbone), Params(), Callbacks(), deadline)
    step_seconds, test_seconds = 0.2 * 32, 0.05 * (2 * test_count + len(shapes.train))
    assert clock.now + test_seconds == pytest.approx(seconds, abs=step_seconds + 2)
    assert clock.multipliers[-1] < 0.02 < 0.8 < max(clock.multipliers)


@pytest.mark.parametrize(("seconds", "expected"), [(20, 1), (100, 4)])
def test_fine_tuning_gets_as_many_genes_as_leave_enough_steps(
    backbone, shapes, clock, seconds, expected
):
    # Four epochs on all genes take 62 s.
    plan = create_context(clock, seconds).budget.plan_finetuning(backbone.network, shapes, 32, 100)
    assert plan.max_adjustable_genes == expected


@pytest.mark.parametrize(("rate", "expected"), [("auto", 0.4), (0.01, 1)])
def test_a_short_run_lowers_only_the_automatic_rate(backbone, shapes, clock, rate, expected):
    params, initial = (
        Params(training=TrainingParams(learning_rate=rate)),
        create_probe_candidate(backbone),
    )
    finetune(backbone, shapes, initial, params, Callbacks(), affordable_step_count=20)
    assert max(clock.multipliers) == pytest.approx(expected, rel=0.05)


def test_finalization_is_reserved_by_the_machines_speed(clock):
    budget = TimeBudget()
    budget.start(Deadline(120, clock), keras_import_seconds=4)
    assert budget.deadline.remaining_seconds == 110


def test_only_the_stages_of_one_dvc_command_share_a_clock(tmp_path):
    paths = ProjectPaths.from_root(tmp_path)
    first = Invocation.load(paths, "1 first")
    first.restart_clock(elapsed_seconds=100)
    assert Invocation.load(paths, "1 first").started_at == first.started_at
    assert Invocation.load(paths, "2 second").started_at >= first.started_at + 100


def test_compiling_the_first_step_does_not_skip_the_warmup(clock):
    multipliers = []
    for multiplier in Schedule("cosine", 1000).iter_multipliers(0, Deadline(100, clock)):
        clock.now += 1 if multipliers else 40
        multipliers.append(multiplier)
    assert len(multipliers) == 61
    assert max(multipliers[:3]) < 0.3 < 0.9 < max(multipliers)
    assert multipliers[-1] < 0.01


@pytest.mark.parametrize(
    ("cell_size", "seconds", "downscale", "expected"),
    [(32, 1000, True, 56), (1, 1000, True, 128), (32, 1000, False, 128), (32, 10**6, True, 128)],
)
def test_the_input_size_falls_only_if_steps_are_short_and_no_detail_is_lost(
    clock, cell_size, seconds, downscale, expected
):
    """Class 1 has a checkerboard over coarse noise, and the backbone detects its edges."""
    rng, labels = np.random.default_rng(0), np.arange(96) % 2
    board = np.indices((128, 128)) // cell_size
    pattern = (board.sum(axis=0) % 2)[..., None] * 100
    images = rng.integers(0, 100, (96, 1, 1, 3)) + np.where(
        labels[:, None, None, None], pattern, 50
    )
    images = (images + rng.integers(0, 50, images.shape)).astype(np.uint8)
    data = Splits(ArrayDataset(images[:64], labels[:64]), ArrayDataset(images[64:], labels[64:]))

    def load_network(name, size):
        keras.utils.set_random_seed(0)
        stack = [
            keras.layers.AveragePooling2D(1 if size == 128 else 2),
            keras.layers.Conv2D(16, 3, activation="relu"),
        ]
        model = keras.Sequential(
            [keras.Input((128, 128, 3)), *stack, keras.layers.GlobalMaxPooling2D()]
        )
        network = Network(model)
        network.image_seconds = 0.1 * (size / 128) ** 2
        return network

    params, context = BackboneParams(downscale=downscale), create_context(clock, seconds)
    assert select_backbone(params, load_network, data, 0, context).input_size == expected


@pytest.mark.parametrize(("seconds", "expected_probe_count"), [(60, 2), (6000, 4)])
def test_a_second_round_of_backbones_needs_spare_time(
    clock, shapes, tiny_backbone, monkeypatch, seconds, expected_probe_count
):
    monkeypatch.setattr("pathtune.search.backbone.FIRST_ROUND_IMAGE_COUNT", 24)

    def load_network(name, size):
        network = Network(load_backbone(str(tiny_backbone), size))
        network.image_seconds = 0.1
        return network

    params = BackboneParams(name="auto", candidates=["resnet18", "resnet50"], downscale=False)
    actual = select_backbone(params, load_network, shapes, 0, create_context(clock, seconds), 300)
    assert len(actual.ranking) == expected_probe_count
