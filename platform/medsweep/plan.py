import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from medsweep.search.budget import Budget
from medsweep.search.configs import Values, config_values, make_config
from medsweep_datasets import InputError, Shards
from medsweep_models import Objective, Recipe

if TYPE_CHECKING:  # workers import this module, and Ray Tune would cost each of them seconds
    from ray.tune.search import Searcher

    from medsweep.search.space import Space

DeviceChoice = Literal["auto", "cpu", "cuda"]


@dataclass(frozen=True)
class Plan:
    """One run of a sweep: its script's declaration, after the command line."""

    script: str
    recipe: Recipe
    data: Shards
    space: "Space"
    objective: Objective
    budget: Budget
    search: "str | Searcher" = "random"
    seed: int = 0
    name: str | None = None
    given_model_name: str | None = None
    device: DeviceChoice = "auto"
    pack: int | None = None
    workers: int | None = None  # devices for each trial, under Ray Train
    max_devices: int | None = None
    time_limit: float | None = None  # in seconds
    retry_failed: bool = False
    test: bool = True
    resume_anyway: bool = False
    log_examples: bool = False

    def __post_init__(self) -> None:
        name = self.given_model_name
        if name is not None and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", name):
            raise InputError(f"--model-name takes up to 100 letters, digits, dots, - and _, not {name!r}.")

    @property
    def model_name(self) -> str:
        if self.given_model_name:
            return self.given_model_name
        task = [
            f"{name}-{value:g}" if isinstance(value, float) else f"{name}-{value}"
            for name, value in self.space.fixed.items()
            if name in self.recipe.task and value != getattr(self.recipe.config, name, None)
        ]
        return "-".join([self.recipe.name, self.data.manifest.name, *task])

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
        return (min(budget.finalists, budget.trials or 1) + (self.recipe.paper is not None)) * budget.seeds

    @property
    def compared_at(self) -> Values:
        return {name: getattr(self.sample_config(0), name) for name in self.objective.compared_at}

    def sample_config(self, number: int) -> Any:
        return make_config(self.recipe.config, self.space.values(self.space.random_draw(self.seed, number)))
