"""What a step receives beside its paths and parameters."""

from collections.abc import Callable
from dataclasses import dataclass, field

from pathtune.core.callbacks import Callbacks
from pathtune.core.executor import Executor
from pathtune.networks import import_keras
from pathtune.search.time_budget import TimeBudget


@dataclass(frozen=True)
class StepContext:
    """The defaults report nothing, set no time limit, and run jobs in this process."""

    callbacks: Callbacks = field(default_factory=Callbacks)
    budget: TimeBudget = field(default_factory=TimeBudget)
    open_executor: Callable[[], Executor] = Executor
    # A step calls this before it imports a module that needs Keras.
    start_keras: Callable[[], None] = import_keras
