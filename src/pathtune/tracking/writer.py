"""The process behind a RunStream: lines of JSON in, MLflow calls out."""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pathtune.core.paths import ProjectPaths
from pathtune.tracking.runs import log_batch
from pathtune.tracking.store import STAGE_EXPERIMENT, Experiment, get_dvc_tags, open_experiment

PARENT_RUN_TAG = "mlflow.parentRunId"


def main() -> None:
    try:
        _write(map(json.loads, sys.stdin))
    except Exception as error:
        print(str(error).strip().partition("\n")[0][:300] or repr(error), flush=True)
    # The stage waits for this process, and finalizing MLflow's modules takes most of a second.
    os._exit(0)


def _write(messages: Iterator[dict[str, Any]]) -> None:
    first = next(messages)
    paths = ProjectPaths(*map(Path, first["paths"]))
    with open_experiment(paths, STAGE_EXPERIMENT, first["name"]) as experiment:
        client, tags = experiment.client, experiment.tags | {"checkpoint": first["key"]}
        if first["key"]:
            _delete_attempts(experiment, tags, first["params"].get("time_limit_minutes") is None)
        name = " ".join(filter(None, (first["name"], first["key"][:4], first["description"])))
        tags |= {"stage": first["name"]} | get_dvc_tags()
        run = client.create_run(
            experiment.id, int(1000 * first["started_at"]), tags, name
        ).info.run_id
        status = "KILLED"
        try:
            log_batch(client, run, first)
            for message in messages:
                if "finished" in message:
                    status = "FINISHED"
                elif "child" in message:
                    child_tags = experiment.tags | {PARENT_RUN_TAG: run}
                    child = client.create_run(experiment.id, None, child_tags, message["child"])
                    log_batch(client, child.info.run_id, message)
                    client.set_terminated(child.info.run_id)
                else:
                    log_batch(client, run, message)
        finally:
            client.set_terminated(run, status)


def _delete_attempts(experiment: Experiment, tags: Mapping[str, str], repeatable: bool) -> None:
    """Also a finished run that this one repeats: DVC may have been killed before recording it."""
    matching = " AND ".join(f"tags.{key} = '{value}'" for key, value in tags.items())
    for run in experiment.search_runs(
        matching if repeatable else f"status = 'KILLED' AND {matching}"
    ):
        for one in (*experiment.search_runs(f"tags.{PARENT_RUN_TAG} = '{run.info.run_id}'"), run):
            experiment.client.delete_run(one.info.run_id)


if __name__ == "__main__":
    main()
