"""Whether stays are in the units that a model was trained on.

Registered models embed this file, so it imports only NumPy and the standard library.
"""

from collections.abc import Iterator, Sequence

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

    def add(self, values: np.ndarray, firsts: Sequence[int] | np.ndarray = (0,)) -> None:
        """(rows, variables) as they were given, with NaN where nothing was measured. Stays start at rows `firsts`."""
        if not len(values):
            return
        with np.errstate(over="ignore"):
            values = values.T.astype(np.float32, order="C")

        def by_stay(flags: np.ndarray) -> np.ndarray:
            return np.add.reduceat(flags, firsts, axis=1, dtype=np.int32)

        low, high, usual_low, usual_high = (limits[:, None] for limits in (*self._bounds, *self._usual))
        is_outside = (values < low) | (values > high)
        measured, outside = by_stay(~np.isnan(values)), by_stay(is_outside)
        # In any unit, a detached sensor gives zero or less, and one slip may be carried forward for hours.
        is_wrong, ends = is_outside & (values > 0), [*firsts[1:], None]
        wrong = by_stay(is_wrong)
        for variable, stay in np.argwhere(wrong):
            own = variable, slice(firsts[stay], ends[stay])
            distinct = np.unique(values[own][~np.isnan(values[own])])
            wrong[variable, stay] *= 2 * len(np.unique(values[own][is_wrong[own]])) > len(distinct)
        below, above = (2 * by_stay(beyond) > measured for beyond in (values < usual_low, values > usual_high))
        self._counts += np.array([measured, outside, wrong, measured > 0, outside > 0, below, above]).sum(2)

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
