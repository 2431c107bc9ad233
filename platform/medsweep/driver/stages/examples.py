"""`--log-examples`: the only way that single patients' data reaches MLflow."""

from typing import Any

import pandas as pd
from mlflow import MlflowClient

from medsweep.driver.pool import Pool
from medsweep.journal.retention import has_weights
from medsweep.journal.state import SweepState
from medsweep.storage.folder import Folder
from medsweep.storage.results import load_score
from medsweep.workers.messages import TrialSpec
from medsweep.workers.worker import WorkerContext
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
            for name, picture in pool.run(_draw, TrialSpec.of(trial, state.created.identity["rungs"])).items():
                client.log_image(trial.run_id, picture, f"{_PICTURES}/{name}.png")


def _draw(context: WorkerContext, trial: TrialSpec) -> dict[str, Any]:
    assert context.recipe.examples
    return dict(context.recipe.examples(context.trained(trial)))
