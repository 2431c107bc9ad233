"""From a comparison to the sweep of each cell, all of them checked before any trains."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from pathlib import Path
from typing import Any

from medsweep.comparison.spec import ComparisonSpec
from medsweep.comparison.tuning import fair_sweep, tuning_sweeps, winning_settings
from medsweep.data.resolve import open_data
from medsweep.driver.pretrained import plan_of
from medsweep.driver.stages.check import check
from medsweep.journal.facts import Created
from medsweep.journal.state import SweepState
from medsweep.plan.identity import identify
from medsweep.plan.options import Invocation, Options
from medsweep.plan.plan import Plan
from medsweep.plan.spec import SweepSpec
from medsweep.space.assignments import parse_assignments
from medsweep.space.space import Space
from medsweep_datasets import InputError, Shards
from medsweep_datasets.shards.overlap import shared_patients

_SEED = 2**31  # past any --seed, or a tuned method would train again on the lucky seeds that chose it


@dataclass(frozen=True)
class Cell:
    """One method under one condition on one fold, and the sweep that trains its seeds."""

    method: str
    condition: str
    plan: Plan
    created: Created
    tuned_by: SweepState | None


def plan_cells(comparison: ComparisonSpec, options: Options, invocation: Invocation) -> Iterator[Cell]:
    script_data, preset = next(iter(comparison.methods.values())).data, str(options.preset)
    if script_data is None:
        raise InputError(
            "A comparison's folds are shards. For sweeps that read their own files, use `medsweep compare`."
        )
    folds = {
        name: _open_folds(condition.folds, script_data, invocation.folder)
        for name, condition in comparison.conditions.items()
    }
    tuned = {
        name: tuning_sweeps(comparison.tuned_by.get(name, ()), sweep.recipe.name)
        for name, sweep in comparison.methods.items()
    }
    for (name, condition), (method, sweep) in product(comparison.conditions.items(), comparison.methods.items()):
        budget = sweep.budget(preset).overridden(
            trials=0, seeds=comparison.seeds[preset], steps=comparison.steps.get(preset), settings={}
        )
        if fixed_twice := condition.settings.keys() & parse_assignments(sweep.recipe.config, options.set or ()).keys():
            raise InputError(f"The condition {name} fixes {', '.join(sorted(fixed_twice))}, so --set cannot.")
        for data in folds[name]:
            tuned_by = fair_sweep(tuned[method], data.manifest, condition.settings) if tuned[method] else None
            space = {**_settings(sweep, preset, tuned_by), **condition.settings}
            bare = replace(_bare(sweep), space=space, presets={preset: budget}, search="random", scheduler="stopping")
            try:
                plan = replace(plan_of(bare, replace(options, data=data), invocation), seed=_SEED)
                check(plan)
            except InputError as error:
                source = tuned_by and tuned_by.created.name
                advice = f"\nIts settings are from {source}. Sweep with the condition's own, by --set." * bool(source)
                raise InputError(f"{method}, under {name}: {error}{advice}") from None
            plan = replace(plan, script=f"{plan.script}_{method}_{name}")
            yield Cell(method, name, plan, identify(plan), tuned_by)


def _open_folds(names: Sequence[str], script_data: str, script_folder: Path) -> list[Shards]:
    if isinstance(names, str) or not names:
        raise InputError(f"A condition's folds are a list of one or more data sets, not {names!r}.")
    folds = [open_data(name, script_data, script_folder) for name in names]
    for (first, ours), (second, theirs) in combinations(zip(names, folds, strict=True), 2):
        if shared := shared_patients(ours.manifest, ["test"], theirs.manifest, "test"):
            raise InputError(
                f"The folds {first} and {second} share {len(shared)} test patients, who would count twice."
            )
    return folds


def _settings(sweep: SweepSpec, preset: str, tuned_by: SweepState | None) -> dict[str, Any]:
    recipe = sweep.recipe
    if tuned_by:  # the cycle follows this cell's own rungs
        return {name: value for name, value in winning_settings(tuned_by).items() if name != recipe.cycle}
    own, of_preset = (Space(recipe.config, entries).fixed for entries in (sweep.space, sweep.presets[preset].settings))
    return {**(recipe.paper or {}), **own, **of_preset}


def _bare(sweep: SweepSpec) -> SweepSpec:
    """A cell has one configuration, and leaves only scores."""
    return replace(sweep, recipe=replace(sweep.recipe, paper=None, baselines=(), inference=None, figures=None))
