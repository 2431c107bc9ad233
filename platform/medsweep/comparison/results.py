"""A method's test scores under one condition, over its folds and seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from medsweep.comparison.cells import Cell
from medsweep.errors import SweepError
from medsweep.journal.facts import GIVEN
from medsweep.journal.state import SweepState
from medsweep.storage.layout import sweep_folder
from medsweep.storage.results import load_score
from medsweep_datasets.shards.units import unit_of
from medsweep_models import Objective, Score
from medsweep_models.metrics.resampling import NoResamples, Resamples, over_folds, resample


@dataclass(frozen=True)
class Result:
    objectives: Sequence[Objective]
    folds: Sequence[Sequence[Score]]  # each fold's seeds
    unit: str = "patients"
    _resamples: dict[str, Resamples | NoResamples] = field(default_factory=dict, init=False)

    def by_run(self, measure: str) -> list[float]:
        """For each fold and seed. Empty unless every run has it."""
        values = [float(score.metrics.get(measure, math.nan)) for seeds in self.folds for score in seeds]
        return values if all(map(math.isfinite, values)) else []

    def by_seed(self, measure: str) -> list[float]:
        """Each seed's mean over folds. Folds share their seeds, and so a seed's luck: its runs count as one."""
        return [fmean(score.metrics[measure] for score in runs) for runs in zip(*self.folds, strict=True)]

    def resamples(self, measure: str) -> Resamples | NoResamples:
        if measure not in self._resamples:
            objective = next((known for known in self.objectives if known.name == measure), Objective(measure, "max"))
            self._resamples[measure] = over_folds([resample(objective, seeds, self.unit) for seeds in self.folds])
        return self._resamples[measure]


def result_of(folds: Sequence[tuple[Cell, SweepState]], measures: Sequence[str | Objective]) -> Result:
    objectives = [*(one for one in measures if isinstance(one, Objective)), *folds[0][0].plan.recipe.objectives]
    unit = unit_of(folds[0][0].plan.data.manifest)
    return Result(objectives, [_test_scores(cell, state) for cell, state in folds], unit)


def _test_scores(cell: Cell, state: SweepState) -> list[Score]:
    """With the exact scores among their metrics."""
    budget, scores = cell.plan.budget, []
    for trial in state.confirmations[GIVEN][: budget.seeds]:
        if (score := load_score(sweep_folder(state.created.name), trial.id, "test")) is None:
            raise SweepError(f"The test scores of {trial.id} are gone from {sweep_folder(state.created.name)}.")
        for untrained in (False, True):
            if measured := trial.measured("test", budget.exact_rows, untrained):
                score.metrics.update({name + "_untrained" * untrained: v for name, v in measured.metrics.items()})
        scores.append(score)
    return scores
