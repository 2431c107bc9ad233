from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from medsweep_datasets import InputError
from medsweep_datasets.shards.manifest import Split

State = dict[str, Tensor]

MOST_ENTRIES = 400  # of a metric that is an array, such as a confusion matrix of 20 classes


@dataclass(frozen=True)
class Score:
    """`metrics` go to MLflow. `per_patient` stays in storage, and has a value for each entry of `patients`.

    A metric may be given as an array, such as each class's Dice. `dice` then becomes `dice_0`, `dice_1` and so on.
    A patient with several stays or scans may have an entry for each. Intervals resample them together.
    `task` is a sentence, with no full stop, on what was predicted and in how many.
    """

    metrics: dict[str, float]
    patients: Sequence[str] = ()
    per_patient: dict[str, Tensor] = field(default_factory=dict)
    task: str = ""

    def __post_init__(self) -> None:
        entries = (entry for name, value in self.metrics.items() for entry in _entries(name, value))
        object.__setattr__(self, "metrics", dict(entries))


def _entries(name: str, value: Any) -> list[tuple[str, float]]:
    array = value.detach().double().cpu().numpy() if isinstance(value, Tensor) else np.asarray(value)
    if array.dtype.kind not in "biuf" or array.size > MOST_ENTRIES:
        raise InputError(f"The metric {name} must be a number, or an array of up to {MOST_ENTRIES} numbers.")
    if array.size == 1:
        return [(name, value if isinstance(value, int | float) else array.item())]
    return [("_".join([name, *map(str, place)]), float(entry)) for place, entry in np.ndenumerate(array)]


def joined(scores: Sequence[Score]) -> Score:
    """Of different patients. It has no metrics, which must be computed again."""
    columns = {name: torch.cat([score.per_patient[name] for score in scores]) for name in scores[0].per_patient}
    return Score({}, [patient for score in scores for patient in score.patients], columns)


class Trial(Protocol):
    """One model in training. What it does must depend only on its configuration, seed and data.

    One that computes in another precision than float32 says so in an attribute `dtype`.
    One that may compile its step names the path in use, such as "CUDA graph", in an attribute `step_path`.
    """

    def step(self) -> Mapping[str, Tensor | float]:
        """Make one update, and return each loss term. A term that is not finite ends the trial.

        A term may be in only some steps, as after a warm-up or in every fifth.
        A trial that has stopped early returns no terms, and is still scored at its remaining rungs.
        """

    def score(self, split: Split) -> Score:
        """Every objective of the recipe. Scoring must leave training as it was."""

    def state(self) -> State:
        """All that `load` needs to go on as if never stopped: weights, optimiser, step count."""

    def load(self, state: State) -> None: ...
