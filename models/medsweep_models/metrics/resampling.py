"""The resampling of whole patients that every interval and test is made from."""

import zlib
from collections import UserDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from medsweep_models.protocols.recipe import Objective
from medsweep_models.protocols.trial import Score

RESAMPLES = 1000
# Below these, intervals miss too often: see benchmarks/coverage.py.
LEAST_PATIENTS = 10
LEAST_WITH_OUTCOMES, LEAST_OF_EACH_OUTCOME = 45, 15

_LEAST_EFFECTIVE_PATIENTS = 5
_MOST_UNDEFINED = 0.01
_JACKKNIFE_GROUPS = 200
_ENTRIES_AT_ONCE = 2**21

Columns = Mapping[str, Tensor]
Statistic = Callable[[Columns], Tensor]


@dataclass(frozen=True)
class Resamples:
    """A model's score on bootstrap resamples of its patients.

    scores: (seeds, resamples).
    influence: how far each patient, or each group of a large sample's, moves the mean over seeds.
    patients: their effective number (Kish's), which is lower where some have more entries than others.
    """

    scores: Tensor
    influence: Tensor
    patients: float
    folds: int = 1

    @property
    def degrees(self) -> float:
        return self.patients - self.folds

    @property
    def widening(self) -> float:
        """Resamples spread less than new samples would, by this factor: Bessel's correction."""
        return (self.patients / self.degrees) ** 0.5


@dataclass(frozen=True)
class NoResamples:
    """Why a score was not resampled. One that is not `per_patient`, such as DCI, would not be on any sample."""

    reason: str
    per_patient: bool = True


def statistic_of(objective: Objective) -> Statistic:
    return objective.statistic or (lambda entries: entries[objective.name].double().nanmean(-1))


def resample(objective: Objective, seeds: Sequence[Score], unit: str = "patients") -> Resamples | NoResamples:
    """Draws patients with replacement, each with all of their entries. `unit` is what a reason calls them.

    The draws depend only on the set of ids. So two models on the same patients are paired, whatever the order or
    number of their entries, and two folds are independent.
    """
    if not all(score.per_patient and (objective.statistic or objective.name in score.per_patient) for score in seeds):
        return NoResamples(f"the score has no value for single {unit}", per_patient=False)
    statistic = statistic_of(objective)
    by_seed = [_columns_read(statistic, score.per_patient) for score in seeds]
    entries = len(next(iter(by_seed[0].values())))
    owners = seeds[0].patients if len(seeds[0].patients) else range(entries)
    if len(owners) != entries or any(list(score.patients) != list(seeds[0].patients) for score in seeds):
        return NoResamples("the scores do not have one id for each value, alike for every seed")
    ids, places = np.unique([str(owner) for owner in owners], return_inverse=True)
    patient_of = torch.from_numpy(places)

    sizes = min((_scored_entries(columns, patient_of) for columns in by_seed), key=len)
    outcomes = [n for columns in by_seed for column in columns.values() for n in _with_each_outcome(column, patient_of)]
    if outcomes and (len(sizes) < LEAST_WITH_OUTCOMES or min(outcomes) < LEAST_OF_EACH_OUTCOME):
        least = f"{LEAST_WITH_OUTCOMES} {unit} with {LEAST_OF_EACH_OUTCOME} of each outcome"
        return NoResamples(
            f"it takes {least}, and this sample has {len(sizes):,}, with {min(outcomes):,} of the rarer outcome"
        )
    if len(sizes) < LEAST_PATIENTS:
        return NoResamples(f"it takes {LEAST_PATIENTS} {unit}, and this sample has {len(sizes)}")
    if (effective := sizes.sum().item() ** 2 / sizes.square().sum().item()) < _LEAST_EFFECTIVE_PATIENTS:
        return NoResamples(f"a few {unit} hold most of the scored values")

    counts = torch.cat([_bootstrap_counts(ids.tolist()), _jackknife_counts(len(ids))])
    values = _evaluate(statistic, by_seed, counts, patient_of)
    scores, left_out = values[:, :RESAMPLES], values[:, RESAMPLES:].mean(0)
    if (undefined := 1 - scores.isfinite().all(0).double().mean().item()) > _MOST_UNDEFINED:
        return NoResamples(f"the score is undefined on {undefined:.0%} of the resampled sets of {unit}")
    return Resamples(scores, (left_out.nanmean() - left_out).nan_to_num(0, 0, 0), effective)


