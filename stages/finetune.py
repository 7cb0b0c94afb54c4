"""Train the layers and the head, save the best candidate, and then test it."""

from pathtune.pipeline.runner import run_stage

run_stage("finetune")
