import json
import os
import threading
from decimal import Decimal, localcontext

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from instan.errors import DataError
from instan.formats import scanner
from instan.formats.json_data import parse_json
from instan.formats.scanner import Text


def scanned(numbers):
    """What the machine code alone makes of some numbers."""
    shape, counts = np.zeros((2, 1), int)
    values, starts = np.empty(len(numbers)), np.empty(len(numbers), int)
    cells = scanner.Cells(values=values, starts=starts, shape=shape, counts=counts)
    assert Text(f"[{','.join(numbers)}]".encode()).scan(scanner.scan_array, 0, cells)
    return values


@pytest.mark.parametrize("form", ["%r", "%.18e", "%.15g", "%.6G", "%.3f"])
def test_nearly_all_numbers_are_sure_and_those_are_pythons(form):
    rng = np.random.default_rng(1)
    exponents = rng.uniform(-8, 8, 50_000) if form == "%.3f" else rng.uniform(-35, 2, 50_000)
    numbers = [form % x for x in (rng.normal(size=50_000) * 10**exponents).tolist()]
    found, expected = scanned(numbers), np.array(list(map(float, numbers)))
    sure = ~np.isnan(found)
    assert sure.mean() > 0.99
    np.testing.assert_array_equal(found[sure], expected[sure])


@pytest.mark.parametrize("digits", [16, 18, 20, 21, 22, 24])
def test_numbers_beside_the_middle_of_two_doubles_are_right_or_in_doubt(digits):
    rng = np.random.default_rng(digits)
    lows = 10 ** rng.uniform(-30, 30, 5000)
    with localcontext(prec=200):
        middles = [(Decimal(x) + Decimal(np.nextafter(x, np.inf))) / 2 for x in lows.tolist()]
        numbers = [f"{middle:.{digits}e}" for middle in middles]
    found, expected = scanned(numbers), np.array(list(map(float, numbers)))
    assert (np.isnan(found) | (found == expected)).all()
    assert digits > 18 or np.isnan(found).mean() < 0.1


def assert_as_json_reads_it(text):
    try:
        expected = json.loads(text)
    except ValueError:
        with pytest.raises(DataError, match="not valid JSON"):
            parse_json(Text(text.encode()), "here")
        return
    found = parse_json(Text(text.encode()), "here")
    assert list(found) == list(expected)
    for name, value in found.items():
        wanted = np.array(expected[name]) if isinstance(value, np.ndarray) else expected[name]
        assert repr(value) == repr(wanted)
        assert not isinstance(value, np.ndarray) or value.tobytes() == wanted.tobytes()


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.from_regex(r"-?[0-9]{1,18}(\.[0-9]{0,27})?([eE][-+]?[0-9]{0,3})?", fullmatch=True))
def test_any_spelling_of_a_number_is_read_as_json_reads_it(number):
    assert_as_json_reads_it(f'{{"x": [{number}, 0.5]}}')


@settings(max_examples=1000, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.integers(6, 50), st.sampled_from([*'[],1.-e \n\0}"å', ""])), max_size=3)
)
def test_a_slip_in_an_array_is_read_or_refused_as_json_does(slips):
    letters = list('{"x": [[[1, 2],[3,-0]], [[5,6], [7,8 ] ]], "y": [1.5], "z": {"1": [2]}}\n')
    for place, letter in slips:
        letters[place] = letter
    assert_as_json_reads_it("".join(letters))


def test_arrays_of_numbers_come_as_arrays_and_all_else_as_json_gives_it():
    text = b'{"m": [[1, 2], [3, 4]], "v": [1, 1e-300], "n": 2, "e": [], "w": [1, NaN, "Inf"]}'
    found = parse_json(Text(text), "here")
    assert (found["m"].dtype, found["m"].tolist()) == (int, [[1, 2], [3, 4]])
    assert found["v"].tolist() == [1.0, 1e-300]
    assert repr([found[name] for name in "new"]) == "[2, [], [1, nan, 'Inf']]"


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_read_to_its_end(tmp_path):
    os.mkfifo(pipe := tmp_path / "data.json")
    threading.Thread(target=pipe.write_bytes, args=(b"12345" * 20_000,)).start()
    assert Text.read(pipe).content == b"12345" * 20_000
