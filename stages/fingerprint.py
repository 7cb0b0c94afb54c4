"""Hash the images, the backbone files and the installed code."""

from pathtune.pipeline.runner import run_stage

run_stage("fingerprint")
