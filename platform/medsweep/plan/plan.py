import hashlib
import re
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from medsweep.plan.options import Invocation, Options
from medsweep.plan.parent import Parent
from medsweep.plan.source import Source, source_of
from medsweep.space.budget import Budget
from medsweep.space.configs import Values, config_values, make_config
from medsweep.space.goal import Bound, Goal
from medsweep.space.seeds import draws_seed
from medsweep_datasets import InputError, Shards
from medsweep_models import Objective, Recipe

if TYPE_CHECKING:  # workers import this module, and Ray Tune would cost each of them seconds
    from ray.tune.search import Searcher

    from medsweep.search.drawing import Sample
    from medsweep.space.space import Space

SAMPLED_CONFIGS = 32  # that the checks before training look at

_MOST_CHOICES = 8  # a setting with more values is taken for a range
_LONGEST_MODEL_NAME = 256  # of MLflow's column


@dataclass(frozen=True)
class Plan:
    """One run of a sweep, with every choice made: its declaration after the options, and its data opened."""

    script: str  # starts the sweep's default name
    recipe: Recipe
    data: Shards
    data_request: str | None  # as `--data` takes it
    space: "Space"
    objective: Objective
    budget: Budget
    preset: Budget  # before the options
    bounds: Sequence[Bound]
    search: "str | Searcher"
    scheduler: str
    by_default: Sequence[str]  # which of those two nobody chose
    seed: int
    workers: int | None  # devices for each trial, under Ray Train
    time_limit: float | None  # in seconds
    stall_limit: float | None
    options: Options
    invocation: Invocation
    continues: str | None = None  # a finished sweep with fewer steps
    declared: Recipe | None = None  # the recipe before it was given its steps and its pretrained model
    parent: Parent | None = None
    parent_notes: Sequence[str] = ()
    preset_name: str = "full"

    @cached_property
    def source(self) -> Source:
        find = self.recipe.loaded_weights
        weights = find([*self.configs_of_each_choice(with_numbers=True).values()], copy(self.data)) if find else ()
        return source_of(self.declared or self.recipe, weights)

    def configs_of_each_choice(self, with_numbers: bool = False) -> dict[str, Any]:
        """By a label, configurations that between them take each of the space's choices."""
        configs, chosen, seen = [*map(self.sample_config, range(SAMPLED_CONFIGS))], dict[str, Any](), set[str]()
        all_values = [*map(config_values, configs)]
        few = {name for name in self.space.swept if len({repr(one[name]) for one in all_values}) <= _MOST_CHOICES}
        for config, values in zip(configs, all_values, strict=True):
            names = (n for n in self.space.swept if isinstance(values[n], str | bool) or (with_numbers and n in few))
            if not seen.issuperset(choices := [f"{name}={values[name]}" for name in names]) or not chosen:
                chosen[" ".join([self.recipe.name, *(["with"] if choices else []), *choices])] = config
                seen.update(choices)
        return chosen

    @property
    def goal(self) -> Goal:
        return Goal(self.objective.name, self.objective.direction, self.bounds)

    @property
    def warm_start(self) -> list[str]:
        return sorted({*map(str, self.options.warm_start or ())})

    @property
    def may_forgo_gpu(self) -> bool:
        """Whether to train on the CPU beside a GPU that is unusable. Any sweep but a quick one could take weeks."""
        return self.preset_name == "quick" and self.options.device == "auto"

    @property
    def test(self) -> bool:
        return not self.options.no_test

    @property
    def model_name(self) -> str:
        if self.options.model_name:
            return self.options.model_name
        task = [
            f"{name}-{value:g}" if isinstance(value, float) else f"{name}-{value}"
            for name, value in self.space.fixed.items()
            if name in self.recipe.task and value != getattr(self.recipe.config, name, None)
        ]
        return _registrable("-".join([self.recipe.name, self.data.manifest.name, *task]))

    @property
    def paper_values(self) -> Values | None:
        """The published settings, on this sweep's task and where its objective can compare them."""
        if self.recipe.paper is None:
            return None
        try:
            values = {**self.space.fixed, **self.recipe.paper, **self.compared_at}
            return config_values(make_config(self.recipe.config, values))
        except InputError:
            if self.compared_at:
                return None  # such as four length scales on two channels
            raise

    @property
    def confirming_trials(self) -> int:
        """At most."""
        budget = self.budget
        has_paper = self.recipe.paper is not None
        candidates = min(budget.finalists + len(self.warm_start), budget.trials or 1) + has_paper
        if self.options.folds:
            return candidates * self.options.folds + (1 + has_paper) * budget.seeds
        return candidates * budget.seeds

    @property
    def compared_at(self) -> Values:
        return {name: getattr(self.sample_config(0), name) for name in self.objective.compared_at}

    @property
    def draws_seed(self) -> int:
        return draws_seed(self.seed, self.space.describe(), self.warm_start)

    @cached_property
    def sample(self) -> "Sample":
        from medsweep.search.drawing import Sample

        return Sample(self.space, self.validated, self.draws_seed)

    def sample_config(self, number: int) -> Any:
        return make_config(self.recipe.config, self.sample.config(number))

    def validated(self, settings: Values) -> Values:
        """The whole configuration. Raises InputError unless it can train and be scored in this sweep."""
        recipe, config = self.recipe, make_config(self.recipe.config, settings)
        for check in filter(None, (recipe.check, self.objective.check)):
            check(config, self.data)
        if recipe.check_workers and self.workers:
            recipe.check_workers(config, self.workers)
        return config_values(config)


def _registrable(name: str) -> str:
    """A name that MLflow takes, and that a `models:/` URI can hold. If it must change, a digest keeps tasks apart."""
    if len(name) <= _LONGEST_MODEL_NAME and not re.search(r"[/:@?#%\\]", name):
        return name
    return f"{re.sub(r'[^A-Za-z0-9_.-]+', '_', name)[:80]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
