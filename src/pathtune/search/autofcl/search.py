"""Runs KerasTuner's search for the head, on features that were computed once."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

import numpy as np

from pathtune.core.callbacks import MetricsCallback
from pathtune.core.params import AutoFCLParams
from pathtune.networks.head_inputs import BlockFeatures, describe_blocks
from pathtune.networks.heads import LINEAR_HEAD, HeadConfig, HiddenLayerConfig, describe_head
from pathtune.search.autofcl.evaluator import HeadEvaluator
from pathtune.search.autofcl.space import MAX_HIDDEN_LAYERS, HeadChoice, list_block_sets
from pathtune.search.autofcl.trials import Trial, TrialConfig
from pathtune.search.autofcl.tuner import SamplerConfig, run_tuner
from pathtune.search.context import StepContext
from pathtune.training.trained_head import TrainedHead


@dataclass
class _SearchState:
    trials: dict[HeadChoice, Trial] = field(default_factory=dict)
    best: TrainedHead | None = None


def search_head(
    features: BlockFeatures,
    params: AutoFCLParams,
    seed: int,
    context: StepContext,
    original_head: HeadConfig = LINEAR_HEAD,
) -> tuple[TrainedHead, list[Trial]]:
    """The best head with its weights, and every trial."""
    evaluator, callbacks = HeadEvaluator(features, params, seed), context.callbacks
    run_trials = context.open_executor().create_mapper(evaluator.evaluate_head)
    state = callbacks.checkpoints.load_checkpoint(_SearchState())
    is_replaying = bool(state.trials)
    trial_count = 1 if params.strategy == "original" else params.trials

    def evaluate_heads(choices: Sequence[HeadChoice]) -> list[float]:
        """After a resume, the tuner proposes the finished heads again. They are not retrained."""
        nonlocal is_replaying
        if configs := _create_trial_configs(choices, list(state.trials.values()), params):
            is_replaying = False
            for trial, trained in run_trials(configs):
                if all(trial.value > other.value for other in state.trials.values()):
                    state.best = trained
                state.trials[trial.choice] = trial
                assert state.best is not None
                _log_trial(trial, len(state.trials), state.best, callbacks.metrics)
                callbacks.progress.update_progress(
                    "Searching heads", len(state.trials), trial_count
                )
            callbacks.checkpoints.save_checkpoint(state)
        return [state.trials[choice].value for choice in choices]

    if params.strategy == "original":
        evaluate_heads([HeadChoice(features.last_block, original_head)])
    else:
        plan = context.budget.plan_head_search()
        random_count = trial_count if params.strategy == "random" else params.random_trials
        block_count = len(features.widths)
        block_sets = list_block_sets(block_count)[: None if params.inputs == "blocks" else 1]
        initial = [HeadChoice(blocks) for blocks in block_sets if params.start == "probe"]
        config = SamplerConfig(
            trial_count,
            random_count,
            params.parallel_trials,
            initial,
            block_count,
            seed,
            clip_outliers=params.judge == "validation_loss",
        )

        def should_continue() -> bool:
            is_comparing_blocks = len(state.trials) < len(initial)
            deadline = plan.blocks_deadline if is_comparing_blocks else plan.hidden_deadline
            return is_replaying or deadline.remaining_seconds > 0

        run_tuner(evaluate_heads, config, should_continue)
    best, count = state.best, len(state.trials)
    assert best is not None
    choice = max(state.trials.values(), key=lambda trial: trial.value).choice
    callbacks.progress.log_message(
        f"The best of {count} head{'s' * (count > 1)} is: {describe_head(choice.head)}, on "
        f"block{'s' * (len(choice.blocks) > 1)} {describe_blocks(choice.blocks)}."
    )
    if params.final_epochs:
        _, best = evaluator.evaluate_head(TrialConfig(count, choice, params.final_epochs))
    return best, list(state.trials.values())


def _create_trial_configs(
    choices: Sequence[HeadChoice], finished: list[Trial], params: AutoFCLParams
) -> list[TrialConfig]:
    # Median pruning.
    values = [one.intermediate_value for one in finished if one.intermediate_value is not None]
    threshold = float(np.median(values)) if params.stop_early and len(values) >= 3 else -np.inf
    finished_choices = {trial.choice for trial in finished}
    return [
        TrialConfig(number, choice, 0)
        if choice.head == LINEAR_HEAD and params.start == "probe"
        else TrialConfig(number, choice, params.epochs, threshold)
        for number, choice in enumerate(choices, start=len(finished))
        if choice not in finished_choices
    ]


def _log_trial(trial: Trial, number: int, best: TrainedHead, metrics: MetricsCallback) -> None:
    values = {"validation_accuracy": trial.score.accuracy, "validation_loss": trial.score.loss}
    head, history = trial.choice.head, trial.history or (trial.score,)
    settings: dict[str, object] = {
        "head": describe_head(head),
        "blocks": describe_blocks(trial.choice.blocks),
        "hidden_layers": len(head),
    }
    # Parallel coordinates omit a run that lacks a parameter, so absent layers get values too.
    layers = [*head, *[HiddenLayerConfig(0, "none", 0.0)] * (MAX_HIDDEN_LAYERS - len(head))]
    for n, layer in enumerate(layers, start=1):
        settings |= {f"{name}_{n}": value for name, value in asdict(layer).items()}
    curves = {
        "epoch_validation_accuracy": [score.accuracy for score in history],
        "epoch_validation_loss": [score.loss for score in history],
    }
    metrics.log_trial(f"trial {number}", settings, values | {"epochs": trial.epoch_count}, curves)
    metrics.log_metrics(number, values | {"best_validation_accuracy": best.score.accuracy})
