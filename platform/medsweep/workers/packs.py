"""Every trial trains in a pack: the recipe's own, or a pack of one around its plain trial."""

from collections.abc import Sequence
from typing import Any

import torch

from medsweep.errors import StorageError
from medsweep.plan.plan import Plan
from medsweep_datasets import Shards
from medsweep_datasets.folds import fold_of
from medsweep_datasets.shards.manifest import Split
from medsweep_models import Pack, Packing, Recipe, Score, Trial
from medsweep_models.protocols.pack import PLAIN_TRIAL, Losses, losses_of
from medsweep_models.protocols.trial import State
from medsweep_models.training.precision import PACK_TOLERANCE

Fold = tuple[int, ...] | None


def on_fold(data: Shards, fold: Fold) -> Shards:
    return data.cached(fold_of, *fold) if fold else data


class PackOfOne:
    dtype = torch.float32
    _key: str
    _trial: Trial

    def __init__(self, recipe: Recipe, data: Shards, device: torch.device) -> None:
        self._recipe, self._data, self._device = recipe, data, device

    def add(self, key: str, config: Any, seed: int, state: State | None) -> None:
        self._key, self._trial = key, self._recipe.build(config, self._data, seed, self._device)
        self.dtype = getattr(self._trial, "dtype", torch.float32)
        if state is not None:
            self._trial.load(state)

    def remove(self, key: str) -> None:
        del self._trial

    def train(self, steps: int) -> dict[str, Losses]:
        return {self._key: losses_of(self._trial.step, steps)}

    def score(self, keys: Sequence[str], split: Split) -> list[Score]:
        return [self._trial.score(split)]

    def state(self, key: str) -> State:
        return self._trial.state()

    def step_path(self, key: str) -> str:
        return getattr(self._trial, "step_path", PLAIN_TRIAL)


def lone_pack(plan: Plan, config: Any, device: torch.device, fold: Fold = None) -> Pack:
    """An empty pack that trains one trial as a worker would."""
    recipe, data = plan.recipe, on_fold(plan.data, fold)
    if recipe.packing and not plan.workers and not pack_disagreement(recipe, recipe.packing, config, data, device):
        return recipe.packing.build(config, data, device, True)
    return PackOfOne(recipe, data, device)


def pack_disagreement(recipe: Recipe, packing: Packing, config: Any, data: Shards, device: torch.device) -> str | None:
    """Why a recipe's pack cannot be trusted, if so. An edit to the readable model alone must not be ignored.

    Only the first step is compared: at a large learning rate, later ones part through rounding alone.
    """
    plain, pack = PackOfOne(recipe, data, device), packing.build(config, data, device, False)
    plain.add("check", config, 0, None)
    expected = plain.train(1)["check"]
    try:
        pack.add("check", config, 0, None)
        found = pack.train(1)["check"]
        tolerance = PACK_TOLERANCE[pack.dtype]
        for term, values in expected.items():
            # A trial that is blowing up says nothing of the pack.
            if values.isfinite().all() and not torch.allclose(found[term][0], values[0], tolerance, tolerance):
                return f"its {term} is {found[term][0]:g} where the plain trial's is {values[0]:g}"
    except StorageError:
        raise
    except Exception as error:  # whatever an edit broke
        return f"it raised {type(error).__name__}"  # for a log, where its text does not belong
    return None
