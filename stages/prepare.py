"""Check, split and resize the images."""

from pathtune.pipeline.runner import run_stage

run_stage("prepare")
