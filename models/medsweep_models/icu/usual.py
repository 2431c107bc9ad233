"""The limits beyond which a whole cohort is in other units than the training data, and not just sicker."""

import numpy as np

from medsweep_datasets import Shards
from medsweep_datasets.icu.scaling import FEWEST_PATIENTS, scaling_of
from medsweep_datasets.icu.stays import Stays, grid_of, load_stays
from medsweep_datasets.icu.unit_check import Usual

TAIL = 0.05
DEVIATIONS = 5
RATIO = 5  # a skewed variable in a smaller unit is still within a deviation or two of its mean

_ROUNDING = 1e-4


def usual_limits(data: Shards) -> Usual:
    """The means of each variable's lowest and highest patients, widened. None where too few patients have it."""
    stays, scaling, logged = data.cached(load_stays, "train"), scaling_of(data), grid_of(data).columns_scaled_by("log")
    patient_of_step = np.unique(stays.ids, return_inverse=True)[1].repeat(stays.lengths)
    usual: Usual = {"low": [], "high": []}
    for column, (mean, std) in enumerate(zip(scaling["mean"], scaling["std"], strict=True)):
        patients = np.sort(_patients_means(stays, patient_of_step, column))
        low = high = None
        if len(patients) >= FEWEST_PATIENTS:
            tail = max(FEWEST_PATIENTS, round(TAIL * len(patients)))
            # With the mean, which is 0 here, between them: it fills gaps.
            lowest, highest = min(patients[:tail].mean(), 0), max(patients[-tail:].mean(), 0)
            raw = mean + std * np.array([lowest, lowest - DEVIATIONS, highest + DEVIATIONS])
            lowest, low, high = (np.expm1(raw) if logged[column] else raw).tolist()
            # Where zero is a value that patients have, as of urine, no small one is far.
            is_zero = stays.observed[:, column] & (stays.values[:, column] <= _ROUNDING - mean / std)
            if lowest > 0 and len(patients) >= 2 * tail and len(np.unique(patient_of_step[is_zero])) < FEWEST_PATIENTS:
                low = max(low, lowest / RATIO)
        usual["low"].append(low)
        usual["high"].append(high)
    return usual


def _patients_means(stays: Stays, patient_of_step: np.ndarray, column: int) -> np.ndarray:
    """Of those in whom the variable was measured."""
    observed = stays.observed[:, column]
    patients = patient_of_step[observed]
    counts, totals = np.bincount(patients), np.bincount(patients, stays.values[observed, column])
    return totals[counts > 0] / counts[counts > 0]
