import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import rdata
import xarray as xr
from support.shared import shared

import instan
from instan import DataError, InstanWarning
from instan.files.rdump import parse_dump

COLUMNS = {"x": [1.5, 2.0], "k": [3, 4]}
LINE = "int N; vector[N] x; array[N] int k;"


def take(declarations, source):
    arrays = instan.Model(code=f"data {{ {declarations} }}").bind(source).data
    return {name: array.tolist() for name, array in arrays.items()}


@pytest.mark.parametrize(
    "source",
    [
        pd.DataFrame(COLUMNS, index=[9, 4]),
        pl.DataFrame(COLUMNS),
        pa.table(COLUMNS),
        xr.Dataset({"x": ("k", COLUMNS["x"])}, {"k": COLUMNS["k"]}),
        np.array([(1.5, 3), (2, 4)], [("x", float), ("k", int)]),
        [{"x": xr.DataArray(COLUMNS["x"])}, pl.DataFrame({"k": [3, 4]}), {"k": (3.0, 4.0)}],
    ],
    ids=lambda source: type(source).__module__,
)
def test_other_libraries_objects(source):
    assert take(LINE, source) == COLUMNS | {"N": 2}


@pytest.mark.parametrize("kind", [pl.DataFrame, pa.table])
def test_a_null_is_named(kind):
    with pytest.raises(DataError, match=r"x\[2\] is missing"):
        take(LINE, kind({"x": [1.5, None], "k": [3, 4]}))


def test_sources_may_disagree_only_on_what_is_not_used():
    assert take(LINE, [COLUMNS | {"id": 1}, {"id": 2}])["N"] == 2
    with pytest.raises(DataError, match="different values for k"):
        take(LINE, [COLUMNS, {"k": [4, 3]}])


@pytest.mark.parametrize(
    ("declarations", "given", "sizes"),
    [
        ("int N; int K; array[N] vector[K] X;", {"X": np.ones((3, 2))}, {"N": 3, "K": 2}),
        ("int N; vector[2 * N - 1] x;", {"x": np.ones(5)}, {"N": 3}),
        (
            "int M; int N; vector[M + N] z; vector[N] x;",
            {"z": [1, 2, 3], "x": [1]},
            {"M": 2, "N": 1},
        ),
        ("int N; array[N] tuple(int, real) t;", {"t": [(1, 2.5)]}, {"N": 1}),
        ("int N; vector[N] x; matrix[N, 3] X;", {"x": []}, {"N": 0}),
    ],
)
def test_sizes_are_inferred_where_shapes_settle_them(declarations, given, sizes):
    found = take(declarations, given)
    assert {name: found[name] for name in sizes} == sizes


@pytest.mark.parametrize(
    ("declarations", "given", "message"),
    [
        (LINE, COLUMNS | {"N": 3}, "x has size 2 in the data, but is declared with size 3"),
        (LINE, COLUMNS | {"k": [1]}, "k has size 1 .* size 2. N was taken from the size of x"),
        ("int N; vector[2 * N] x;", {"x": np.ones(5)}, "N is missing"),
        ("int N; vector[N * N] x;", {"x": np.ones(4)}, "N is missing"),
        ("int N; int K; matrix[N, K] X;", {"X": []}, "K is missing"),
        ("int J; array[2] int<upper=J> g;", {"g": [1, 2]}, "J is missing"),
        ("array[2] int<lower=1> g;", {"g": [1, 0]}, r"(?s)g\[2\] is 0.*Stan counts from 1"),
        (
            "int N; int K; matrix[N, K] X; vector[N] y;",
            {"X": np.ones((2, 3)), "y": np.ones(3)},
            "X has size 2 x 3 .*: transpose it",
        ),
    ],
)
def test_what_shapes_do_not_settle_is_an_error(declarations, given, message):
    with pytest.raises(DataError, match=message):
        take(declarations, given)


