import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from instan.files import bulk, grid

ODD = ["", " ", "NA", "NA ", "nan", "-inf", "1_0", "1,5", "1.5", "1.234", "1e3", "1e", "1d3", "+2"]
ODD += ["0x1", "9" * 19, "9" * 25, "TRUE", "Total", "å", "\N{MINUS SIGN}1", "7 ", "1 2", "\0", "#"]
ODD += ['"', '"3"', '"1"2', '"a,b"', '"a\nb"', '"a', 'a"', "\n", ";", "\t", "-", ".", None]


def table(separator, decimal):
    rng = np.random.default_rng(1)
    rows = [["x", "n", "group", "ok"]] + [
        [repr(rng.normal()).replace(".", decimal), str(i), f'"g{i % 3}"', str(i % 2 == 0)]
        for i in range(210)
    ]
    return rows, lambda: "".join(
        separator.join(x for x in row if x is not None) + "\n" for row in rows
    )


def assert_read_alike(found, text):
    rows, separator = grid.split_text(text, "", None)
    with warnings.catch_warnings(action="error"):
        expected = grid.find_columns(rows, "", True, None, separator)
    for (name, values), (other, wanted) in zip(found, expected, strict=True):
        assert (name, type(values), values.dtype) == (other, type(wanted), wanted.dtype)
        assert repr(values.tolist()) == repr(wanted.tolist())


@pytest.mark.parametrize("form", [",.", ";,", ";.", "\t.", "|,"])
def test_a_regular_table_with_gaps_is_read_in_bulk(form):
    rows, text = table(*form)
    rows[205][0], rows[206][1], rows[207][2], rows[208][3] = "NA", "", "", "NA"
    assert_read_alike(bulk.columns(text().encode(), None, None), text())


@settings(max_examples=400, deadline=None, derandomize=True)
@given(
    st.sampled_from([",.", ";,", "\t."]),
    st.lists(
        st.tuples(st.sampled_from([0, 1, 205, 206, 210]), st.integers(0, 3), st.sampled_from(ODD)),
        max_size=3,
    ),
)
def test_bulk_reading_declines_or_agrees_with_careful_reading(form, changes):
    rows, text = table(*form)
    for row, column, cell in changes:
        rows[row][column] = cell
    if (found := bulk.columns(text().encode(), None, None)) is not None:
        assert_read_alike(found, text())


def test_a_file_from_windows_is_read_in_bulk():
    rows, text = table(",", ".")
    rows[0][0] = '"x"'
    assert_read_alike(
        bulk.columns(text().replace("\n", "\r\n").encode("utf-8-sig"), None, None), text()
    )


@pytest.mark.parametrize("cell", ["2.5", "NA", "many", "TRUE"])
def test_a_cell_beyond_pandas_first_chunk_is_read_alike(cell):
    text = "a,b\n" + "1,2\n" * 300_000 + f"1,{cell}\n1,2\n"
    with warnings.catch_warnings(action="error"):
        found = bulk.columns(text.encode(), None, None)
    if cell in ("2.5", "NA"):
        assert found[1][1][-3:].tolist() == [2, None if cell == "NA" else 2.5, 2]
    else:
        assert found is None


@pytest.mark.parametrize("row", [[""] * 4, ["1.5", "2", "a"], ['"1"2', "2", "a", "True"], []])
def test_a_faulty_row_far_down_is_left_to_the_careful_reader(row):
    rows, text = table(",", ".")
    rows[205] = row
    assert bulk.columns(text().encode(), None, None) is None


def test_a_matrix_is_exact_or_declined():
    values = np.random.default_rng(1).normal(size=(50, 3)) ** 41
    lines = [",".join(map(repr, row)) for row in values.tolist()]
    np.testing.assert_array_equal(bulk.matrix(lines), values)
    for line in ("1,2", "1,,3", "1,2,3,4", "1,2,x"):
        assert bulk.matrix([*lines, line]) is None
