"""How a registered model runs a user's ICU network, and which of its outputs predicts the outcome."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from medsweep_datasets import InputError
from medsweep_datasets.icu.horizon import default_horizon
from medsweep_datasets.icu.stays import Stays, load_stays
from medsweep_models.own.data.arrays import ArrayExamples
from medsweep_models.own.icu.causal import is_for_each_step, steps_of
from medsweep_models.own.icu.layout import Located, locate
from medsweep_models.own.icu.scored_output import is_best_at, scored_output
from medsweep_models.own.icu.wrapper import outputs_of_steps
from medsweep_models.own.inputs import arguments, batch_shape, leaves
from medsweep_models.own.parts import named
from medsweep_models.own.trial import ModuleTrial


@dataclass
class Served:
    trial: ModuleTrial

    @cached_property
    def examples(self) -> ArrayExamples:
        validation = self.trial.examples("validation")
        assert isinstance(validation, ArrayExamples)
        return validation

    @cached_property
    def stays(self) -> Stays:
        return load_stays(self.trial.data, "validation")

    @cached_property
    def located(self) -> Located:
        inputs = [*arguments(self.trial.model.network, self.examples.tensors[0]).values()]
        if found := locate(self.stays, self.examples.patients, inputs):
            return found
        variables, static = self.stays.values.shape[1], self.stays.static.shape[1]
        raise InputError(
            f"With raw_units, {named('examples', self.trial.parts.examples)} must give windows of the shards as they "
            f"are: `values` of (N, steps, {variables}) and, apart or side by side, any of `observed` and `static` "
            f"({static} columns). It gave {batch_shape(inputs)}, which no stay has. Derive other inputs in the network."
        )

    @cached_property
    def output_shape(self) -> torch.Size:
        with torch.no_grad():
            return self.trial.served_network()(self.examples.rows(slice(2)).inputs).shape[1:]

    @property
    def window(self) -> int:
        return steps_of(self.examples.tensors[0])

    @property
    def is_per_step(self) -> bool:
        return is_for_each_step(torch.empty(0, *self.output_shape), self.window)

    @property
    def channels(self) -> int:
        return self.output_shape.numel() // (self.window if self.is_per_step else 1)

    @property
    def horizon(self) -> int:
        return default_horizon(self.trial.data) if self.examples.labels is None else self.window

    @property
    def settings(self) -> dict[str, Any]:
        return {"inputs": self.located.layout, "is_per_step": self.is_per_step, "window": self.window}

    @cached_property
    def scored(self) -> tuple[int, list[float]] | None:
        """The step and the channels' weights of the output that was scored as a stay's risk."""
        steps = self.window if self.is_per_step else 1
        found = scored_output(self.trial.parts, self.trial.data, self.examples, self.output_shape, steps)
        return found and (found[0] + self.window - steps, found[1])

    @cached_property
    def prediction(self) -> list[float] | None:
        """The channels' weights in the network's own log-odds or number for the data's outcome, if it gives one."""
        if not (outcome := self.stays.outcome):
            return None
        if outcome.is_binary_per_stay:
            return self.scored[1] if self.scored and self.scored[0] == self.window - 1 else None
        return [1.0] if self._target is not None and not self.predicts_otherwise else None

    @cached_property
    def predicts_otherwise(self) -> bool:
        """Whether its one output stands for a number's logarithm, say, and not for that number."""
        is_number = self.stays.outcome and self.stays.outcome.kind != "binary" and self._target is not None
        return bool(is_number) and not is_best_at(self.trial, self.examples, self._target, self.output_shape)

    @torch.no_grad()
    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        """At each step of one stay's `step_inputs`, as the registered model will give them."""
        network, device = self.trial.model.network.eval(), self.trial.device

        def run(*arrays: np.ndarray) -> np.ndarray:
            return network(*(torch.from_numpy(array).to(device) for array in arrays)).cpu().numpy()

        return outputs_of_steps(run, self.settings, inputs, np.arange(len(inputs)))

    @cached_property
    def _target(self) -> Any:
        """The one that is the outcome of the stay, of each of a window's steps or of its last, for a single output."""
        if self.channels != 1 or not self.stays.outcome:
            return None
        if not self.stays.outcome.per_step:
            return self.examples.labels
        places, rows = [*self.located.rows], np.stack([*self.located.rows.values()])
        labels = np.where(rows < 0, np.nan, self.stays.labels[rows])
        for target in leaves(self.examples.tensors[1:]):
            given = target[places].reshape(len(places), -1).float().cpu().numpy()
            is_known = ~np.isnan(own := labels[:, -given.shape[1] :])
            if given.shape == own.shape and is_known.any() and np.allclose(given[is_known], own[is_known]):
                return target
        return None
