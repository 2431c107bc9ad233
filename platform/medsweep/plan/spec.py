from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ray.tune.search import Searcher

from medsweep.space.budget import Budget
from medsweep_datasets import InputError
from medsweep_models import Recipe


@dataclass(frozen=True)
class SweepSpec:
    """A study as its script declares it. `medsweep.Sweep` describes the fields, and adds the ways to run it."""

    recipe: Recipe
    data: str | None
    space: Mapping[str, Any]
    presets: Mapping[str, Budget]
    search: str | Searcher | None = None
    workers: int | None = None
    scheduler: str | None = None
    pretrained: Any = None

    @property
    def default_preset(self) -> str:
        return "full" if "full" in self.presets else next(iter(self.presets), "full")

    def budget(self, preset: str | None) -> Budget:
        preset = preset or self.default_preset
        if preset not in self.presets:
            raise InputError(f"There is no preset {preset!r}. This sweep has: {', '.join(self.presets)}.")
        return self.presets[preset]
