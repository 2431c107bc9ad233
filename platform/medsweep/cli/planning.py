"""From a script's declaration and its flags to a plan."""

import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from medsweep.cli.data_option import open_data
from medsweep.plan import Plan
from medsweep.search.budget import Budget
from medsweep.search.configs import parse_assignments
from medsweep.search.space import Space
from medsweep_datasets import InputError, Shards
from medsweep_models import Objective

if TYPE_CHECKING:
    from medsweep.sweep import Sweep


def preset_budget(sweep: "Sweep", preset: str | None) -> Budget:
    preset = preset or default_preset(sweep)
    if preset not in sweep.presets:
        raise InputError(f"There is no preset {preset!r}. This script has: {', '.join(sweep.presets)}.")
    return sweep.presets[preset]


def default_preset(sweep: "Sweep") -> str:
    return "full" if "full" in sweep.presets else next(iter(sweep.presets), "full")


def make_plan(
    sweep: "Sweep",
    data: str | Shards,
    budget: Budget,
    assignments: Sequence[str] = (),
    objective: str | None = None,
    **rest: Any,
) -> Plan:
    recipe = sweep.recipe
    objectives = {known.name: known for known in recipe.objectives}
    if objective is not None and objective not in objectives:
        raise InputError(
            f"{recipe.name} ranks on {' or '.join(objectives)}, not {objective!r}. "
            "A loss is never an objective: it contains the weights being swept."
        )
    entries = {**sweep.space, **budget.settings, **parse_assignments(recipe.config, assignments)}
    if recipe.cycle:
        budget = _in_whole_cycles(budget, recipe.cycle, entries.setdefault(recipe.cycle, budget.rungs[0]))
    space, shards = Space(recipe.config, entries), open_data(data, sweep.data) if isinstance(data, str) else data
    return Plan(
        script=Path(sys.argv[0]).stem,
        recipe=recipe,
        space=space,
        data=shards,
        objective=_available(recipe.objectives, objective, shards),
        budget=budget,
        **rest,
    )


def _available(objectives: Sequence[Objective], name: str | None, data: Shards) -> Objective:
    available = [objective for objective in objectives if not objective.why_not_on(data)]
    chosen = next(objective for objective in (*available, *objectives) if name in (None, objective.name))
    if reason := chosen.why_not_on(data):
        others = f" It has {', '.join(objective.name for objective in available)}." * bool(available)
        raise InputError(f"{data.manifest.name} has no {chosen.name}: {reason}.{others}")
    return chosen


def _in_whole_cycles(budget: Budget, setting: str, cycle: object) -> Budget:
    """A score in mid-cycle would compare learning rates and not trials. The last cycle is finished."""
    if not isinstance(cycle, int) or cycle < 1 or budget.rungs[0] % cycle:
        raise InputError(
            f"{setting} must be one whole number that divides the first rung, {budget.rungs[0]} steps. "
            "That rung moves in proportion to --steps, and is the default cycle."
        )
    return replace(budget, first_rung=budget.rungs[0], steps=math.ceil(budget.steps / cycle) * cycle)
