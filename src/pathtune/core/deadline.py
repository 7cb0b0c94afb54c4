"""A point in time at which work must end."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Deadline:
    """A timestamp of `clock`, in seconds. The default, `math.inf`, disables the time limit."""

    expires_at: float = math.inf
    clock: Callable[[], float] = time.monotonic

    @property
    def is_finite(self) -> bool:
        return self.expires_at < math.inf

    @property
    def remaining_seconds(self) -> float:
        return self.expires_at - self.clock()


NO_DEADLINE = Deadline()
