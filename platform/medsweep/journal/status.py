"""Reading sweeps from outside their driver, with no recipe and no Ray."""

from typing import Any

from medsweep.journal.lease import is_held
from medsweep.journal.segments import read_facts, segment_count
from medsweep.journal.state import SweepState
from medsweep.storage.layout import storage_root, sweep_folder
from medsweep_datasets import InputError


def sweep_names() -> list[str]:
    sweeps = storage_root() / "sweeps"
    return [name for name in sweeps.names() if segment_count(sweeps / name)]


def read_state(name: str) -> SweepState:
    sweep = sweep_folder(name)
    if not (segments := segment_count(sweep)):
        raise InputError(f"There is no sweep named {name} in {storage_root()}. `medsweep list` shows them all.")
    return SweepState(read_facts(sweep, segments))


def status(state: SweepState) -> dict[str, Any]:
    created = state.created
    trials = [
        {
            "id": trial.id,
            "run_id": trial.run_id,
            "config": trial.drawn.config,
            "seed": trial.drawn.seed,
            "candidate": trial.drawn.candidate,
            "state": trial.state,
            "step": trial.step,
            "score": trial.score,
            "error": trial.reports[-1].error if trial.reports else None,
        }
        for trial in state.trials.values()
    ]
    return {
        "name": created.name,
        "state": liveness(state),
        "objective": state.objective,
        "direction": created.direction,
        "data": {"name": created.data_name, "digest": created.identity["data"]},
        "rungs": created.identity["rungs"],
        "parent_run_id": state.parent_run_id,
        "trials": [trial for trial in trials if trial["candidate"] is None],
        "confirmations": [trial for trial in trials if trial["candidate"] is not None],
        "winner": state.chosen
        and {
            "trial": state.chosen.candidate,
            "model_trial": state.chosen.model_trial,
            "config": state.trials[state.chosen.model_trial].drawn.config,
            "validation": state.model_score("validation"),
            "test": state.model_score("test"),
            "model_uri": state.registered and state.registered.model_uri,
        },
        "results": {split: evaluated.rows for split, evaluated in state.results.items()},
        "test_openings": state.results["test"].openings if "test" in state.results else None,
        "error": state.ended and state.ended.error,
    }


def liveness(state: SweepState) -> str:
    if state.ended:
        return state.ended.state
    return "running" if is_held(sweep_folder(state.created.name)) else "interrupted"
