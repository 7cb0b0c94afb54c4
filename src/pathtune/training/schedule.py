"""The position in a training run that ends after a number of steps or at a deadline."""

from collections.abc import Iterator
from dataclasses import dataclass

from pathtune.core.deadline import Deadline
from pathtune.training.optimizers import compute_lr_multiplier

# A linear warm-up of this many steps keeps a short run from damaging the features.
MIN_WARMUP_STEPS = 8


@dataclass
class Schedule:
    """Holds no clock reading, so that it can be resumed from a checkpoint."""

    name: str
    step_count: int
    # Of the run, from 0 to 1.
    fraction: float = 0.0
    # Multiplies every step's rate.
    peak: float = 1.0

    def iter_multipliers(self, first_step: int, deadline: Deadline) -> Iterator[float]:
        """The learning-rate multiplier of each step. Each must be trained before the next is drawn.

        The first step compiles, so the remaining time is divided among those after it.
        """
        start_fraction, seconds = self.fraction, deadline.remaining_seconds
        for step in range(first_step, self.step_count):
            if step == first_step + 1:
                seconds = deadline.remaining_seconds
            if (remaining := deadline.remaining_seconds) <= 0:
                return
            self.fraction = (step + 0.5) / self.step_count
            if not deadline.is_finite:
                yield self.peak * compute_lr_multiplier(self.name, self.fraction)
                continue
            time_fraction = 1 - (1 - start_fraction) * remaining / seconds
            self.fraction = max(self.fraction, time_fraction)
            warmup = (step + 1) / MIN_WARMUP_STEPS if self.name == "cosine" else 1
            yield self.peak * min(warmup, compute_lr_multiplier(self.name, self.fraction))
