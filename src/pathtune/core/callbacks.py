"""The interfaces through which a step reports and saves its progress. Each ignores its input."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

# Starts the message that names the device. A study looks for it in its cells' logs.
DEVICE_PREFIX = "Device: "

# The points of each named metric.
type Curves = Mapping[str, Sequence[float]]


class ProgressCallback:
    def update_progress(self, task: str, completed: float, total: float) -> None:
        """`completed` of `total` units of `task` are finished."""

    def log_message(self, text: str) -> None:
        """Show `text` to the user."""


class MetricsCallback:
    def log_metrics(self, step: int, values: Mapping[str, float]) -> None:
        """Append one point to each named metric."""

    def log_trial(
        self,
        name: str,
        settings: Mapping[str, object],
        values: Mapping[str, float],
        curves: Curves,
    ) -> None:
        """Record a finished head trial, or the bout of a contender."""


class CheckpointCallback:
    def save_checkpoint(self, state: object) -> None:
        """Save all that the step needs to resume. `state` must be picklable."""

    def load_checkpoint[State](self, default: State) -> State:
        """The last state that an interrupted run of this step saved, or else `default`."""
        return default


NO_PROGRESS = ProgressCallback()


@dataclass(frozen=True)
class Callbacks:
    progress: ProgressCallback = NO_PROGRESS
    metrics: MetricsCallback = field(default_factory=MetricsCallback)
    checkpoints: CheckpointCallback = field(default_factory=CheckpointCallback)
