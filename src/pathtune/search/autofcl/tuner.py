"""KerasTuner, with an oracle that uses Expected Improvement and never repeats a head."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import keras_tuner
from keras_tuner.engine.base_tuner import BaseTuner
from keras_tuner.engine.trial import TrialStatus

from pathtune.networks.heads import HiddenLayerConfig
from pathtune.search.autofcl.acquisition import propose_head
from pathtune.search.autofcl.space import LAYER_OPTIONS, MAX_HIDDEN_LAYERS, HeadChoice, list_heads

# Returns the value to maximize for each head of a batch.
ObjectiveFunction = Callable[[Sequence[HeadChoice]], Sequence[float]]


@dataclass(frozen=True)
class SamplerConfig:
    trial_count: int
    # Of the trials on the selected blocks, with their linear head.
    random_trial_count: int
    batch_size: int = 1
    # Linear heads that are tried first. The later trials read the blocks of the best one.
    initial_choices: Sequence[HeadChoice] = ()
    block_count: int = 1
    # KerasTuner's own seed is not used, because it takes 0 to mean unseeded.
    seed: int = 0
    clip_outliers: bool = False


def build_choice(space: Any, block_count: int) -> HeadChoice:
    """Declare the hyperparameters in `space`, and return the head that its values describe."""
    numbers = range(1, block_count + 1)
    blocks = tuple(n for n in numbers if space.Boolean(f"block_{n}", n == block_count))
    layer_count, hidden = space.Int("hidden_layers", 0, MAX_HIDDEN_LAYERS), []
    for n in range(1, MAX_HIDDEN_LAYERS + 1):
        with space.conditional_scope("hidden_layers", list(range(n, MAX_HIDDEN_LAYERS + 1))):
            values = [space.Choice(f"{name}_{n}", list(one)) for name, one in LAYER_OPTIONS.items()]
        hidden += [HiddenLayerConfig(*values)] if n <= layer_count else []
    return HeadChoice(blocks, tuple(hidden))


def _encode_choice(choice: HeadChoice, block_count: int) -> dict[str, Any]:
    values: dict[str, Any] = {f"block_{n}": n in choice.blocks for n in range(1, block_count + 1)}
    for n, layer in enumerate(choice.head, start=1):
        values |= {f"{name}_{n}": value for name, value in asdict(layer).items()}
    return values | {"hidden_layers": len(choice.head)}


class ExpectedImprovementOracle(keras_tuner.Oracle):  # type: ignore[misc]
    def __init__(self, config: SamplerConfig, should_continue: Callable[[], bool]) -> None:
        space = keras_tuner.HyperParameters()
        build_choice(space, config.block_count)
        super().__init__(keras_tuner.Objective("value", "max"), config.trial_count, space)
        self.verbose = 0
        self.config, self._should_continue = config, should_continue
        self.batch: list[HeadChoice] = []

    def populate_space(self, trial_id: str) -> dict[str, Any]:
        block_count = self.config.block_count
        values = {
            build_choice(trial.hyperparameters, block_count): trial.score
            for trial in self.trials.values()
        }
        if all(choice in values for choice in self.batch):
            is_stopped = values and not self._should_continue()
            self.batch = [] if is_stopped else self._propose(values)
        if (choice := next((one for one in self.batch if one not in values), None)) is None:
            return {"status": TrialStatus.STOPPED, "values": None}
        return {"status": TrialStatus.RUNNING, "values": _encode_choice(choice, block_count)}

    def _propose(self, values: dict[HeadChoice, float]) -> list[HeadChoice]:
        """Pending heads are assigned the median value, which diversifies a batch."""
        config, heads = self.config, list_heads()
        size = min(config.batch_size, config.trial_count - len(values))
        if initial := [choice for choice in config.initial_choices if choice not in values]:
            return initial[:size]
        blocks = max(values, key=values.__getitem__).blocks if values else (config.block_count,)
        by_index = {heads.index(one.head): v for one, v in values.items() if one.blocks == blocks}
        median = sorted(by_index.values())[len(by_index) // 2] if values else 0.0
        random_trial_count = config.random_trial_count if values else size
        indices: list[int] = []
        while len(indices) < min(size, len(heads) - len(by_index)):
            assumed = by_index | dict.fromkeys(indices, median)
            indices.append(
                propose_head(assumed, random_trial_count, config.seed, config.clip_outliers)
            )
        return [HeadChoice(blocks, heads[index]) for index in indices]


class HeadTuner(BaseTuner):  # type: ignore[misc]
    """Trains a whole batch of heads when the oracle proposes the first of them."""

    def run_trial(self, trial: Any, evaluate: ObjectiveFunction) -> dict[str, float]:
        choice = build_choice(trial.hyperparameters, self.oracle.config.block_count)
        if choice == self.oracle.batch[0]:
            try:
                self._values = evaluate(self.oracle.batch)
            except Exception as error:
                # After any other error, KerasTuner prints it and continues.
                raise keras_tuner.errors.FatalError from error
        return {"value": self._values[self.oracle.batch.index(choice)]}


def run_tuner(
    evaluate: ObjectiveFunction, config: SamplerConfig, should_continue: Callable[[], bool]
) -> None:
    oracle = ExpectedImprovementOracle(config, should_continue)
    # A new directory, because KerasTuner resumes from an old one even when the data has changed.
    with tempfile.TemporaryDirectory() as directory:
        try:
            HeadTuner(oracle, directory=directory, project_name="heads").search(evaluate)
        except keras_tuner.errors.FatalError as error:
            raise error.__cause__ or error from None
