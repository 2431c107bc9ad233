"""Files for MLflow's runs: the finalists' figures and the sweep's report."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import LifecycleStage

from medsweep import settings
from medsweep.journal.state import SweepState
from medsweep.report.stored import STAMP_FILE
from medsweep.storage.folder import Folder
from medsweep.storage.layout import REPORT
from medsweep.storage.results import FIGURES
from medsweep.tracking.tracker import open_client
from medsweep_datasets import InputError
from medsweep_datasets.scratch import scratch_folder

_REPORT_TAG = "medsweep.report"


def log_figures(client: MlflowClient, state: SweepState, sweep: Folder) -> None:
    """Those in the storage that each trial's run lacks."""
    for trial in sweep.names(FIGURES):
        run_id, stored = state.trials[trial].run_id, sweep / FIGURES / trial
        if run_id is None or client.get_run(run_id).info.lifecycle_stage != LifecycleStage.ACTIVE:
            continue
        logged = {Path(file.path).name for file in client.list_artifacts(run_id, FIGURES)}
        if missing := set(stored.names()) - logged:
            with scratch_folder() as scratch:
                for name in missing:
                    (scratch / name).write_bytes(stored.read(name))
                client.log_artifacts(run_id, str(scratch), FIGURES)


def log_stored_report(client: MlflowClient, state: SweepState, sweep: Folder, is_new: bool) -> None:
    """A tag, set last, says which report the run has, since an upload may have been cut short or left out."""
    if not (run_id := state.parent_run_id):
        return
    run, stamp = client.get_run(run_id), hashlib.sha256((sweep / REPORT).read(STAMP_FILE)).hexdigest()[:12]
    if run.info.lifecycle_stage != LifecycleStage.ACTIVE:
        return
    if is_new or run.data.tags.get(_REPORT_TAG) != stamp or not client.list_artifacts(run_id, REPORT):
        with (sweep / REPORT).local_copy() as folder:
            (folder / STAMP_FILE).unlink()
            client.log_artifacts(run_id, str(folder), REPORT)
        client.set_tag(run_id, _REPORT_TAG, stamp)


def attach_report(state: SweepState, folder: Path, files: Sequence[Path]) -> str:
    """Only these files: the folder may hold others of the user's. Returns what to tell the user."""
    advice = f"Run `medsweep sync {state.created.name}`, and then this again."
    if state.parent_run_id is None:
        return f"MLflow has no run to attach it to. {advice}"
    try:
        client = open_client()
        for file in files:
            client.log_artifact(
                state.parent_run_id, str(file), Path(REPORT, file.parent.relative_to(folder)).as_posix()
            )
    except InputError as error:
        return f"It could not be attached to its MLflow run. {error}"
    except Exception as error:  # each of MLflow's stores raises its own kinds
        return f"It could not be attached to its run at {settings.tracking_uri()} ({error}). {advice}"
    return "It is also on the sweep's MLflow run, under report/."
