"""From a sweep's declaration and its options to a plan."""

import math
from collections.abc import Sequence
from dataclasses import replace

from medsweep.console import say
from medsweep.data.resolve import open_data
from medsweep.data.waiting import waiting
from medsweep.plan.options import Invocation, Options, parse_duration
from medsweep.plan.parent import Parent, require_unseen_test
from medsweep.plan.plan import Plan
from medsweep.plan.spec import SweepSpec
from medsweep.search.schedulers import SCHEDULERS
from medsweep.search.searchers import SEARCHES
from medsweep.space.assignments import parse_assignments
from medsweep.space.budget import Budget
from medsweep.space.configs import make_config
from medsweep.space.goal import Bound
from medsweep.space.space import Space
from medsweep.storage.layout import storage_root
from medsweep.storage.mistakes import mistakes_named
from medsweep_datasets import InputError, Shards
from medsweep_datasets.shards.own_data import OwnData
from medsweep_models import Objective, Recipe

DEFAULT_SEARCH, DEFAULT_SCHEDULER = "gp", "delayed"


def make_plan(
    sweep: SweepSpec, options: Options, invocation: Invocation | None = None, parent: Parent | None = None
) -> Plan:
    """`parent` is the sweep's pretrained model, which only the driver can load."""
    recipe, invocation = sweep.recipe, invocation or Invocation()
    objectives = [known.name for known in recipe.objectives]
    if options.objective not in (None, *objectives):
        raise InputError(
            f"{recipe.name} ranks on {' or '.join(objectives)}, not {options.objective!r}. "
            "A loss is never an objective: it contains the weights being swept."
        )
    time_limit = None if options.time_limit is None else parse_duration(options.time_limit)
    stall_limit = None if options.stall_limit is None else parse_duration(options.stall_limit, "--stall-limit")
    budget = sweep.budget(options.preset).overridden(
        trials=options.trials, steps=options.steps, seeds=options.confirm, exact_rows=options.exact_rows
    )
    if options.folds and not budget.seeds:
        budget = replace(budget, seeds=1)
    entries = {**sweep.space, **budget.settings, **parse_assignments(recipe.config, options.set or ())}
    if recipe.cycle:
        budget = _in_whole_cycles(budget, recipe.cycle, entries.setdefault(recipe.cycle, budget.rungs[0]))
    space, data = Space(recipe.config, entries), sweep.data if options.data is None else options.data
    if sweep.data is None:
        shards = _own_data(recipe, space, data)
    else:
        shards = waiting(data if isinstance(data, Shards) else open_data(str(data), sweep.data, invocation.folder))
    pretrained = parent and parent.for_data(shards)
    notes = [require_unseen_test(parent, shards.manifest), *pretrained.notes] if parent and pretrained else []
    workers = None if options.pack else options.workers or sweep.workers
    search, scheduler = options.search or sweep.search, options.scheduler or sweep.scheduler
    return Plan(
        script=invocation.script.stem if invocation.script else recipe.name,
        recipe=recipe.given(steps=budget.steps, pretrained=pretrained),
        data=shards,
        data_request=None if isinstance(data, Shards | None) else str(data),
        space=space,
        objective=_available(recipe.objectives, options.objective, shards),
        budget=budget,
        preset=sweep.budget(options.preset),
        bounds=sorted({*map(Bound.of, options.require or ())}, key=str),
        search=search or DEFAULT_SEARCH,
        scheduler=_scheduler(scheduler, search),
        by_default=[key for key, chosen in (("search", search), ("scheduler", scheduler)) if not chosen],
        seed=options.seed,
        workers=1 if workers and options.in_process else workers,
        time_limit=time_limit,
        stall_limit=stall_limit,
        options=options,
        invocation=invocation,
        declared=recipe,
        parent=parent,
        parent_notes=notes,
        preset_name=options.preset or sweep.default_preset,
    )


def _own_data(recipe: Recipe, space: Space, requested: object) -> Shards:
    """Read under the fixed settings, since any may say where the files are."""
    if requested is not None:
        raise InputError("This sweep's recipe reads its own files, so --data does not apply.")
    if not recipe.survey:
        raise InputError(f"{recipe.name} trains on shards, so give Sweep a data set in place of None.")
    try:
        config = make_config(recipe.config, space.fixed)
    except InputError:  # they may need a swept one
        config = recipe.config()
    say("Reading each split's patients")
    with mistakes_named(storage_root()):
        found = recipe.survey(config)
    if isinstance(found, OwnData) and found.unread:
        say(
            f"A sample identifies the data. If any of the other {found.unread:,} examples change, give a new --name"
            " and --no-reuse."
        )
    return found


def _scheduler(name: str | None, search: object) -> str:
    is_tunes = not isinstance(search, str | None)
    if not is_tunes and search not in (None, *SEARCHES):
        raise InputError(f"The search is {', '.join(SEARCHES)} or a Ray Tune Searcher, not {search!r}.")
    if name not in (None, *SCHEDULERS):
        raise InputError(f"The scheduler is one of {', '.join(SCHEDULERS)}, not {name!r}.")
    if is_tunes and name not in (None, "stopping"):
        raise InputError(f"{type(search).__name__} learns from trials as they end, so it needs --scheduler stopping.")
    return name or ("stopping" if is_tunes else DEFAULT_SCHEDULER)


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
