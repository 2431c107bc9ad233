"""A sweep's trial as an ordinary Ray Tune trainable."""

import math
from typing import Any

from ray import tune

from medsweep.plan.plan import Plan
from medsweep.space.configs import make_config
from medsweep.storage.checkpoints import latest_checkpoint, save_checkpoint
from medsweep.storage.layout import open_folder
from medsweep.workers.devices import local_device
from medsweep.workers.packs import lone_pack
from medsweep_models.protocols.pack import NOT_GIVEN
from medsweep_models.training.precision import without_tf32

_KEY = "trial"


def trainable_for(plan: Plan) -> type[tune.Trainable]:
    class SweepTrial(tune.Trainable):
        def setup(self, config: dict[str, Any]) -> None:
            self._config = make_config(plan.recipe.config, plan.space.values(config))
            with without_tf32():
                self._pack = lone_pack(plan, self._config, local_device("auto"))
            self._pack.add(_KEY, self._config, plan.seed, None)
            self._steps = 0

        def reset_config(self, new_config: dict[str, Any]) -> bool:
            self.setup(new_config)
            return True

        def step(self) -> dict[str, Any]:
            steps = min(plan.budget.first_rung, plan.budget.steps - self._steps)
            with without_tf32():
                losses = self._pack.train(steps)[_KEY]
                metrics = self._pack.score([_KEY], "validation")[0].metrics
            self._steps += steps
            if not (
                all(values.isfinite().all() for values in losses.values())
                and math.isfinite(metrics[plan.objective.name])
            ):
                # As an error, because ASHA never stops a NaN.
                raise FloatingPointError(f"The trial diverged by step {self._steps}.")
            last_losses = {term: float(values[values != NOT_GIVEN][-1]) for term, values in losses.items()}
            return {**last_losses, **metrics, "step": self._steps, "done": self._steps >= plan.budget.steps}

        def save_checkpoint(self, checkpoint_dir: str) -> None:
            save_checkpoint(open_folder(checkpoint_dir), _KEY, self._steps, self._pack.state(_KEY))

        def load_checkpoint(self, checkpoint: Any) -> None:
            self._steps, state = latest_checkpoint(open_folder(checkpoint), _KEY, math.inf)
            self._pack.remove(_KEY)
            self._pack.add(_KEY, self._config, plan.seed, state)

    return SweepTrial
