"""The interface that runs independent jobs. A job's result must not depend on the executor."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial


class Executor:
    """Runs jobs in this process, sequentially."""

    def create_mapper[Job, Result](
        self, function: Callable[[Job], Result]
    ) -> Callable[[Iterable[Job]], Iterator[Result]]:
        """A function that yields the result of `function` for each job, in order.

        `function`, jobs and results must be picklable. `function` may keep caches between jobs.
        """
        return partial(map, function)


LOCAL_EXECUTOR = Executor()
