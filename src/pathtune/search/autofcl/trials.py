"""The settings and the result of a head trial. No Keras."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pathtune.core.metrics import Score
from pathtune.core.serialization import write_csv
from pathtune.networks.head_inputs import describe_blocks
from pathtune.networks.heads import describe_head
from pathtune.search.autofcl.space import HeadChoice


@dataclass(frozen=True)
class TrialConfig:
    """With no epochs, the trial is the linear probe."""

    number: int
    choice: HeadChoice
    epoch_count: int
    # The trial is pruned if its best objective value at epoch `epoch_count // 3 + 1` is below this.
    pruning_threshold: float = -math.inf


@dataclass(frozen=True)
class Trial:
    """A head at its best epoch. `value` is the objective, which is maximized."""

    choice: HeadChoice
    score: Score
    value: float
    epoch_count: int
    # The objective at the epoch of the pruning decision.
    intermediate_value: float | None
    # The score after each epoch.
    history: tuple[Score, ...] = ()


def save_trials(path: Path, trials: Sequence[Trial]) -> None:
    header = (
        "trial",
        "head",
        "epochs",
        "validation_accuracy",
        "validation_loss",
        "value",
        "blocks",
    )
    rows = [
        (
            n,
            describe_head(one.choice.head),
            one.epoch_count,
            one.score.accuracy,
            one.score.loss,
            one.value,
            describe_blocks(one.choice.blocks),
        )
        for n, one in enumerate(trials, start=1)
    ]
    write_csv(path, header, rows)
