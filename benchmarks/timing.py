"""The clock that the benchmarks share."""

import time
from collections.abc import Callable


def measure_seconds(
    function: Callable[[], object], warm_up: bool = True, repeats: int = 2
) -> float:
    """The best of a few runs."""
    times = []
    for _ in range(warm_up + repeats):
        start = time.monotonic()
        function()
        times.append(time.monotonic() - start)
    return min(times[warm_up:])