def over_folds(folds: Sequence[Resamples | NoResamples]) -> Resamples | NoResamples:
    """The mean over folds for each seed, with every fold's patients resampled among themselves."""
    found = []
    for fold in folds:
        if isinstance(fold, NoResamples):
            return fold
        found.append(fold)
    return Resamples(
        scores=torch.stack([fold.scores for fold in found]).mean(0),
        influence=torch.cat([fold.influence for fold in found]) / len(found),
        patients=sum(fold.patients for fold in found),
        folds=len(found),
    )


class _Reads(UserDict):
    """Remembers which of its keys were looked up."""

    def __init__(self, columns: Columns) -> None:
        self.names: set[str] = set()
        super().__init__(columns)

    def __getitem__(self, name: str) -> Tensor:
        self.names.add(name)
        return super().__getitem__(name)


def _columns_read(statistic: Statistic, per_patient: Columns) -> Columns:
    """A score has columns for all of its metrics, and those of the others say nothing of this one's sample."""
    columns = {name: torch.as_tensor(column).detach().cpu() for name, column in per_patient.items()}
    reads = _Reads({name: torch.stack([column, column]) for name, column in columns.items()})
    statistic(reads)
    return {name: column for name, column in columns.items() if name in reads.names} or columns


def _scored_entries(columns: Columns, patient_of: Tensor) -> Tensor:
    """How many entries with a value each patient has, for those who have any."""
    defined = [(~column.isnan()).unsqueeze(-1).flatten(1).any(1) for column in columns.values()]
    return patient_of[torch.stack(defined).any(0)].unique(return_counts=True)[1]


def _with_each_outcome(column: Tensor, patient_of: Tensor) -> list[int]:
    """The numbers of patients with a yes and with a no, if the column holds booleans, or both ones and zeros."""
    yes, no = column == 1, column == 0
    is_outcome = column.dtype == torch.bool or bool(yes.any() and no.any() and (yes | no | column.isnan()).all())
    return [len(patient_of[has].unique()) for has in (yes, no)] if is_outcome and column.ndim == 1 else []


def _bootstrap_counts(ids: Sequence[str]) -> Tensor:
    """How often each patient is in each resample: (resamples, patients)."""
    generator = torch.Generator().manual_seed(zlib.crc32("\n".join(ids).encode()))
    drawn = torch.randint(len(ids), (RESAMPLES, len(ids)), generator=generator)
    counts = torch.zeros(drawn.shape, dtype=torch.int32)
    return counts.scatter_add_(1, drawn, counts.new_ones(()).expand_as(counts))


def _jackknife_counts(patients: int) -> Tensor:
    """Each row leaves one patient out or, so that the cost is not quadratic, one group of them."""
    groups = min(patients, _JACKKNIFE_GROUPS)
    return (torch.arange(patients) % groups != torch.arange(groups)[:, None]).int()


def _evaluate(statistic: Statistic, by_seed: Sequence[Columns], counts: Tensor, patient_of: Tensor) -> Tensor:
    """The statistic on each row of `counts`: (seeds, rows).

    Patients differ in their number of entries, so rows differ in length. Padding would be wrong for a statistic
    that we know nothing of, so it is called once for the rows of each length.
    """
    entries = np.arange(len(patient_of))
    lengths = (counts * patient_of.bincount().int()).sum(1)
    values = torch.empty(len(by_seed), len(counts), dtype=torch.float64)
    for length in lengths.unique().tolist():
        for rows in (lengths == length).nonzero()[:, 0].split(max(1, _ENTRIES_AT_ONCE // length)):
            repeats = counts[rows].index_select(1, patient_of).flatten()
            taken = torch.from_numpy(np.tile(entries, len(rows)).repeat(repeats.numpy()))
            for seed, columns in enumerate(by_seed):
                batch = {name: c.index_select(0, taken).unflatten(0, (len(rows), -1)) for name, c in columns.items()}
                values[seed, rows] = statistic(batch).double().reshape(len(rows))
    return values
