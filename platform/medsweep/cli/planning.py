"""From a script's declaration and its flags to a plan."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from medsweep.cli.data_option import open_data
from medsweep.plan import Plan
from medsweep.search.budget import Budget
from medsweep.search.configs import parse_assignments
from medsweep.search.space import Space
from medsweep_datasets import InputError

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
    data: str,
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
    return Plan(
        script=Path(sys.argv[0]).stem,
        recipe=recipe,
        space=Space(recipe.config, {**sweep.space, **parse_assignments(recipe.config, assignments)}),
        data=open_data(data, sweep.data),
        objective=objectives[objective] if objective else recipe.objectives[0],
        budget=budget,
        **rest,
    )
