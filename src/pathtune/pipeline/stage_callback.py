"""Sends a stage's metrics to MLflow, and saves them with its checkpoints."""

import os
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

from pathtune.core.callbacks import CheckpointCallback, Curves, MetricsCallback, ProgressCallback
from pathtune.pipeline.checkpoint import Checkpoint
from pathtune.pipeline.inputs import StageInputs
from pathtune.pipeline.invocation import Invocation
from pathtune.tracking import UNTRACKED_VARIABLE
from pathtune.tracking.stream import RunStream

# Checkpoints are skipped so that saving takes at most this fraction of the time, but never for
# longer than `MAX_CHECKPOINT_INTERVAL_SECONDS`.
MAX_SAVING_FRACTION, MAX_CHECKPOINT_INTERVAL_SECONDS = 0.05, 15.0


class StageCallback(MetricsCallback, CheckpointCallback):
    """A resumed stage logs a complete new run, which replaces the interrupted one."""

    def __init__(
        self,
        inputs: StageInputs,
        invocation: Invocation,
        progress: ProgressCallback,
        started_at: float,
        run_description: str = "",
    ) -> None:
        self._run_description = run_description
        self._inputs, self._invocation, self._progress = inputs, invocation, progress
        self._started_at = self._next_save_at = started_at
        self._checkpoint = Checkpoint(inputs.paths.get_checkpoint_file(inputs.stage), "")
        self._is_resumed = False
        self._messages: list[dict[str, Any]] = []
        self._stream: RunStream | None = None

    @property
    def elapsed_seconds(self) -> float:
        """Of this stage, with its interrupted attempts."""
        return time.monotonic() - self._started_at

    @property
    def checkpoint_key(self) -> str:
        """Empty if the stage has trained nothing."""
        return self._checkpoint.key

    def start_training(self) -> None:
        """Open the checkpoint and the MLflow run. A stage that trains nothing has neither."""
        inputs, key = self._inputs, self._inputs.compute_digest()
        self._checkpoint = replace(self._checkpoint, key=key)
        try:
            metadata = self._checkpoint.load_metadata()
        except ValueError as error:
            metadata = None
            self._progress.log_message(f"{error}, so {inputs.stage} starts from its beginning.")
        if UNTRACKED_VARIABLE not in os.environ:
            self._stream = RunStream(
                inputs.paths, inputs.stage, inputs.params, key, self._run_description
            )
        if metadata:
            self._is_resumed = True
            self._started_at -= metadata["seconds"]
            self._invocation.restart_clock(metadata["pipeline_seconds"])
            for message in metadata["messages"]:
                self._send(**message)

    def log_metrics(self, step: int, values: Mapping[str, float]) -> None:
        self._send(step=step, values=values)

    def log_trial(
        self,
        name: str,
        settings: Mapping[str, object],
        values: Mapping[str, float],
        curves: Curves,
    ) -> None:
        self._send(child=name, params=settings, values=values, curves=curves)

    def save_checkpoint(self, state: object) -> None:
        now = time.monotonic()
        if now < self._next_save_at:
            return
        metadata = {
            "seconds": self.elapsed_seconds,
            "pipeline_seconds": now - self._invocation.started_at,
            "messages": self._messages,
        }
        try:
            self._checkpoint.save(metadata, state)
        except OSError as error:
            self._progress.log_message(f"Continuing without a new checkpoint: {error}")
        interval = (time.monotonic() - now) / MAX_SAVING_FRACTION
        self._next_save_at = now + min(interval, MAX_CHECKPOINT_INTERVAL_SECONDS)

    def load_checkpoint[State](self, default: State) -> State:
        if not self._is_resumed:
            return default
        self._progress.log_message("Resuming from the last checkpoint.")
        return cast(State, self._checkpoint.load_state())

    def finish(self) -> None:
        if self._stream and (error := self._stream.finish()):
            self._progress.log_message(
                f"The stage is done, but MLflow did not get its curves: {error}"
            )

    def remove_checkpoint(self) -> None:
        self._checkpoint.remove()

    def _send(self, **message: Any) -> None:
        self._messages.append(message)
        if self._stream:
            self._stream.send(**message)
