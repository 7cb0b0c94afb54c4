import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats
from sklearn.gaussian_process import GaussianProcessRegressor

from pathtune.core.arrays import ArrayDataset, Splits
from pathtune.core.deadline import Deadline
from pathtune.core.params import AutoFCLParams
from pathtune.networks.head_inputs import BlockFeatures
from pathtune.networks.heads import LINEAR_HEAD, HiddenLayerConfig, initialize_head
from pathtune.search.autofcl.acquisition import compute_expected_improvement, propose_head
from pathtune.search.autofcl.evaluator import HeadEvaluator
from pathtune.search.autofcl.search import search_head
from pathtune.search.autofcl.space import HeadChoice, encode_heads, list_heads
from pathtune.search.autofcl.trials import TrialConfig
from pathtune.search.autofcl.tuner import ExpectedImprovementOracle, SamplerConfig, run_tuner
from pathtune.search.context import StepContext
from pathtune.search.time_budget import TimeBudget
from pathtune.training.optimizers import ReduceLROnPlateau


def test_the_space_has_8191_heads_each_encoded_in_one_way():
    assert len(set(list_heads())) == len(np.unique(encode_heads(), axis=0)) == 8191


@given(st.floats(-2, 2), st.floats(0.05, 2), st.floats(-2, 2))
def test_expected_improvement_matches_its_closed_form_and_its_definition(mean, deviation, best):
    (actual,) = compute_expected_improvement(np.array([mean]), np.array([deviation]), best)
    z = (mean - best) / deviation
    assert actual == pytest.approx(
        deviation * (z * stats.norm.cdf(z) + stats.norm.pdf(z)), abs=1e-12
    )
    x = np.linspace(mean - 9 * deviation, mean + 9 * deviation, 20001)
    gain = np.maximum(x - best, 0) * stats.norm.pdf(x, mean, deviation)
    assert actual == pytest.approx(integrate.trapezoid(gain, x), abs=1e-5)


def test_expected_improvement_without_doubt_is_the_plain_gain():
    assert compute_expected_improvement(np.array([1.5, 0.5]), np.zeros(2), 1).tolist() == [0.5, 0]


def test_bayesian_search_beats_random_search_on_a_smooth_objective():
    space = encode_heads()
    truth = -((space - space[5000]) ** 2).sum(axis=1)

    def best(random_trials, seed):
        values = {}
        for _ in range(30):
            index = propose_head(values, random_trials, seed)
            values[index] = truth[index]
        return max(values.values())

    assert np.mean([best(10, seed) - best(30, seed) for seed in range(3)]) > 0.1


def search(evaluate, batch=1):
    run_tuner(
        lambda heads: [evaluate(one.head) for one in heads],
        SamplerConfig(30, 5, batch),
        lambda: True,
    )


@pytest.mark.parametrize("batch", [1, 4])
def test_the_oracle_never_repeats_and_seed_0_is_a_seed(batch):
    first, second = [], []
    for tried in (first, second):
        search(lambda head, tried=tried: tried.append(head) or float(len(head)), batch)
    assert len(set(first)) == 30
    assert first == second


def test_a_failing_trial_stops_the_search():
    with pytest.raises(ZeroDivisionError):
        search(lambda head: 1 / 0)


@pytest.fixture(scope="module")
def exclusive_or():
    def samples(count, seed):
        points = np.random.default_rng(seed).normal(size=(count, 2)).astype(np.float32)
        return ArrayDataset(points, (points.prod(axis=1) > 0).astype(int))

    return BlockFeatures(Splits(samples(512, 0), samples(200, 1)), [2])


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {
            "optimizer": "adagrad",
            "learning_rate": 0.01,
            "schedule": "plateau",
            "strategy": "random",
        },
    ],
)
def test_a_hidden_layer_is_found_where_a_linear_head_cannot_work(exclusive_or, settings):
    params = AutoFCLParams(trials=4, **settings)
    best, trials = search_head(exclusive_or, params, 0, StepContext())
    assert (trials[0].choice.head, len(trials)) == (LINEAR_HEAD, 4)
    assert trials[0].score.accuracy < 0.75 < 0.9 < best.score.accuracy


