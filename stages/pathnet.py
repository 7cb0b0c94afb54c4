"""Search for the layers to tune."""

from pathtune.pipeline.runner import run_stage

run_stage("pathnet")
