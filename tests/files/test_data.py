import json
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from instan.errors import DataError
from instan.files.data import near_misses, to_arrays
from instan.files.sources import read_values

Input = namedtuple("Input", "name dtype rank")


def convert(value, dtype, rank):
    return to_arrays({"x": value}, [Input("x", dtype, rank)])["x"]


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        (2e5, int, 200000),
        (np.array([3.0, 8.0]), int, [3, 8]),
        ([True, False], int, [1, 0]),
        (np.int16(2), int, 2),
        (np.array([4]), int, [4]),
        (range(1, 4), int, [1, 2, 3]),
        (pd.Series([5.0, 6.0], index=[9, 4]), float, [5, 6]),
        (pd.Series([5, 6], dtype="Int64"), int, [5, 6]),
        (pd.Series([7, 3, 7], dtype="category"), int, [7, 3, 7]),
        (pd.Series([1.5, np.nan]), float, [1.5, np.nan]),
        (pd.DataFrame({"a": [1, 4], "b": [2.0, 5.0], "c": [3, 6]}), float, [[1, 2, 3], [4, 5, 6]]),
        (pd.DataFrame([[1, np.nan]], columns=["a", "a"]), float, [[1, np.nan]]),
        (np.asfortranarray([[1, 2], [3, 4]]), float, [[1, 2], [3, 4]]),
        (np.ma.array([1, 2]), int, [1, 2]),
        ([1, "NaN", "-Inf", "Infinity"], float, [1, np.nan, -np.inf, np.inf]),
        (10**30, float, 1e30),
        (np.empty((0, 4)), float, np.empty((0, 4))),
        ([], int, np.empty((0, 0))),
        ([[], []], float, np.empty((2, 0, 0))),
    ],
)
def test_values_are_taken_by_position(value, dtype, expected):
    array = convert(value, dtype, np.ndim(expected))
    np.testing.assert_array_equal(array, np.array(expected, dtype), strict=True)
    assert array.flags.c_contiguous


