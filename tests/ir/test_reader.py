"""Compiled functions give what the same functions give as plain Python."""

import ast
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest

import instan
from instan.compiler.backend import Workspace, native
from instan.compiler.ir.maths import exp, log
from instan.compiler.ir.reader.syntax import _function_at
from instan.compiler.ir.reader.values import SubsetError
from instan.compiler.ir.records import Record, Records
from instan.compiler.ir.subset import (
    Floats,
    Floats2,
    Ints,
    empty,
    insist,
    lanes,
    quotient,
    require,
    routine,
    shift_right,
    tabulate,
    total,
    wrap,
    zeros,
)


@routine()
def early_returns(x: Floats, n: int) -> float:
    if n < 3:
        if n == 0:
            return -1.0
        n += 10
    return n * 2 + x[0] if n % 2 else x[0]


@routine()
def jumps(x: Floats, n: int) -> float:
    score, last = 0.0, -1
    for i in range(n):
        if x[i] < -1:
            continue
        for j in range(i, -1, -2):
            if x[j] > 1.5:
                break
            score = 0.9 * score + x[j]
            if score > 4:
                return score + i
        last = i
    return score + last


@routine()
def found_in_loop(x: Floats, n: int) -> float:
    k = 0
    while True:
        value = x[k] * k
        if k >= n - 1 or value > 3:
            break
        k += 1
    return value


@routine()
def masked_sums(x: Floats, n: int) -> float:
    up, count = 0.0, 0
    for i in lanes(n):
        if x[i] > 0:
            up += log(x[i])
            count += 1
        else:
            up -= exp(x[n - 1 - i])
    return up + count


@routine()
def scatters(x: Floats, n: int) -> float:
    sums = zeros(5)
    for i in lanes(n):
        sums[int(abs(x[i]) * 3) % 5] += x[i]
        sums[i // 16] += 1.0
    return total(5, lambda k: sums[k] * (k + 1))


def _outer(a, b):
    return tabulate((len(a), len(b)), lambda i, j: a[i] * b[j])


@routine()
def arrays(x: Floats, n: int) -> float:
    table = _outer(x[:n], x[2:5]).copy()
    table[:, 1] = x[1 : n + 1]
    turned = table.T
    return total(n, lambda i: turned[1, i] + turned[2][i])


def _positives(x, n):
    if n < 2:
        return zeros(1)
    count = total(n, lambda i: x[i] > 0)
    out, k = empty(count), 0
    for i in range(n):
        if x[i] > 0:
            out[k] = x[i]
            k += 1
    return out


@routine()
def late_sizes(x: Floats, n: int) -> float:
    kept = _positives(x, n)
    return total(len(kept), lambda i: kept[i] * i) + len(kept)


@routine()
def integers(x: Floats, n: int) -> float:
    mixed = wrap((n + 1) * 0x9E3779B97F4A7C15)
    return shift_right(mixed ^ (mixed >> 7), 40) + quotient(-n, 3) + quotient(n, -1)


@routine()
def recursive(x: Floats, n: int) -> float:
    return x[0] if n == 0 else x[n] + 0.5 * recursive(x, n - 1)


@pytest.mark.parametrize(
    "function",
    [early_returns, jumps, found_in_loop, masked_sums, scatters, arrays, late_sizes, integers]
    + [recursive],
)
def test_machine_code_agrees_with_python(function):
    random, workspace = np.random.default_rng(1), Workspace()
    for n in range(40):
        x = random.normal(size=48)
        assert native(function)(workspace, x, n) == pytest.approx(function(x, n), rel=1e-13)
        assert workspace.top == workspace.base


class Inner(Record):
    calls: int
    table: Floats2


class Outer(Record):
    scale: float
    inner: Inner
    picks: Ints
    function: Callable[[Floats, int], float]

    def row(self, k: int) -> float:
        self.inner.calls += 1
        return self.scale * self.function(self.inner.table[k], 3)


@routine()
def use_record(state: Outer) -> float:
    state.scale *= 2
    return state.row(state.picks[0]) + state.row(state.picks[1])


def test_records_are_shared_with_python():
    table = np.arange(12.0).reshape(3, 4)
    state = Outer(scale=1.5, inner=Inner(table=table), picks=np.array([2, 0]))
    state.function = native(recursive)
    expected = 3 * (recursive(table[2], 3) + recursive(table[0], 3))
    assert native(use_record)(Workspace(), state) == expected
    assert (state.scale, state.inner.calls) == (3.0, 2)


class Several(Record):
    each: Records[Inner]


@routine()
def count_calls(several: Several) -> None:
    for k in range(len(several.each)):
        several.each[k].calls += k + len(several.each[k].table)


def test_a_list_of_records_is_indexed():
    several = Several(each=Records(Inner(table=np.zeros((n, 1))) for n in (5, 1, 7)))
    native(count_calls)(Workspace(), several)
    assert [inner.calls for inner in several.each] == [5, 2, 9]


@routine()
def checked(x: Floats) -> float:
    insist(len(x) > 1, "only {} values", len(x))
    for i in lanes(len(x)):
        require(x[i] > 0, "x[{}] is {}", i + 1, x[i])
    return 1.0


@routine()
def calls_checked(x: Floats) -> float:
    return 1.0 if checked(x) > 0 else 2.0


def test_a_failed_check_unwinds_and_names_the_first_culprit():
    workspace, x = Workspace(), np.ones(21)
    x[[18, 20]] = -2.5
    assert math.isnan(native(calls_checked)(workspace, x))
    assert workspace.failure() == ("x[19] is -2.5", 0, False)
    native(calls_checked)(workspace, x[:1])
    assert workspace.failure() == ("only 1 values", 0, True)
    assert native(calls_checked)(workspace, x[:18]) == 1.0
    assert workspace.failure() is None


@routine()
def allocates(n: int) -> float:
    score = 0.0
    for size in range(n - 20, n):
        block = zeros(size)
        block[size - 1] = 1.0
        score += block[size - 1] + block[0]
    return score


def test_the_arena_grows_and_refuses_what_is_past_the_limit():
    workspace = Workspace()
    assert native(allocates)(workspace, 300_000) == 20
    assert workspace.limit - workspace.base < 8 * 300_000 * 3
    native(allocates)(workspace, 2**40)
    assert "not enough memory" in workspace.failure().message


def test_straying_from_the_subset_is_reported():
    @routine()
    def whole_arrays(x: Floats) -> float:
        return (x + x)[0]

    with pytest.raises(SubsetError, match="whole arrays"):
        native(whole_arrays)


def test_a_function_parsed_alone_is_what_its_whole_file_gives():
    package, count = Path(instan.__file__).parent, 0
    for folder in ("compiler/library", "compiler/ir", "compiler/passes", "inference"):
        for path in (package / folder).rglob("*.py"):
            for whole in ast.walk(ast.parse(path.read_text("utf-8"))):
                if isinstance(whole, ast.FunctionDef):
                    first = (whole.decorator_list or [whole])[0].lineno
                    alone, count = _function_at(str(path), first), count + 1
                    assert alone.end_lineno == whole.end_lineno, f"{path}:{first}"
                    assert len(list(ast.walk(alone))) == len(list(ast.walk(whole)))
    assert count > 1000
