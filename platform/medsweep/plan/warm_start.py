"""`--warm-start`: what earlier sweeps can teach this one. Only their validation scores are read."""

import re

from medsweep.journal.facts import Created, Learnt
from medsweep.journal.ranking import Ranking
from medsweep.journal.segments import has_segment
from medsweep.journal.state import SweepState
from medsweep.journal.status import first_facts, read_state
from medsweep.plan.plan import Plan
from medsweep.search.history import Result, evidence_of
from medsweep.space.goal import Goal
from medsweep.storage.layout import sweep_folder
from medsweep.storage.manifests import SEEN_SPLITS, load_manifest
from medsweep_datasets import InputError
from medsweep_datasets.shards.manifest import Manifest
from medsweep_datasets.shards.overlap import shared_patients

_MOST_SWEEPS = 16
_MOST_CONFIGS = 300


def lessons_to_learn(plan: Plan, created: Created) -> list[Learnt]:
    """A sweep keeps what it first learnt, whatever has since become of those sweeps."""
    for name in filter(None, (created.name, created.predecessor)) if plan.warm_start else ():
        if has_segment(sweep_folder(name), 0) and (lessons := read_state(name).lessons):
            if plan.options.name is None:
                _require_same_sweeps(name, lessons)
            return lessons
    if len(plan.warm_start) > _MOST_SWEEPS:
        raise InputError(f"--warm-start takes up to {_MOST_SWEEPS} sweeps, not {len(plan.warm_start)}.")
    return [lesson_of(name, _fair_state(name, plan), plan.goal) for name in plan.warm_start]


def count_test_patients_seen(state: SweepState, data: Manifest) -> int:
    """How many of this data's test patients a sweep, or one that it built on, trained on or chose by."""
    seen = set[str]()
    for digest in state.data_seen:
        if swept := load_manifest(digest):
            seen.update(shared_patients(swept, SEEN_SPLITS, data, "test"))
        elif digest not in state.created.pretrained_data:  # which its card says was not checked
            raise InputError(f"The storage does not record whom {state.created.name} saw. Run its command again.")
    return len(seen)


def lesson_of(name: str, state: SweepState, goal: Goal) -> Learnt:
    """Its trials are ranked again, by the goal of the sweep that learns."""
    scored = [trial for trial in Ranking(state).leaders() if goal.objective in trial.metrics]
    if not scored:
        raise InputError(f"No search trial of {name} has a score for {goal.objective}, so it has nothing to teach.")
    results = [Result(trial.id, trial.scored_at, goal.merit(trial.metrics)) for trial in scored]
    results += [Result(trial.id, trial.step) for trial in state.search_trials if trial.state == "diverged"]
    kept = evidence_of({trial.id: trial.drawn.config for trial in state.search_trials}, results).thinned(_MOST_CONFIGS)
    has_same_goal = (state.objective, [*state.goal.bounds]) == (goal.objective, [*goal.bounds])
    winner = state.trials[state.chosen.model_trial].drawn.config if state.chosen and has_same_goal else kept.configs[0]
    standings = [round(standing, 4) for standing in kept.standings]
    return Learnt(name, list(kept.configs), standings, winner, state.data_seen, *state.tuning_cost, state.created.id)


def _require_same_sweeps(name: str, lessons: list[Learnt]) -> None:
    """An identity holds only their names, and a name can be given again."""
    for lesson in lessons:
        if any(first.id != lesson.sweep_id for first in first_facts(re.escape(lesson.sweep))):
            raise InputError(
                f"This command ran as {name}, on an earlier sweep that was also called {lesson.sweep}. "
                f"Add --name {name} to resume that, or another --name to build on today's {lesson.sweep}."
            )


def _fair_state(name: str, plan: Plan) -> SweepState:
    state, manifest = read_state(name), plan.data.manifest
    if (swept := state.created.identity["recipe"]) != plan.recipe.name:
        raise InputError(f"{name} swept {swept}, so it has nothing to teach {plan.recipe.name}.")
    if seen := count_test_patients_seen(state, manifest):
        raise InputError(
            f"{name} trained on or chose by {seen} of the test patients of {manifest.name} ({manifest.digest[:8]}), "
            "so building on it would flatter this sweep's test score. Leave it out of --warm-start."
        )
    return state
