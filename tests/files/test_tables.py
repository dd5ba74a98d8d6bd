import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.shared import shared

import instan
from instan import DataError, FormulaModel, InstanWarning, Model, link, quap, read_table
from instan.files.tables import parse_delimited

EXPECTED = {"x": [1.5, -2.25, 1234.0], "n": [3, 4, 5]}
MODEL = instan.Model(code="data { int N; vector[N] x; array[N] int n; }")


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        data = MODEL.bind(tmp_path / name).data
        return {name: data[name].tolist() for name in EXPECTED}

    return read


@pytest.mark.parametrize(
    "content",
    [
        "x,n\n1.5,3\n-2.25,4\n1234,5\n",
        "x;n\n1,5;3\n-2,25;4\n1234;5",
        "x\tn\r\n1,5\t3\r\n-2,25\t4\r\n1234\t5\r\n",
        "x|n\r1.5|3\r-2.25|4\r1.234e3|5\r",
        "x   n\n1.5   3\n-2.25 4\n1234  5\n",
        '\ufeff"x", "n"\n"1,5", 3\n"\N{MINUS SIGN}2,25", 4\n1234, 5\n',
        "sep=;\nx;n\n1.5;3\n-2.25;4\n1234;5\n",
        "Results, 2024\n\nx;n;note\n1,5;3;a, b\n-2,25;4;\n\n1234;5;NA\n\n\n",
        "Results,,\n,,\n,x,n\n,1.5,3\n,-2.25,4\n,1234,5\n,,\n",
        "# made by hand\nx,n\n1.5,3,\n-2.25,4,\n1234,5,\n",
        '"x" "n"\n"1" 1.5 3\n"2" -2.25 4\n"7" 1234 5\n',
        ",x,n\n0,1.5,3\n1,-2.25,4\n2,1234,5\n",
        'x,n,note\n1.5,3,"two\nlines"\n-2.25,4,"a ""quote"""\n1234,5,1.234.567\n',
    ],
)
def test_a_table_is_read_however_it_was_saved(read, content):
    assert read(content) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,n\n1,5,3\n2,25,4\n", "Line 2 of .* has 3 cells, but the header has 2"),
        ("x,n\n1.5,3\n2\n", "Line 3 of .* has 1 cell"),
        ("x;n\n1.234;3\n2.500;4\n", r"x\[1\] is the text '1.234', whose decimal mark is in doubt"),
        ('x,n\n"1,234",3\n2.5,4\n', r"x\[1\] is the text '1,234', whose decimal mark"),
        ("x;n;a;b\n1.200;3;2,5;24.12\n2.500;4;1;1\n", r"x\[1\] is the text '1.200', whose decimal"),
        ("x;n\n1.234;3\n2,5;4\n", r"x\[1\] is the text '1.234', whose decimal mark"),
        ("x,n\n1.5,3\n,4\n", r"x\[2\] is missing"),
        ("x,n\n1.5,3\n2,4\n<0.1,5\n", r"^x\[3\] is the text '<0.1', where a number belongs.$"),
        ("x,n\n1_000,3\n", r"x\[1\] is the text '1_000'"),
        ("id,x,n\na,1,3\nb,2,4\nTotal,3,7\n", "marked 'Total'"),
        ("1.5,3\n2,4\n", "Line 1 .* holds numbers where the columns' names belong"),
        ("x,n,x\n1,2,3\n", "2 columns named x"),
        ("X,count\n1,2\n", "(?s)should that be 'x'.*The columns are X, count"),
        ('x,n\n"1.5,3\n2,4\n', "Check the quotes"),
        ("\n\n", "is empty"),
        ("x,n\n", "no rows"),
        ('x,n\n1.5,3\n2,"1,200"\n', r"^n\[2\] is the text '1,200', whose decimal mark"),
        ("x,n,å\n1,2,3\n".encode("cp1252"), "not UTF-8 text, as line 1 shows"),
        ("x,n\n1,2\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_what_is_in_doubt_is_refused_with_its_cause(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


def test_rows_of_empty_cells_are_not_left_out_in_silence(read):
    with pytest.warns(InstanWarning, match="empty rows .* line 3"):
        assert read("x,n\n1.5,3\n,\n-2.25,4\n1234,5\n") == EXPECTED


def test_in_one_column_a_blank_line_is_a_missing_value():
    assert parse_delimited(b"y\n1\n\n3\n\n", "")["y"].tolist() == [1, None, 3]


def test_options_settle_what_a_file_leaves_open(tmp_path):
    (path := tmp_path / "data.txt").write_text("1,234;å\n2,500;TRUE\n", "cp1252")
    frame = read_table(path, header=False, separator=";", decimal=",", encoding="cp1252")
    assert frame.to_dict("list") == {"V1": [1.234, 2.5], "V2": ["å", "TRUE"]}


def workbook(*sheets):
    book = openpyxl.Workbook()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"s{number}")
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_a_workbook_with_a_title_and_a_margin(read, tmp_path):
    rows = [["Results"], [], [None, "x", "n"], [None, 1.5, 3], [None, -2.25, "4"], [None, 1234, 5]]
    assert read(workbook(rows), "data.xlsx") == EXPECTED
    (tmp_path / "data.xlsx").write_bytes(workbook(rows, [["ok"], [True]]))
    with pytest.raises(DataError, match="sheets 's0', 's1'"):
        read_table(tmp_path / "data.xlsx")
    assert read_table(tmp_path / "data.xlsx", part="s1")["ok"].tolist() == [True]
    with pytest.raises(DataError, match=r"x\[2\] is missing"):
        read(workbook([["x", "n"], [1, 2], ["#DIV/0!", 3]]), "data.xlsx")


