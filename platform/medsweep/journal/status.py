"""Reading sweeps from outside their driver, with no recipe and no Ray."""

import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from medsweep.errors import SweepError
from medsweep.journal.exact import exact_results
from medsweep.journal.facts import Created
from medsweep.journal.lease import Progress, lease_of
from medsweep.journal.segments import READS_AT_ONCE, has_segment, read_facts, segment_count
from medsweep.journal.state import SweepState
from medsweep.storage.layout import storage_root, sweep_folder
from medsweep_datasets import InputError

_QUIET_SECONDS = 600  # twice the time between a running trial's checkpoints
_GUESSED: Progress = {"line": "Its driver's lock is out of reach, so this goes by the journal's age."}


def sweep_names() -> list[str]:
    sweeps = storage_root() / "sweeps"
    return [name for name in sweeps.names() if segment_count(sweeps / name)]


def first_facts(pattern: str = r"\w[\w.-]*") -> list[Created]:
    """Of the sweeps with such a name, newest first. One that is damaged, newer or another user's is passed over."""
    sweeps = storage_root() / "sweeps"

    def first_fact(name: str) -> Created | None:
        try:
            first = read_facts(sweeps / name, segments=1)[0]
        except (InputError, SweepError):
            return None
        return replace(first, name=name) if isinstance(first, Created) else None

    with ThreadPoolExecutor(READS_AT_ONCE) as readers:
        firsts = readers.map(first_fact, [name for name in sweeps.names() if re.fullmatch(pattern, name)])
        return sorted(filter(None, firsts), key=lambda first: -first.time)


def read_state(name: str) -> SweepState:
    return next(follow(name))


def follow(name: str) -> Iterator[SweepState]:
    """The state now, each time, for the price of the new segments."""
    sweep = sweep_folder(name)
    if not (segments := segment_count(sweep)):
        raise InputError(f"There is no sweep named {name} in {storage_root()}. `medsweep list` shows them all.")
    state = SweepState(read_facts(sweep, segments))
    while True:
        yield state
        while has_segment(sweep.with_retries(), segments):
            for fact in read_facts(sweep.with_retries(), segments + 1, start=segments):
                state.apply(fact)
            segments += 1


def status(state: SweepState) -> dict[str, Any]:
    created, (sweep_state, progress) = state.created, liveness(state)
    trials = [
        {
            "id": trial.id,
            "run_id": trial.run_id,
            "config": trial.settings,
            "seed": trial.drawn.seed,
            "candidate": trial.drawn.candidate,
            "state": trial.state,
            "step": progress.get("steps", {}).get(trial.id, trial.step) if trial.state == "running" else trial.step,
            "score": trial.score,
            "untrained_score": trial.untrained_score,
            "error": trial.error,
            **({"fold": trial.drawn.fold} if trial.drawn.fold else {}),
            **({"reused_from": trial.reused_from} if trial.reused_from else {}),
        }
        for trial in state.trials.values()
    ]
    return {
        "name": created.name,
        "state": sweep_state,
        "objective": state.objective,
        "direction": created.direction,
        "data": {"name": created.data_name, "digest": created.identity["data"]},
        **{key: created.identity.get(key) for key in ("rungs", "search", "scheduler", "warm_start", "require")},
        "parent_run_id": state.parent_run_id,
        "trials": [trial for trial in trials if trial["candidate"] is None],
        "confirmations": [trial for trial in trials if trial["candidate"] is not None and "fold" not in trial],
        "folds": [trial for trial in trials if "fold" in trial],
        "hardware": state.hardware,
        "invalid_draws": sum(trial.drawn.invalid for trial in state.trials.values()),
        "exhausted": state.is_exhausted,
        "winner": state.chosen
        and {
            "trial": state.chosen.candidate,
            "model_trial": state.chosen.model_trial,
            "config": state.trials[state.chosen.model_trial].settings,
            "validation": state.model_score("validation"),
            "test": state.model_score("test"),
            "model_uri": state.model_uri,
        },
        "results": {split: evaluated.rows for split, evaluated in state.results.items()},
        "readout": {split: evaluated.readout for split, evaluated in state.results.items()},
        "exact": {"rows": state.exact_rows, **exact_results(state)} if state.exact_rows else None,
        "test_openings": state.results["test"].openings if "test" in state.results else None,
        "outdated_scores": state.has_outdated_scores,
        "error": state.ended and state.ended.error,
    }


def liveness(state: SweepState) -> tuple[str, Progress]:
    """The sweep's state, and its driver's progress between rungs."""
    return (state.ended.state, {}) if state.ended else liveness_of_unended(state.created.name, state.updated)


def liveness_of_unended(name: str, updated: float) -> tuple[str, Progress]:
    try:
        progress = lease_of(sweep_folder(name)).holder()
    except ConnectionError:
        is_recent = time.time() - updated < _QUIET_SECONDS
        progress = _GUESSED if is_recent else None
    return ("interrupted", {}) if progress is None else ("running", progress)


def require_no_unseen_driver(state: SweepState) -> None:
    """Before changing a sweep from outside: holding a lease that its driver does not share proves nothing."""
    if liveness(state)[1] is _GUESSED:
        raise SweepError(
            f"{state.created.name} may be running. {_GUESSED['line']} Run this where its driver ran or with its "
            f"MEDSWEEP_REDIS_URL, or once it has ended or been silent for {_QUIET_SECONDS // 60} minutes."
        )
