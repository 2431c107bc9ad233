from collections.abc import Sequence
from pathlib import Path

from medsweep import settings
from medsweep.journal.state import SweepState
from medsweep.tracking.tracker import open_client
from medsweep_datasets import InputError


def attach_report(state: SweepState, folder: Path, files: Sequence[Path]) -> str:
    """Only these files: the folder may hold others of the user's. Returns what to tell the user."""
    advice = f"Run `medsweep sync {state.created.name}`, and then this again."
    if state.parent_run_id is None:
        return f"MLflow has no run to attach it to. {advice}"
    try:
        client = open_client()
        for file in files:
            client.log_artifact(
                state.parent_run_id, str(file), Path("report", file.parent.relative_to(folder)).as_posix()
            )
    except InputError as error:
        return f"It could not be attached to its MLflow run. {error}"
    except Exception as error:  # each of MLflow's stores raises its own kinds
        return f"It could not be attached to its run at {settings.tracking_uri()} ({error}). {advice}"
    return "It is also on the sweep's MLflow run, under report/."
