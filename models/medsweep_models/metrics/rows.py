"""What the disentanglement metrics take: a row of Z codes and F factors for each observation."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Rows:
    codes: np.ndarray  # (rows, Z)
    factors: np.ndarray  # (rows, F)

    @classmethod
    def checked(cls, codes: ArrayLike, factors: ArrayLike) -> "Rows":
        codes, factors = checked_matrix("codes", codes), checked_matrix("factors", factors)
        if len(codes) != len(factors):
            raise ValueError(f"There are {len(codes)} rows of codes and {len(factors)} of factors.")
        if (factors % 1).any():
            raise ValueError("factors must be whole numbers. Put measurements in classes first, as with numpy.trunc.")
        return cls(codes, factors.astype(np.int64))

    def held_out(self, codes: ArrayLike, factors: ArrayLike) -> "Rows":
        test = Rows.checked(codes, factors)
        if (found := test._columns) != self._columns:
            raise ValueError(f"The test rows have {found}, and the training rows {self._columns}.")
        return test

    @property
    def varying(self) -> np.ndarray:
        """Which factors can be scored: (F,). A constant one has nothing to predict."""
        varying = (self.factors != self.factors[0]).any(0)
        if varying.sum() < 2:
            raise ValueError(f"Two or more factors must vary over the rows, not {varying.sum()}.")
        return varying

    @property
    def _columns(self) -> str:
        return f"{self.codes.shape[1]} codes and {self.factors.shape[1]} factors"


def checked_matrix(name: str, values: ArrayLike) -> np.ndarray:
    matrix = np.asarray(values, np.float64)
    if matrix.ndim != 2 or min(matrix.shape) < 2:
        raise ValueError(f"{name} must be a matrix of two or more rows and columns, and has the shape {matrix.shape}.")
    if not np.isfinite(matrix).all():
        raise ValueError(f"{name} has a value that is not finite, in row {np.argwhere(~np.isfinite(matrix))[0, 0]}.")
    return matrix
