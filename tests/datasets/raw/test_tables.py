import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from medsweep_datasets import InputError
from medsweep_datasets.raw.export import to_spreadsheet_csv
from medsweep_datasets.raw.files import RawFile
from medsweep_datasets.raw.tables import Table, read_table


def read(content, name="table.csv"):
    content = content.encode() if isinstance(content, str) else content
    return read_table(RawFile(name, content), text=["stay"], numbers=["value"])


@pytest.mark.parametrize(
    "content",
    [
        "stay,value\n007,1.5\nNA,\n",
        "stay;value\n007;1,5\nNA;\n",
        "stay\tvalue\r\n007\t1.5\r\nNA\tNaN\r\n",
        "\ufeffSTAY , Value\n007 , 1.5\nNA,N/A",
        "Export of 1 May, ward 3\n\nstay,value\n\n007,1.5\n,\nNA,\n\n",
        'value,note,stay\n"1,5","a, b",007\n,,NA\n',
        "stay,value,,\r007,15e-1,,\rNA,,,\r",
    ],
)
def test_files_as_people_save_them_read_alike(content):
    table = read(content)
    assert table["stay"].tolist() == ["007", "NA"]
    np.testing.assert_array_equal(table["value"], [1.5, np.nan])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('stay,value\na,"1,234"\n', "row 2, column value: a cell like '#,###' is ambiguous"),
        ("title\nstay,value\na,1\nb,high\n", "row 4, column value: a cell like 'aaaa' is not a number"),
        ("stay,amount\na,1\n", "no column named value"),
        ("stay,value,Value\na,1,2\n", "more than one column named value"),
        ("stay,value\na,1,5\n", "row 2: it has more cells than the header"),
        ("stay,value\na,1\nb,1,2,3\n", "row 3: it has more cells than the header"),
        ("stay;value\na;1.234\nb;7\n", "row 2, column value: a cell like '#.###' is ambiguous"),
        ("stay;value\na;1,5\nb;1.234\n", "row 3, column value: a cell like '#.###' is ambiguous"),
        ("stay;value\na;1,5\nb;2.5\nc;3,5\n", "row 3, column value: a cell like '#.#' has another decimal mark"),
        ("stay,value\na,5 mg\n", "row 2, column value: a cell like '# aa' is not a number. Remove the unit"),
        ("stay,value\né,1\n".encode("latin-1"), "not UTF-8"),
        ("", "no column named stay, value"),
    ],
)
def test_ambiguous_or_broken_files_name_the_cause(content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize("cell", ["1,234.5", "1.234,5", "1 234,5", "1\N{NO-BREAK SPACE}234,5", "1'234.5"])
def test_a_thousands_separator_is_read_where_the_cell_shows_which_it_is(cell):
    assert read(f"stay;value\na;{cell}\n")["value"].tolist() == [1234.5]


def test_a_numbered_index_in_parquet_is_a_column():
    table = pd.DataFrame({"value": [1, 2]}, pd.RangeIndex(5, 7, name="stay"))
    assert read(table.to_parquet(), "part.parquet")["stay"].tolist() == ["5", "6"]


def test_a_cut_parquet_file_is_named():
    whole = pd.DataFrame({"stay": ["a"], "value": [1]}).to_parquet()
    assert read(whole, "part.parquet")["value"].tolist() == [1.0]
    with pytest.raises(InputError, match=r"part\.parquet is damaged"):
        read(whole[:-20], "part.parquet")


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.sampled_from(",;\t|"))
def test_numbers_survive_any_separator(values, separator):
    written = pd.DataFrame({"stay": "a", "value": values}).to_csv(sep=separator, index=False)
    assert read(written)["value"].tolist() == values


def test_exported_text_is_no_formula():
    table = pd.DataFrame({"stay": ["=1+1", "plain"], "z": [-1.5, 2.0]})
    assert to_spreadsheet_csv(table) == "stay,z\n'=1+1,-1.5\nplain,2.0\n"


def test_a_heading_may_be_written_as_words():
    table = read_table(RawFile("table.csv", b"Discharge  Status\ndead\n"), text=["discharge_status"])
    assert table["discharge_status"].tolist() == ["dead"]


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ('a,b\n"1,200",36.5\n950,37\n', {}, [1200, 950]),
        ('a,b\n1.200,"36,5"\n950,37\n', {}, [1200, 950]),
        ("a\tb\n7.350\t1\n7.412\t2\n", {}, [7.35, 7.412]),
        ("a\tb\n1.200\t1\n950\t2\n", {}, None),
        ("a\tb\n1.200\t1\n950\t2\n", {"decimal": "comma"}, [1200, 950]),
        ("a;b\n1.200;1\n950;2\n", {"decimal": "point"}, [1.2, 950]),
        ("a;b\n1.200;1,5\n1950;2\n", {}, None),
        ("a;b\n1.5;1\n", {"decimal": "comma"}, None),
    ],
)
def test_a_number_with_two_readings_follows_the_files_others_or_the_flag(content, options, expected):
    table = Table(RawFile("table.csv", content.encode()), ["a", "b"], **options)
    (cells,) = table.parts(["a", "b"])
    if expected:
        assert table.numbers(cells)["a"].tolist() == expected
    else:
        with pytest.raises(InputError, match=r"row 2, column a: .*--decimal"):
            table.numbers(cells)


def test_a_later_part_that_overturns_a_reading_is_refused():
    numbers = Table(RawFile("table.csv", b"a,b\n"), ["a", "b"]).numbers
    assert numbers({"a": pd.Series(["1.200"], name="a")})["a"].tolist() == [1.2]
    with pytest.raises(InputError, match="another decimal mark"):
        numbers({"b": pd.Series(["36,5"], name="b")})
