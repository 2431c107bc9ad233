from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from ray.tune import Trainable
from ray.tune.search import Searcher

from medsweep.cli.planning import make_plan, preset_budget
from medsweep.cli.script import run_script
from medsweep.search.budget import Budget
from medsweep.search.space import Space
from medsweep.stages.check import check
from medsweep.workers.trainable import trainable_for
from medsweep_models import Recipe


@dataclass(frozen=True)
class Sweep:
    """A study: a recipe, a data set, a space and its budgets.

    data: the default of `--data`.
    space: for each setting of the recipe's config, a `ray.tune` domain, a `PerChannel`, a `When` or a fixed value.
    presets: the choices of `--preset`. The default is "full", or else the first.
    search: "random", "tpe", or a Ray Tune `Searcher` made without a space.
    workers: the default of `--workers`. With none, trials train in Ray actors, fused if the recipe has a pack.
    """

    recipe: Recipe
    data: str
    space: Mapping[str, Any]
    presets: Mapping[str, Budget]
    search: str | Searcher = "random"
    workers: int | None = None

    def main(self) -> NoReturn:
        """Run as a command, with the flags in `sys.argv`."""
        run_script([self])

    @staticmethod
    def main_among(sweeps: Sequence["Sweep"]) -> NoReturn:
        """As `main`, for the sweep whose recipe `--model` names. The first is the default."""
        run_script(sweeps)

    def trainable(
        self, data: str | None = None, preset: str | None = None, steps: int | None = None, seed: int = 0
    ) -> type[Trainable]:
        """One trial for Ray's own `Tuner`. An iteration trains for the first rung's steps, then scores."""
        budget = preset_budget(self, preset).overridden(steps=steps)
        plan = make_plan(self, data or self.data, budget, seed=seed)
        check(plan)
        return trainable_for(plan)

    def param_space(self, preset: str | None = None) -> dict[str, Any]:
        """The space in Tune's own terms, to go with `trainable()` of the same preset."""
        return Space(self.recipe.config, {**self.space, **preset_budget(self, preset).settings}).for_tune()
