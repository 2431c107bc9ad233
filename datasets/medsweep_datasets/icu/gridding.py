"""Many stays' rows as their `step_inputs`. One by one, short stays would spend their time calling NumPy.

Registered models embed this file, so it imports only NumPy and the standard library.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from medsweep_datasets.icu.preprocessing import Grid, scale_and_fill, step_inputs

_CELLS_IN_A_BATCH = 2**16  # so that a batch's arrays stay in the processor's cache


def batches_of_stays(rows: np.ndarray, steps: np.ndarray, variables: int) -> Iterator[tuple[slice, slice]]:
    """Given each stay's numbers of rows and steps, each batch's stays and its rows."""
    batch = np.cumsum(np.maximum(rows, steps)) * variables // _CELLS_IN_A_BATCH
    first_rows = np.append(0, np.cumsum(rows))
    for first, end in pairwise([*np.flatnonzero(np.diff(batch, prepend=-1)), len(rows)]):
        yield slice(first, end), slice(first_rows[first], first_rows[end])


def inputs_of_stays(
    grid: Grid, scaling: dict, rows: np.ndarray, minutes: np.ndarray, measurements: np.ndarray, static: np.ndarray
) -> np.ndarray:
    """The stays end to end, each up to its last row's step. Each has so many `rows`, and a row of `static`."""
    steps = grid.step_of(minutes)
    lengths = np.maximum.reduceat(steps, np.cumsum(rows) - rows) + 1
    firsts = np.cumsum(lengths) - lengths
    gridded = grid.place_at(steps + firsts.repeat(rows), measurements)
    return step_inputs(scale_and_fill(gridded, **scaling, firsts=firsts), ~np.isnan(gridded), static.repeat(lengths, 0))
