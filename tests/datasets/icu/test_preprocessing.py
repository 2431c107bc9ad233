from dataclasses import replace

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from medsweep_datasets.icu.gridding import batches_of_stays, inputs_of_stays
from medsweep_datasets.icu.preprocessing import Grid, Variable, scale_and_fill, step_inputs
from medsweep_datasets.icu.unit_check import UnitCheck

GRID = Grid((Variable("a", "", 0, 100), Variable("b", "", 0, 100, "log")), step_minutes=10)
VALUES = st.integers(-20, 120).map(float) | st.just(np.nan)


@given(st.lists(st.tuples(st.integers(0, 200), VALUES, VALUES), min_size=1))
def test_gridding_and_filling_match_pandas(rows):
    table = pd.DataFrame(rows, columns=["minute", "a", "b"])
    values = table[["a", "b"]]
    means = values.where((values >= 0) & (values <= 100)).groupby(table["minute"] // 10).mean()
    means = means.reindex(range(means.index.max() + 1)).assign(b=lambda frame: np.log1p(frame["b"]))
    expected = ((means - [50, 3]) / [20, 2]).ffill().fillna(0)

    gridded = GRID.place(table["minute"].to_numpy(float), GRID.measurements(values.to_numpy()))
    np.testing.assert_allclose(scale_and_fill(gridded, [50, 3], [20, 2]), expected, atol=1e-5)


ROWS = st.lists(st.tuples(st.floats(0, 200), VALUES, VALUES), min_size=1, max_size=8).map(np.array)


@given(st.lists(ROWS, min_size=1, max_size=12), st.sampled_from(["left", "right"]))
def test_stays_in_batches_get_the_inputs_and_the_unit_check_that_each_gets_alone(stays, closed):
    grid, scaling = replace(GRID, closed=closed), {"mean": [50, 3], "std": [20, 2]}
    static, expected = np.arange(len(stays))[:, None], []
    alone, together = (UnitCheck(grid, {"low": [30, None], "high": [60, None]}) for _ in range(2))
    for stay, own_static in zip(stays, static, strict=True):
        alone.add(stay[:, 1:])
        gridded = grid.place(stay[:, 0], grid.measurements(stay[:, 1:]))
        expected.append(step_inputs(scale_and_fill(gridded, **scaling), ~np.isnan(gridded), own_static))

    table, rows, found = np.concatenate(stays), np.array([*map(len, stays)]), []
    for batch, own in batches_of_stays(rows, np.array([*map(len, expected)]), variables=1500):
        together.add(table[own, 1:], np.cumsum(rows[batch]) - rows[batch])
        measurements = grid.measurements(table[own, 1:])
        found.append(inputs_of_stays(grid, scaling, rows[batch], table[own, 0], measurements, static[batch]))
    np.testing.assert_array_equal(np.concatenate(found), np.concatenate(expected))
    np.testing.assert_array_equal(together._counts, alone._counts)