def test_faults_of_every_kind_come_in_one_report():
    declarations = "int N; vector[N] x; array[N] int k; vector<lower=0>[N] s; real a; vector[N] z;"
    with pytest.raises(DataError) as caught:
        take(declarations, {"x": [1, 2], "k": [1, 2.5], "s": [1, -1], "z": [1]})
    faults = str(caught.value).splitlines()
    expected = ["k[2] is 2.5", "s[2] is -1", "a is missing", "z has size 1"]
    assert all(part in fault for part, fault in zip(expected, faults, strict=True))


@pytest.mark.parametrize("name", ["factory.csv", "factory.rda"])
def test_a_whole_table_fills_one_matrix(name):
    found = take("int N; int J; array[N] vector[J] y;", shared("data", "bsda", name))
    assert (found["N"], found["J"], found["y"][0]) == (5, 6, [83, 117, 101, 105, 79, 57])
    assert [row[0] for row in found["y"]] == [83, 92, 92, 46, 67]


def test_a_table_fills_a_matrix_only_where_that_is_plain():
    frame = pd.DataFrame({"id": [1, 2, 3], "a": [5, 3, 4]})
    with pytest.warns(InstanWarning, match="id counts the rows"):
        take("matrix[3, 2] X;", frame)
    for declarations in ("matrix[3, 2] X; vector[3] a;", "matrix[3, 2] X; matrix[3, 2] Z;"):
        with pytest.raises(DataError, match="X is missing"):
            take(declarations, frame)
    with pytest.raises(DataError, match=r"X\[1,1\] is the text 'p'"):
        take("matrix[3, 2] X;", frame.assign(id=list("pqr")))


DUMP = """# by stan_rdump
n <- 2L; "one" <- 7
`down` = 3:-1
none <- integer(0)
odd <- c(-Inf, 1e-3, 1:2,
  TRUE)
M <- structure(c(1, 2, 3, 4, 5, 6), .Dim = 2:3)
"""


@pytest.mark.parametrize("name", ["line.data.R", "line.dump"])
def test_an_r_dump(tmp_path, name):
    (tmp_path / name).write_text(DUMP)
    declared = "int n; vector[1] one; array[5] int down; vector[0] none; vector[5] odd;"
    assert take(f"{declared} matrix[n, 3] M;", tmp_path / name) == {
        "n": 2,
        "one": [7],
        "down": [3, 2, 1, 0, -1],
        "none": [],
        "odd": [-np.inf, 1e-3, 1, 2, 1],
        "M": [[1, 3, 5], [2, 4, 6]],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a <- 1\nb <- rnorm(3)", "line 2: 'rnorm' is not a number"),
        ("a <- structure(1:5, dim = c(2, 3))", "5 values do not fill"),
        ("a <- c(1, 2", "'c' is not a number"),
        ("a <- 1:1e12", "has over"),
        ("a <- 1\na <- 2", "gives a twice"),
        ("a <- 1 + 2", "stands where `name <-` belongs"),
    ],
)
def test_other_r_code_is_refused(text, message):
    with pytest.raises(DataError, match=message):
        parse_dump(text, "dump")


def test_na_in_a_dump_is_missing():
    with pytest.raises(DataError, match=r"M\[1,2\] is missing"):
        take("matrix[2, 2] M;", parse_dump("M <- structure(c(1, 2, NA, 4), .Dim = c(2, 2))", ""))


@pytest.mark.parametrize(
    ("name", "write"), [("d.rds", rdata.write_rds), ("d.RData", rdata.write_rda)]
)
def test_a_list_saved_by_r(tmp_path, name, write):
    write(tmp_path / name, {"n": np.array([2]), "M": np.array([[1.0, 2, 3], [4, 5, 6]])})
    assert take("int n; matrix[n, 3] M;", tmp_path / name) == {"n": 2, "M": [[1, 2, 3], [4, 5, 6]]}


def test_a_missing_extra_is_named():
    with pytest.raises(instan.InstanError, match=r'needs no_such.*pip install ".\[files\]"'):
        instan.files.files.require("no_such", "files")
