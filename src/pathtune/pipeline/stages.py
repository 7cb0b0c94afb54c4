"""The function that each stage calls."""

import importlib
from collections.abc import Callable
from typing import cast

from pathtune.core.params import Params
from pathtune.core.paths import STAGES, ProjectPaths
from pathtune.search.context import StepContext

type StageFunction = Callable[[ProjectPaths, Params, StepContext], None]

FINGERPRINT_STAGE, LAST_TRAINING_STAGE = "fingerprint", "finetune"
# These run their jobs on the executor.
SEARCH_STAGES = "pathnet", "autofcl"
# The module of a stage has the function `run_<stage>`.
STAGE_MODULES = {name: f"pathtune.steps.{name}" for name in STAGES} | {
    "report": "pathtune.pipeline.report"
}


def import_stage_function(stage: str) -> StageFunction:
    module = importlib.import_module(STAGE_MODULES[stage])
    return cast(StageFunction, getattr(module, f"run_{stage}"))
