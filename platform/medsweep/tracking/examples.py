"""`--log-examples`: the only way that single patients' data reaches MLflow."""

import pandas as pd
from mlflow import MlflowClient

from medsweep.journal.state import SweepState
from medsweep.storage.folder import Folder
from medsweep.storage.tensors import load_score
from medsweep_datasets.raw.export import to_spreadsheet_csv


def log_examples(client: MlflowClient, state: SweepState, sweep: Folder) -> None:
    assert state.chosen and state.parent_run_id
    for split in state.results:
        score = load_score(sweep, state.chosen.model_trial, split)
        if score and score.per_patient:
            columns = {name: values.tolist() for name, values in score.per_patient.items()}
            table = pd.DataFrame({"patient": score.patients or None, **columns})
            client.log_text(state.parent_run_id, to_spreadsheet_csv(table), f"examples/{split}_patients.csv")