@pytest.mark.parametrize(
    ("value", "dtype", "rank", "message"),
    [
        ([4, 2.5, 7], int, 1, "x[2] is 2.5, but is declared int"),
        ([4, 0.3 / 0.1, 7], int, 1, "x[2] is 2.9999999999999996"),
        ([1, np.nan], int, 1, "x[2] is missing"),
        (2**31, int, 0, "x is 2147483648, beyond"),
        (np.float32(2**31), int, 0, "beyond"),
        (np.array([2**63], np.uint64), int, 1, "x[1] is 9223372036854775808, beyond"),
        pytest.param(10**400, float, 0, "x is too large", id="huge"),
        ([1.5, None, 2], float, 1, "x[2] is missing"),
        ([1.5, pd.NA, 2], float, 1, "x[2] is missing"),
        (pd.Series([1.5, None], dtype="Float64"), float, 1, "x[2] is missing"),
        (pd.DataFrame({"a": [1, None]}, dtype="Int64"), float, 2, "x[2,1] is missing"),
        (np.ma.array([1.5, 9, 2], mask=[0, 1, 0]), float, 1, "x[2] is missing"),
        ([np.ma.array([1, 9], mask=[0, 1])], float, 2, "x[1,2] is missing"),
        ([1.0, np.ma.masked], float, 1, "x[2] is missing"),
        ([1, "2"], float, 1, "x[2] is the text '2'"),
        (np.array(["2020-01-01"], "datetime64[ns]"), float, 1, "x[1] is the text '2020"),
        ([1j], float, 1, "x[1] is 1j"),
        ({1, 2}, float, 1, "x is {1, 2}"),
        ([[1, 2], [3]], float, 2, "x[2] has length 1, but x[1] has length 2"),
        ([[1, 2], 3], float, 2, "x[2] should be a list of numbers, but is a single number"),
        ([4], int, 0, "x should be a single number, but is a list of 1"),
        ([], int, 0, "x should be a single number, but is a list of 0"),
        (4, int, 1, "Put it in brackets"),
        (np.ones((3, 1)), float, 1, "has shape (3, 1). Drop the dimension"),
        ([0.5] * 1000, int, 1, "The same goes for 997 more"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*masked element")
def test_a_fault_names_its_cell(value, dtype, rank, message):
    with pytest.raises(DataError) as caught:
        convert(value, dtype, rank)
    assert message in str(caught.value)


def test_faults_are_reported_together():
    inputs = [Input("n", int, 0), Input("y", float, 1), Input("z", float, 1)]
    with pytest.raises(DataError, match=r"(?s)n is 1.5.*y\[1\] is missing.*y\[3\].*z should"):
        to_arrays({"n": 1.5, "y": [None, 1, "a"], "z": 2}, inputs)


def test_unused_columns_are_not_read_and_absent_inputs_are_left_out():
    frame = pd.DataFrame({"y": [1.0, 2.0], "note": ["ok", None]})
    found = to_arrays(read_values(frame), [Input("y", float, 1), Input("z", float, 1)])
    assert {name: array.tolist() for name, array in found.items()} == {"y": [1, 2]}


def test_later_changes_to_the_callers_array_do_not_reach_the_model():
    mine = np.ones(3)
    assert not np.shares_memory(mine, convert(mine, float, 1))


@pytest.mark.parametrize(
    "value", [[{"1": 1.5, "2": [1]}, {"1": 2, "2": [3]}], [(1.5, [1]), (2, [3])]]
)
def test_an_array_of_tuples_becomes_one_array_for_each_part(value):
    found = to_arrays({"t": value}, [Input("t.1", float, 1), Input("t.2", int, 2)])
    assert found["t.1"].tolist() == [1.5, 2] and found["t.2"].tolist() == [[1], [3]]


def test_a_name_in_the_wrong_case_is_pointed_out():
    hints = near_misses({"n": 1, "y": 2}, [Input("N", int, 0), Input("y", int, 0)])
    assert list(hints) == ["The data hold 'n': should that be 'N'?"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_is_read_as_editors_save_it(tmp_path, encoding):
    path = tmp_path / "data.json"
    path.write_text('\n{"å": "ö",\n"y": [1, -Infinity]}\n\n', encoding, newline="\r\n")
    assert read_values(path) == {"å": "ö", "y": [1, -np.inf]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"y": 1,\n "z": [1 2]}', "line 2, column 10, where it reads '2"),
        (b'{"y": 1, "y": 2}', "gives y twice"),
        (b"[1, 2]", "does not name its values"),
        (b"", "not valid JSON"),
        (b'{"\xe5": 1}', "not UTF-8"),
        pytest.param(b"[" * 100000, "not valid JSON", id="deep"),
        (None, "Cannot read"),
    ],
)
def test_a_broken_file_is_explained(tmp_path, content, message):
    path = tmp_path / "data.json"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(DataError, match=message):
        read_values(path)


def test_json_numbers_are_exact_and_only_even_rows_become_a_matrix(tmp_path):
    cells = np.random.default_rng(1).normal(size=(500, 4)) ** 41
    cells[0] = np.nan, np.inf, -np.inf, 1
    others = {"ragged": [[1], [2, 3]], "words": [["Inf"]], "gap": [[None]], "deep": [[[1]]]}
    (path := tmp_path / "data.json").write_text(json.dumps({"m": cells.tolist(), **others}))
    values = read_values(path)
    np.testing.assert_array_equal(values.pop("m"), cells, strict=True)
    assert values == others


@settings(max_examples=50, deadline=None, derandomize=True)
@given(arrays(float, array_shapes(min_dims=0, max_dims=3, max_side=3)))
def test_arrays_survive_json(array):
    text = json.dumps(array.tolist()).replace("NaN", '"NaN"')
    np.testing.assert_array_equal(convert(json.loads(text), float, array.ndim), array, strict=True)


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("1"), inner),
    max_leaves=8,
)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(ANYTHING, st.sampled_from([int, float]), st.integers(0, 3))
def test_any_json_value_is_converted_or_explained(value, dtype, rank):
    try:
        array = convert(value, dtype, rank)
    except DataError as error:
        assert str(error).startswith("x")
    else:
        assert (array.ndim, array.dtype) == (rank, dtype)
