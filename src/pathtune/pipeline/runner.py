"""What every stage does around its step: parameters, progress, tracking and resuming."""

import gc
import os
import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path

from pathtune.core.callbacks import Callbacks, ProgressCallback
from pathtune.core.deadline import Deadline
from pathtune.core.errors import PathtuneError
from pathtune.core.params import Params, describe_run, load_params
from pathtune.core.paths import STAGES, ProjectPaths
from pathtune.core.serialization import write_json
from pathtune.networks import import_keras, request_determinism
from pathtune.pipeline.cluster import open_executor
from pathtune.pipeline.deprecations import hide_deprecation_warnings
from pathtune.pipeline.device import describe_device
from pathtune.pipeline.fingerprint import write_fingerprints
from pathtune.pipeline.fork_server import get_server_address, run_in_server, start_server
from pathtune.pipeline.inputs import StageInputs, unlink_cached_outputs
from pathtune.pipeline.invocation import Invocation, get_invocation_id
from pathtune.pipeline.stage_callback import StageCallback
from pathtune.pipeline.stages import (
    FINGERPRINT_STAGE,
    LAST_TRAINING_STAGE,
    SEARCH_STAGES,
    import_stage_function,
)
from pathtune.pipeline.startup import preload_keras
from pathtune.pipeline.terminal import TerminalProgress, exit_on_error
from pathtune.search.context import StepContext
from pathtune.search.time_budget import TimeBudget


def run_stage(name: str) -> None:
    """Run the stage `name` of the project in the working directory."""
    hide_deprecation_warnings()
    invocation_id = get_invocation_id()
    _run_stage(invocation_id, get_server_address(invocation_id), name)
    # Collecting the libraries' objects at exit would take most of a second.
    gc.freeze()


def _run_stage(invocation_id: str, server_address: str | None, name: str) -> None:
    with exit_on_error(), closing(TerminalProgress()) as progress:
        # `dvc exp run` can work in a temporary copy; DVC_ROOT is then the project itself.
        paths = ProjectPaths.from_root(Path.cwd(), Path(os.environ.get("DVC_ROOT", Path.cwd())))
        params, invocation = load_params(paths.params), Invocation.load(paths, invocation_id)
        if name == FINGERPRINT_STAGE:
            invocation.restart_clock()
            write_fingerprints(paths, params, progress)
        else:
            # Ray needs a normal exit of its driver.
            server_address = server_address if params.executor.name == "local" else None
            _run_step(name, paths, params, invocation, server_address, progress)


def _run_step(
    name: str,
    paths: ProjectPaths,
    params: Params,
    invocation: Invocation,
    server_address: str | None,
    progress: ProgressCallback,
) -> None:
    started_at = time.monotonic()
    inputs = StageInputs.read(name, paths, params)
    unlink_cached_outputs(name, paths)
    callback = StageCallback(inputs, invocation, progress, started_at, describe_run(params))
    budget = TimeBudget()

    def start_training() -> None:
        if server_address and (exit_code := run_in_server(server_address, name)) is not None:
            sys.exit(exit_code)
        callback.start_training()
        # A run under a time limit depends on the clock in any case.
        if not params.time_limit_minutes:
            request_determinism()
        if "keras" not in sys.modules:
            invocation.record_keras_import(preload_keras())
        if server_address and name != LAST_TRAINING_STAGE:
            run = partial(_run_stage, invocation.id, None)
            start_server(server_address, invocation.process_id, run)
        is_driver = params.executor.name == "ray" and name in SEARCH_STAGES
        import_keras(use_gpu=not is_driver)
        if params.time_limit_minutes:
            expires_at = invocation.started_at + 60 * params.time_limit_minutes
            budget.start(Deadline(expires_at), invocation.keras_import_seconds)
        if not is_driver and invocation.claim_device_message():
            progress.log_message(describe_device())

    callbacks = Callbacks(progress, callback, callback)
    context = StepContext(
        callbacks, budget, partial(open_executor, params.executor), start_training
    )
    import_stage_function(name)(paths, params, context)
    # DVC reads the inputs again after the stage, and would cache this result under them.
    if changed := inputs.find_change(StageInputs.read(name, paths, load_params(paths.params))):
        raise PathtuneError(f"{changed} changed while {name} ran. Run `dvc repro` again.")
    callback.finish()
    if name != STAGES[-1]:
        timing = {
            "seconds": round(callback.elapsed_seconds, 2),
            "pipeline_seconds": round(time.monotonic() - invocation.started_at, 2),
            "key": callback.checkpoint_key,
        }
        write_json(paths.get_timing_file(name), timing)
    callback.remove_checkpoint()
