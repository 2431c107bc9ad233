from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from medsweep_datasets import InputError
from medsweep_datasets.raw.files import RawFile
from medsweep_datasets.raw.times import as_seconds

FORMS = ["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.000Z", "%Y/%m/%d %H:%M", "%d.%m.%Y %H:%M", "%d/%m/%y %H:%M"]
FORMS += ["%m/%d/%Y %I:%M %p", "%m/%d/%Y, %I:%M:%S %p", "%d %B %Y %H:%M", "%b %d, %Y %I:%M %p", "%d-%b-%y %H:%M"]


def read(*cells):
    return as_seconds(RawFile("table.csv", b""), pd.Series(cells, range(2, len(cells) + 2), object, "time"))


@given(st.datetimes(datetime(2000, 1, 1), datetime(2049, 1, 1)), st.sampled_from(FORMS))
def test_any_spelling_gives_the_same_time_once_a_row_shows_the_order(time, form):
    times = [time.replace(second=0, microsecond=0), datetime(2024, 1, 31)]
    expected = [(one - datetime(1970, 1, 1)).total_seconds() for one in times]
    np.testing.assert_array_equal(read(None, *(one.strftime(form) for one in times)), [np.nan, *expected])


def test_zones_count_and_padding_does_not():
    assert (
        np.diff(read("27 Oct 2024 02:30 CEST", "27 Oct 2024 02:30 CET", "27 Oct 2024 02:30 GMT")).tolist() == [3600] * 2
    )
    assert np.diff(read("2024-03-31 01:30+01:00", "2024-03-31 03:30+02:00")) == 3600
    assert np.diff(read("1/13/2024 7:05", "2024-01-13 07:05:01.5")) == 1.5


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2024", "01/02/2024"], "row 3, column time: a cell like '##/##/####' is an ambiguous date"),
        (
            ["13/01/2024", "01/14/2024", "15/01/2024"],
            "row 3, column time: a cell like '##/##/####' is not a day-first date",
        ),
        (["2024-01-01", "2024-13-01 3:00 PM"], "row 3, .* is not a date"),
        (["2024-01-01", "2024"], "row 3, .* is not a date"),
        (["2024-01-01", "now"], "row 3, .* is not a date"),
    ],
)
def test_no_date_is_guessed(cells, message):
    with pytest.raises(InputError, match=message):
        read(*cells)
