"""Modularity (Ridgeway and Mozer, 2018)."""

import numpy as np
from numpy.typing import ArrayLike

from medsweep_models.metrics.concepts import Groups, scored_columns
from medsweep_models.metrics.mutual_information import mutual_information
from medsweep_models.metrics.rows import Rows


def modularity(codes: ArrayLike, factors: ArrayLike, *, groups: Groups | None = None) -> float:
    """How nearly each code tells of one factor alone."""
    rows = Rows.checked(codes, factors)
    return modularity_from_information(scored_columns(mutual_information(rows), rows.varying, groups))


def modularity_from_information(information: np.ndarray) -> float:
    """mean_j 1 - (Σ_f I_jf² - M_j) / (M_j (F - 1)), with M_j = max_f I_jf². A code with M_j = 0 scores 0."""
    squares = information[information.any(1)] ** 2
    largest = squares.max(1)
    scores = 1 - (squares.sum(1) - largest) / (largest * (information.shape[1] - 1))
    return float(scores.sum() / len(information))
