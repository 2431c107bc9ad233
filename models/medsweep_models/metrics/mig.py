"""The mutual information gap (Chen, Li, Grosse and Duvenaud, 2018)."""

import numpy as np
from numpy.typing import ArrayLike

from medsweep_models.metrics.mutual_information import entropy, mutual_information
from medsweep_models.metrics.rows import Rows


def mig(codes: ArrayLike, factors: ArrayLike) -> float:
    """mean_f (the largest - the second largest of I(code j; factor f)) / H(factor f)"""
    rows = Rows.checked(codes, factors)
    second, largest = np.sort(mutual_information(rows)[:, rows.varying], axis=0)[-2:]
    return float(np.mean((largest - second) / [entropy(factor) for factor in rows.factors.T[rows.varying]]))
