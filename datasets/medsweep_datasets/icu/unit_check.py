"""Whether stays are in the units that a model was trained on.

Registered models embed this file, so it imports only NumPy and the standard library.
"""

from collections.abc import Iterator

import numpy as np

from medsweep_datasets.icu.preprocessing import Grid

FEWEST_WRONG_VALUES = 3  # fewer may be slips
COHORT_STAYS = 10  # fewer may be sick patients, or detached sensors
WHOLE_COHORT = 0.9

Usual = dict[str, list[float | None]]  # "low" and "high" for each variable, in raw units


class UnitCheck:
    """Add each stay, then verify them all. Two things are refused:

    - variables that are mostly outside their declared range;
    - variables that are outside `usual` in nearly every stay of a cohort.
    """

    def __init__(self, grid: Grid, usual: Usual | None) -> None:
        self._variables, self._bounds = grid.variables, grid.bounds
        unknown: list[float | None] = [None] * len(grid.variables)
        self._usual = np.array([usual["low"], usual["high"]] if usual else [unknown, unknown], float)
        self._counts = np.zeros((7, len(grid.variables)), np.int64)

    def add(self, values: np.ndarray) -> None:
        """One stay's (rows, variables) as they were given, with NaN where nothing was measured."""
        with np.errstate(over="ignore"):
            values = np.sort(values.astype(np.float32), axis=0)
        (low, high), (usual_low, usual_high) = self._bounds, self._usual
        is_measured, is_outside = ~np.isnan(values), (values < low) | (values > high)
        measured, outside = is_measured.sum(0), is_outside.sum(0)
        # In any unit, a detached sensor gives zero or less, and one slip may be carried forward for hours.
        is_wrong, is_new = is_outside & (values > 0), is_measured.copy()
        is_new[1:] &= values[1:] != values[:-1]
        wrong = is_wrong.sum(0) * (2 * (is_wrong & is_new).sum(0) > is_new.sum(0))
        below, above = (2 * beyond.sum(0) > measured for beyond in (values < usual_low, values > usual_high))
        self._counts += np.array([measured, outside, wrong, measured > 0, outside > 0, below, above])

    def verify(self) -> None:
        """Raises ValueError. Its message holds none of the values, since it may end up in a log."""
        if faults := list(self._faults()):
            raise ValueError(
                f"These rows are not in the units that the model was trained on: {'; '.join(faults)}. "
                "Convert each to the unit in the model's card, and leave a cell empty where nothing was measured."
            )

    def _faults(self) -> Iterator[str]:
        measured, outside, wrong, stays, stays_outside, below, above = self._counts
        wrong = np.where(stays_outside >= COHORT_STAYS, outside, wrong)  # no accident befalls a whole cohort
        is_outside = 2 * wrong > measured
        is_outside &= wrong[is_outside].sum() >= FEWEST_WRONG_VALUES
        is_far = (stays >= COHORT_STAYS) & (np.maximum(below, above) >= WHOLE_COHORT * stays)
        for column in np.flatnonzero(is_outside | is_far):
            variable = self._variables[column]
            name = f"{variable.name} ({variable.unit})" if variable.unit else variable.name
            if is_outside[column]:
                yield f"most of {name} is outside {variable.low:g} to {variable.high:g}"
            else:
                side = "below" if below[column] > above[column] else "above"
                yield f"{name} is far {side} the training data in nearly every stay"
