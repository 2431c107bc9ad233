"""Settings from a finished sweep, which must not have seen a cell's test patients."""

from collections.abc import Mapping, Sequence
from typing import Any

from medsweep.journal.state import SweepState
from medsweep.journal.status import read_state
from medsweep.plan.warm_start import count_test_patients_seen
from medsweep_datasets import InputError
from medsweep_datasets.shards.manifest import Manifest


def tuning_sweeps(names: Sequence[str], recipe: str) -> list[SweepState]:
    states = [read_state(name) for name in names]
    for name, state in zip(names, states, strict=True):
        if (swept := state.created.identity["recipe"]) != recipe:
            raise InputError(f"{name} swept {swept}, so it has no settings for {recipe}.")
        if not (state.chosen and state.is_finished):
            raise InputError(f"{name} has not finished, so it has no settings to give.")
    return states


def winning_settings(state: SweepState) -> dict[str, Any]:
    assert state.chosen
    return state.trials[state.chosen.model_trial].drawn.config


def fair_sweep(sweeps: Sequence[SweepState], fold: Manifest, condition: Mapping[str, Any]) -> SweepState:
    """Of those that never saw the fold's test patients, the nearest to this fold and condition."""
    leaks = [count_test_patients_seen(state, fold) for state in sweeps]
    if all(leaks):
        raise InputError(
            f"{sweeps[0].created.name} trained on or chose by {leaks[0]} of the test patients of {fold.name} "
            f"({fold.digest[:8]}), so its settings would flatter that fold. Sweep each fold on its own, with "
            "--no-test, and give --tuned once for each of those sweeps."
        )

    def nearness(state: SweepState) -> tuple[bool, bool]:
        settings = winning_settings(state)
        is_same_condition = all(settings.get(name) == value for name, value in condition.items())
        return state.created.identity["data"] == fold.digest, is_same_condition

    return max((state for state, seen in zip(sweeps, leaks, strict=True) if not seen), key=nearness)


def tuning_budget(sweeps: Sequence[SweepState | None]) -> str:
    distinct = {state.created.id: state for state in sweeps if state}.values()
    trials, hours = (sum(state.tuning_cost[part] for state in distinct) for part in (0, 1))
    return f"{trials:,} trials, {hours:.2g} device hours" if distinct else "none"
