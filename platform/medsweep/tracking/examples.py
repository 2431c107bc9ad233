"""`--log-examples`: the only way that single patients' data reaches MLflow."""

from typing import Any

import pandas as pd
from mlflow import MlflowClient

from medsweep.journal.state import SweepState
from medsweep.storage.checkpoints import has_weights
from medsweep.storage.folder import Folder
from medsweep.storage.scores import load_score
from medsweep.workers.actor import Workbench
from medsweep.workers.messages import Assignment
from medsweep.workers.pool import Pool
from medsweep_datasets.raw.export import to_spreadsheet_csv

_PICTURES = "examples/pictures"


def log_patient_scores(client: MlflowClient, state: SweepState, sweep: Folder) -> None:
    assert state.chosen and state.parent_run_id
    for split in state.results:
        score = load_score(sweep, state.chosen.model_trial, split)
        if score and score.per_patient:
            columns = {name: values.tolist() for name, values in score.per_patient.items()}
            table = pd.DataFrame({"patient": score.patients or None, **columns})
            client.log_text(state.parent_run_id, to_spreadsheet_csv(table), f"examples/{split}_patients.csv")


def log_pictures(client: MlflowClient, state: SweepState, sweep: Folder, pool: Pool) -> None:
    """For each completed trial that still has its weights, and no pictures yet."""
    for trial in (state.trials[name] for name in sweep.names("checkpoints") if name in state.trials):
        if not (trial.state == "completed" and trial.run_id and has_weights(sweep, trial)):
            continue
        if not client.list_artifacts(trial.run_id, _PICTURES):
            for name, picture in pool.run(_draw, Assignment.of(trial, state.created.identity["rungs"])).items():
                client.log_image(trial.run_id, picture, f"{_PICTURES}/{name}.png")


def _draw(bench: Workbench, trial: Assignment) -> dict[str, Any]:
    assert bench.recipe.examples
    return dict(bench.recipe.examples(bench.trained(trial)))