def test_the_original_head_is_the_only_trial_and_is_trained_anew(exclusive_or):
    params, head = AutoFCLParams(strategy="original", epochs=1, final_epochs=12), list_heads()[1]
    best, (trial,) = search_head(exclusive_or, params, 0, StepContext(), original_head=head)
    assert best.head == trial.choice.head == head
    assert best.score.loss < trial.score.loss


def test_a_passed_deadline_leaves_one_trial(exclusive_or):
    _, trials = search_head(
        exclusive_or, AutoFCLParams(), 0, StepContext(budget=TimeBudget(Deadline(0)))
    )
    assert len(trials) == 1


def test_the_rate_falls_after_five_epochs_without_progress():
    plateau, factors = ReduceLROnPlateau(), []
    for loss in [3, 2, 2, 2, 2, 2, 2]:
        plateau.update(loss)
        factors.append(plateau.factor)
    assert factors == pytest.approx([1] * 6 + [0.1**0.5])


def test_a_trial_does_not_depend_on_those_before_it():
    rng = np.random.default_rng(0)
    part = ArrayDataset(rng.normal(size=(57, 512)).astype(np.float32), np.arange(57) % 3)
    shapes = [(64, 128), (512, 256), (1024, 64), (128, 1024)]
    plans = [
        TrialConfig(
            0,
            HeadChoice(
                (1,), (HiddenLayerConfig(a, "sigmoid", 0.1), HiddenLayerConfig(b, "tanh", 0.3))
            ),
            3,
        )
        for a, b in shapes
    ]
    trainers = [
        HeadEvaluator(BlockFeatures(Splits(part, part), [512]), AutoFCLParams(), 0)
        for _ in range(2)
    ]
    forwards = [trainers[0].evaluate_head(plan)[0] for plan in plans]
    assert [trainers[1].evaluate_head(plan)[0] for plan in reversed(plans)] == forwards[::-1]


def test_kerastuner_sees_blocks_and_layers_as_hyperparameters():
    oracle = ExpectedImprovementOracle(SamplerConfig(5, 2, block_count=2), lambda: True)
    assert [one.name for one in oracle.get_space().space] == [
        *("block_1", "block_2", "hidden_layers"),
        *("units_1", "activation_1", "dropout_1", "units_2", "activation_2", "dropout_2"),
    ]


@pytest.mark.parametrize("parallel_trials", [1, 3])
@pytest.mark.parametrize(
    ("informative", "inputs", "expected"),
    [(0, "blocks", (1, 2)), (2, "blocks", None), (0, "last", None)],
)
def test_the_search_finds_the_blocks_that_hold_the_class(
    informative, inputs, expected, parallel_trials
):
    def create_dataset(seed):
        labels, rng = np.arange(200) % 2, np.random.default_rng(seed)
        blocks = rng.normal(size=(3, 200, 40)).astype(np.float32)
        blocks[informative, :, :4] += labels[:, None]
        return ArrayDataset(np.hstack([500 + 100 * blocks[0], *blocks[1:]]), labels)

    features = BlockFeatures(Splits(create_dataset(0), create_dataset(1)), [40] * 3)
    params = AutoFCLParams(trials=6, epochs=2, inputs=inputs, parallel_trials=parallel_trials)
    best, trials = search_head(features, params, 0, StepContext())
    assert (best.inputs and best.inputs.blocks) == expected
    assert trials[-1].choice.blocks == (expected or (3,))
    assert len({trial.choice for trial in trials}) == 6


def test_the_papers_output_layer_starts_he_normal():
    weights = initialize_head(LINEAR_HEAD, 200, 100, np.random.default_rng(0), True)
    result = stats.kstest(weights["output.kernel"].ravel(), stats.norm(0, (2 / 200) ** 0.5).cdf)
    assert result.pvalue > 0.01


@pytest.mark.parametrize(("clip_outliers", "expected"), [(False, -1e6), (True, -5.0)])
def test_an_outlier_is_clipped_only_on_request(monkeypatch, clip_outliers, expected):
    fitted, real_fit = [], GaussianProcessRegressor.fit

    def record_fit(process, points, values):
        fitted.extend(values)
        return real_fit(process, points, values)

    monkeypatch.setattr(GaussianProcessRegressor, "fit", record_fit)
    propose_head(dict(enumerate([-1e6, 1.0, 2.0, 3.0, 4.0])), 5, 0, clip_outliers)
    assert min(fitted) == expected
