"""Search for the head."""

from pathtune.pipeline.runner import run_stage

run_stage("autofcl")
