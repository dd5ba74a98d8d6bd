import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from instan import DataError, read_table
from instan.files import bulk, grid, stan_csv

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


def in_bulk(content, header=True):
    return bulk.split(content, header, None, None)


def outcome(cells):
    try:
        return grid.read_columns(cells, "")
    except DataError as error:
        return [(str(error), np.empty(0))]


def assert_read_alike(cells, text, header=True):
    rows, separator = grid.split_text(text, "", None)
    with warnings.catch_warnings(action="error"):
        found, expected = (
            outcome(cells),
            outcome(grid.split_rows(rows, "", header, None, separator)),
        )
    for (name, values), (other, wanted) in zip(found, expected, strict=True):
        assert (name, type(values), values.dtype) == (other, type(wanted), wanted.dtype)
        assert repr(values.tolist()) == repr(wanted.tolist())


@pytest.mark.parametrize("form", [",.", ";,", ";.", "\t.", "|,"])
def test_a_regular_table_with_gaps_is_read_in_bulk(form):
    rows, text = table(*form)
    rows[205][0], rows[206][1], rows[207][2], rows[208][3] = "NA", "", "", "NA"
    assert_read_alike(in_bulk(text().encode()), text())


@settings(max_examples=400, deadline=None, derandomize=True)
@given(
    st.sampled_from([",.", ";,", "\t."]),
    st.lists(
        st.tuples(
            st.sampled_from([0, 1, 199, 205, 206, 210]), st.integers(0, 3), st.sampled_from(ODD)
        ),
        max_size=3,
    ),
)
def test_bulk_reading_declines_or_agrees_with_careful_reading(form, changes):
    rows, text = table(*form)
    for row, column, cell in changes:
        rows[row][column] = cell
    if (found := in_bulk(text().encode())) is not None:
        assert_read_alike(found, text())


def test_a_file_from_windows_is_read_in_bulk():
    rows, text = table(",", ".")
    rows[0][0] = '"x"'
    assert_read_alike(in_bulk(text().replace("\n", "\r\n").encode("utf-8-sig")), text())


@pytest.mark.parametrize("cell", ["2.5", "NA", "many", "TRUE"])
def test_a_cell_beyond_pandas_first_chunk_is_read_alike(cell):
    text = "a,b\n" + "1,2\n" * 300_000 + f"1,{cell}\n1,2\n"
    with warnings.catch_warnings(action="error"):
        found = in_bulk(text.encode())
    if cell in ("2.5", "NA"):
        assert found.columns[1][-3:].tolist() == [2, None if cell == "NA" else 2.5, 2]
    else:
        assert found is None


@pytest.mark.parametrize("row", [[""] * 4, ["1.5", "2", "a"], ['"1"2', "2", "a", "True"], []])
def test_a_faulty_row_far_down_is_left_to_the_careful_reader(row):
    rows, text = table(",", ".")
    rows[205] = row
    assert in_bulk(text().encode()) is None


@pytest.mark.parametrize("labelled", [False, True])
def test_row_names_and_margins_are_dropped_from_a_long_table(tmp_path, labelled):
    rows = (f"{'r' if labelled else ''}{i},{i / 7},1,\n" for i in range(9000))
    (path := tmp_path / "long.csv").write_text(",x,n,\n" + "".join(rows))
    assert in_bulk(path.read_bytes()) is not None
    assert read_table(path).to_dict("list") == {"x": [i / 7 for i in range(9000)], "n": [1] * 9000}


def test_a_long_table_may_lack_a_header():
    rows, text = table(",", ".")
    del rows[0]
    assert_read_alike(in_bulk(text().encode(), header=False), text(), header=False)


def test_a_long_table_may_end_in_a_total_only_if_that_is_a_label(tmp_path):
    path, start = tmp_path / "long.csv", "g,x\n" + "a,1.5\n" * 30_000
    path.write_text(start + "Total,2\n")
    with pytest.raises(DataError, match="marked 'Total'"):
        read_table(path)
    path.write_text(start + "Total,2\n" * 2)
    assert len(read_table(path)) == 30_002


def test_stan_csv_is_exact_or_refused(tmp_path):
    def read(*more):
        lines = [",".join(map(repr, row)) for row in values.tolist()]
        (tmp_path / "a.csv").write_text("\n".join(["lp__,a,b", *lines, *more, ""]))
        return stan_csv.read_chain(tmp_path / "a.csv").rows

    values = np.random.default_rng(1).normal(size=(50, 3)) ** 41
    np.testing.assert_array_equal(read(), values)
    np.testing.assert_array_equal(read(f"3,{10**25},5e-324")[-1], [3, 1e25, 5e-324])
    np.testing.assert_array_equal(read("nan,-inf,+.5"), [*values, [np.nan, -np.inf, 0.5]])
    for line in ("1,2", "1,,3", "1,2,3,4", "1,2,x", "1,2,null", '1,2,"3"', "1,2,[3]"):
        with pytest.raises(DataError, match="as Stan CSV"):
            read(line)
