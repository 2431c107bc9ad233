"""One stay's records as its minutes (rows,) and values (rows, variables). `column_of` places each variable."""

from collections.abc import Iterable

import numpy as np

from medsweep_datasets.icu.preprocessing import Grid

MOST_CELLS_AS_GIVEN = 2**21

Rows = tuple[np.ndarray, np.ndarray]


def rows_as_given(records: np.ndarray, column_of: np.ndarray, variables: int) -> Rows | None:
    """A time gets as many rows as its most repeated variable has values. None if that is too large."""
    order = np.lexsort((records["value"], columns := column_of[records["variable"]], records["second"]))
    seconds, columns, values = records["second"][order], columns[order], records["value"][order]
    places = np.arange(len(order))
    is_first = (np.diff(seconds, prepend=-1) != 0) | (np.diff(columns, prepend=-1) != 0)
    repeats = places - np.maximum.accumulate(places * is_first)
    most = repeats.max() + 1
    moments, rows = np.unique(seconds * most + repeats, return_inverse=True)
    if len(moments) * variables > MOST_CELLS_AS_GIVEN:
        return None
    wide = np.full((len(moments), variables), np.nan, np.float32)
    wide[rows, columns] = values
    return moments // most / 60, wide


def rows_by_step(parts: Iterable[np.ndarray], column_of: np.ndarray, grid: Grid, steps: int) -> Rows:
    """A row of means for each step, which the grid turns into the same steps as the rows as given.

    An impossible value stays only where its step has no other, so that it is still seen and dropped.
    """
    variables, (low, high), seconds = len(grid.variables), grid.bounds, 60 * grid.step_minutes
    totals, counts = np.zeros(steps * variables), np.zeros(steps * variables, np.int32)
    means, last = np.full(steps * variables, np.nan, np.float32), np.zeros(steps, np.int64)
    for records in parts:
        columns, values, own = column_of[records["variable"]], records["value"], records["second"]
        step = own // seconds if grid.closed == "left" else np.maximum(own - 1, 0) // seconds
        cells, is_possible = step * variables + columns, (values >= low[columns]) & (values <= high[columns])
        np.add.at(totals, cells[is_possible], values[is_possible].astype(float))
        np.add.at(counts, cells[is_possible], np.int32(1))
        np.maximum.at(last, step, own)
        means[cells[~is_possible]] = values[~is_possible]
    np.divide(totals, counts, out=means, where=counts > 0, casting="unsafe")
    wide = means.reshape(steps, variables)
    is_measured = ~np.isnan(wide).all(axis=1)
    return last[is_measured] / 60, wide[is_measured]
