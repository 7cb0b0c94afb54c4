"""Write the report, and log the summary run."""

from pathtune.pipeline.runner import run_stage

run_stage("report")
