import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from medsweep_datasets.icu.preprocessing import Grid, Variable, scale_and_fill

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
