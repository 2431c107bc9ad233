from collections.abc import Sequence

import torch

from medsweep_models.protocols.recipe import Objective
from medsweep_models.protocols.trial import Score

RESAMPLES = 1000


def patient_interval(objective: Objective, seeds: Sequence[Score]) -> list[float] | None:
    """The 95% percentile bootstrap interval, over patients, of the objective's mean over seeds.

    Every call draws the same resamples. One on which the objective is undefined, as AUROC is with no
    deaths, is left out. None if the scores hold nothing to resample.
    """
    columns = seeds[0].per_patient
    if not columns or (objective.statistic is None and objective.name not in columns):
        return None
    statistic = objective.statistic or (lambda patients: patients[objective.name].double().nanmean(-1))
    patients = len(next(iter(columns.values())))
    resamples = torch.randint(patients, (RESAMPLES, patients), generator=torch.Generator().manual_seed(0))
    by_seed = [
        statistic({name: torch.as_tensor(column).cpu()[resamples] for name, column in score.per_patient.items()})
        for score in seeds
    ]
    means = torch.stack(by_seed).double().mean(0)
    means = means[means.isfinite()]
    return means.quantile(means.new_tensor([0.025, 0.975])).tolist() if len(means) else None
