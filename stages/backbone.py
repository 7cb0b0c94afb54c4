"""Export the pretrained network, and fit the linear probe on its features."""

from pathtune.pipeline.runner import run_stage

run_stage("backbone")