LINE = """data { int N; vector[N] x, y; } parameters { real b; }
    model { y ~ normal(b * x, 1); b ~ normal(0, 1000); }"""
THIS_YEAR = [["Sales"], ["x", "y"], [1, 3], [2, 6]]
OTHERS = [
    [["Notes"]],
    [["x", "b", "z"], *[[1, 2, 3]] * 9],
    [["name", "meaning"], ["x", "price"], ["y", "sales"], ["Total", 2]],
]


@pytest.fixture(params=["program", "formulas"])
def slope(request, tmp_path):
    def fitted(*sheets, others=None):
        (path := tmp_path / "data.xlsx").write_bytes(workbook(*sheets))
        if request.param == "program":
            return Model(code=LINE).optimize([path, others]).optimized_params_dict["b"]
        return quap("y ~ dnorm(b * x, 1), b ~ dnorm(0, 1000)", [path, others]).coef["b"]

    return fitted


def test_the_sheet_with_the_needed_names_is_read(slope):
    assert slope(*OTHERS, THIS_YEAR) == pytest.approx(3, 1e-4)
    assert slope([["x"], [5], [5]], [["y"], [3], [6]], others={"x": [1, 2]}) == pytest.approx(
        3, 1e-4
    )


@pytest.mark.parametrize(
    "last_year",
    [
        [["y", "x", "N"], *[[1, 1, 9]] * 9],
        [["x", "Y"], [1, 1]],
        [["x", "y"], [1, 1], ["Total", 1]],
    ],
)
def test_sheets_that_could_each_be_meant_are_listed(slope, last_year):
    with pytest.raises(DataError, match=r"Several sheets .*: 's0' \(x, y\), 's4' \(.*part="):
        slope(THIS_YEAR, *OTHERS, last_year)


def test_names_on_different_sheets_are_not_joined(slope):
    with pytest.raises(DataError, match=r"No sheet .* all of [xy], [xy]: 's0' \(x\), 's1' \(y\)"):
        slope([["x"], [1]], [["y"], [1]])


def test_new_data_may_be_on_any_sheet_with_a_fitted_column(tmp_path):
    model = FormulaModel(
        "y ~ dnorm(mu, 1), mu <- b * x, b ~ dnorm(0, 1)", {"x": [1, 2], "y": [3, 6]}
    )
    (path := tmp_path / "new.xlsx").write_bytes(workbook(OTHERS[0], [["x"], [7]]))
    assert link(model, path, post={"b": [2]}).tolist() == [[14]]
    path.write_bytes(workbook(THIS_YEAR, [["x"], [7]]))
    with pytest.raises(DataError, match="Several sheets"):
        link(model, path, post={"b": [2]})


def test_parquet(read):
    assert read(pd.DataFrame(EXPECTED).to_parquet(), "data.parquet") == EXPECTED


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "parquet", "rda", "rds", "R"])
def test_a_file_of_another_kind_gives_no_traceback(read, suffix):
    with pytest.raises(DataError, match=f"data.{suffix}"):
        read("x,n\n1,2\n", f"data.{suffix}")


@pytest.mark.parametrize("name", ["UCBadmit", "rugged", "Primates301", "Panda_nuts"])
def test_the_courses_tables_read_as_pandas_reads_them(name):
    path = shared("data", "rethinking", f"{name}.csv")
    pd.testing.assert_frame_equal(
        read_table(path), pd.read_csv(path, sep=";").reset_index(drop=True)
    )


def test_r_files_of_a_matrix_and_of_several_frames():
    distances = read_table(shared("data", "rethinking", "islandsDistMatrix.rda"))
    assert distances.shape == (10, 10) and distances.loc["Malekula", "Tikopia"] == 0.475
    path = shared("data", "rethinking", "KosterLeckie.rda")
    assert len(read_table(path, part="kl_households")) == 25
    with pytest.raises(DataError, match="'kl_dyads', 'kl_households'"):
        read_table(path)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(*[st.floats(-1e9, 1e9)] * 2), min_size=1, max_size=4),
    st.sampled_from(",;\t|"),
    st.sampled_from(".,"),
    st.sampled_from([None, "%.3f"]),
)
def test_numbers_come_back_exactly_or_stay_text(rows, separator, decimal, digits):
    frame = pd.DataFrame(rows, columns=["a", "b"])
    text = frame.to_csv(sep=separator, decimal=decimal, index=False, float_format=digits)
    for name, column in parse_delimited(text.encode(), "").items():
        if column.dtype != object:
            np.testing.assert_array_equal(
                column, [float((digits or "%r") % x) for x in frame[name]]
            )


@pytest.mark.filterwarnings("ignore::instan.InstanWarning")
@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.text('ab12,;. \t"#\n-²', max_size=25))
def test_any_text_is_a_table_or_is_explained(text):
    try:
        table = parse_delimited(text.encode(), "here")
    except DataError as error:
        assert "here" in str(error)
    else:
        assert len({len(column) for column in table.values()}) <= 1


def test_a_summary_that_no_word_marks_brings_a_warning(read, recwarn):
    rows = "id,x,n\na,1.5,1\nb,2,2\nc,4,3\nd,9,4\n"
    assert read(rows + "e,16.5,5")["n"] == [1, 2, 3, 4, 5] and not recwarn
    for last in (",16.5,10", "All,4.125,10"):
        with pytest.warns(instan.InstanWarning, match="sums or means"):
            read(rows + last)
