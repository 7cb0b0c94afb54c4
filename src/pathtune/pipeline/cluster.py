"""The executor that runs jobs on a Ray cluster. No other module imports Ray."""

import importlib.util
import os
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from pathtune.core.errors import PathtuneError
from pathtune.core.executor import LOCAL_EXECUTOR, Executor
from pathtune.core.params import ExecutorParams

# How often a job is started again after its worker or node died.
MAX_RETRIES = 5
# Ray shows every GPU to a job that asks for none.
CPU_ONLY_VARIABLES = {"CUDA_VISIBLE_DEVICES": "-1", "JAX_PLATFORMS": "cpu"}


def open_executor(params: ExecutorParams) -> Executor:
    return LOCAL_EXECUTOR if params.name == "local" else RayExecutor(params)


class RayExecutor(Executor):
    def __init__(self, params: ExecutorParams) -> None:
        if importlib.util.find_spec("ray") is None:
            raise PathtuneError("executor.name is ray: install pathtune with its `ray` extra.")
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        import ray

        # Workers run this process's pathtune, whatever is installed on their nodes.
        environment = {"py_modules": [str(Path(__file__).parents[1])]}
        try:
            ray.init(
                params.address, runtime_env=environment, log_to_driver=False, logging_level="ERROR"
            )
        except (ConnectionError, ValueError) as error:
            raise PathtuneError(f"No Ray cluster answers at {params.address}: {error}") from error
        required = {"CPU": params.cpus_per_job, "GPU": params.gpus_per_job}
        node_resources = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if not any(
            all(resources.get(key, 0) >= required[key] for key in required)
            for resources in node_resources
        ):
            ray.shutdown()
            raise PathtuneError(
                f"No node has the {required['CPU']} CPUs and {required['GPU']:g} GPUs that a job "
                "needs. Lower executor.cpus_per_job or executor.gpus_per_job."
            )
        # max_calls=0 keeps a GPU's worker, and so its compiled code, from one job to the next.
        options = {"max_retries": MAX_RETRIES, "max_calls": 0, "scheduling_strategy": "SPREAD"}
        variables = {} if params.gpus_per_job else dict(CPU_ONLY_VARIABLES)
        if flags := os.environ.get("XLA_FLAGS"):
            variables["XLA_FLAGS"] = flags
        options |= {"num_cpus": required["CPU"], "num_gpus": required["GPU"]}
        self._task = ray.remote(runtime_env={"env_vars": variables}, **options)(_run_job)

    def create_mapper[Job, Result](
        self, function: Callable[[Job], Result]
    ) -> Callable[[Iterable[Job]], Iterator[Result]]:
        import ray

        function_ref = ray.put(function)

        def iter_results(jobs: Iterable[Job]) -> Iterator[Result]:
            # In a list, or Ray would deserialize the function again for each job.
            pending = [self._task.remote([function_ref], job) for job in jobs]
            while pending:
                try:
                    yield ray.get(pending.pop(0))
                except ray.exceptions.RayTaskError as error:
                    raise error.cause from error
                except ray.exceptions.RayError as error:
                    raise PathtuneError(f"The Ray cluster lost a job: {error}") from error

        return iter_results


def _run_job(function_ref: list[Any], job: Any) -> Any:
    return _fetch_function(function_ref[0])(job)


@lru_cache(maxsize=1)
def _fetch_function(function_ref: Any) -> Any:
    import ray

    return ray.get(function_ref)
