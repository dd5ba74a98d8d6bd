"""The R functions that a formula may apply to columns. What they learn from the rows, they keep."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from instan.errors import DataError
from instan.files.categories import are_dates, is_number, stray_cell
from instan.files.labels import some, tidy
from instan.formulas.brm.bases.polynomials import Polynomial
from instan.formulas.brm.bases.splines import BSpline, NaturalSpline
from instan.formulas.brm.columns import Column, of_labels
from instan.formulas.brm.syntax import Arguments
from instan.formulas.tree import Node, suggestion

if TYPE_CHECKING:
    from instan.formulas.brm.frames import Frame

Array = np.ndarray
Transform = Callable[["Frame", Node], Column]

_ARITHMETIC: dict[str, Any] = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
_ARITHMETIC |= {"^": np.power, "%%": np.mod, "%/%": np.floor_divide}
_ARITHMETIC |= {"pmin": np.minimum, "pmax": np.maximum}
_TESTS: dict[str, Any] = {"==": np.equal, "!=": np.not_equal, "<": np.less, "<=": np.less_equal}
_TESTS |= {">": np.greater, ">=": np.greater_equal, "&": np.logical_and, "|": np.logical_or}
_SAME_NAME = "exp expm1 log2 log10 log1p sqrt abs sign floor trunc sin cos tan tanh"
_UNARY: dict[str, Any] = {name: getattr(np, name) for name in _SAME_NAME.split()}
_UNARY |= {"-": np.negative, "ceiling": np.ceil, "asin": np.arcsin, "atan": np.arctan}
_UNARY |= {"asinh": np.arcsinh, "atanh": np.arctanh}
_UNARY |= dict.fromkeys(("qlogis", "logit"), lambda p: np.log(p / (1 - p)))
_UNARY |= dict.fromkeys(("plogis", "inv_logit"), lambda x: 1 / (1 + np.exp(-x)))
_SUMMARIES: dict[str, Any] = {x: getattr(np, x) for x in ("mean", "median", "min", "max", "sum")}
_SUMMARIES |= {"sd": lambda x: np.std(x, ddof=1), "var": lambda x: np.var(x, ddof=1)}
_FUNCTIONS: dict[str, Transform] = {}
_LONGEST_RANGE = 100_000
# What users of other packages' formulas write.
_FROM_ELSEWHERE = {
    "Surv": " Write `time | cens(1 - event)`, with a family such as weibull.",
    "C": " Write `factor(x)`.",
    "Q": " Put the name between backticks.",
    "center": " Write `scale(x, scale = FALSE)`.",
    "standardize": " Write `scale(x)`.",
}


def evaluate(frame: Frame, node: Node) -> Column:
    name = node.value
    if node.kind == "number":
        return Column(np.array(float(name)))
    if node.kind == "text":
        return of_labels([tidy(name)], ())
    if node.kind != "call":
        raise node.fault(f"{node.quoted} is not a column. Compute it in Python, and name it.")
    if name in _FUNCTIONS:
        return _FUNCTIONS[name](frame, node)
    if name in _UNARY and (len(node.args) == 1 or name not in _ARITHMETIC):
        x = Arguments(node, "x!")["x"]
        return Column(_UNARY[name](_numbers(frame, x)), headings=frame.whole(x).headings)
    if name in _ARITHMETIC:
        operands = Arguments(node, "...!").rest
        return Column(reduce(_ARITHMETIC[name], _alike(node, frame, operands)))
    if name in _TESTS:
        return _test(frame, node)
    if name in _SUMMARIES:
        values = Arguments(node, "x! na.rm")["x"]
        return frame.remembered("summary", node, lambda: _summary(name, _numbers(frame, values)))
    known = [*_FUNCTIONS, *_UNARY, *_SUMMARIES]
    hint = _FROM_ELSEWHERE.get(name) or suggestion(name, known)
    if name.removeprefix("np.") in known:
        hint = f" Write `{name.removeprefix('np.')}`."
    hint = hint or " Compute the column in Python, and write its name."
    raise node.fault(f"`{name}` is not a function that can stand here.{hint}")


def numeric(node: Node, column: Column) -> Array:
    if column.levels:
        message = (
            f"{node.quoted} holds labels, such as {some(column.levels)}, where numbers belong."
        )
        raise node.fault(cause_of_text(node, column) or message, DataError)
    return column.values


def cause_of_text(node: Node, column: Column) -> str:
    """Why a column that was meant to hold numbers is text, or "" if it was not meant to."""
    if column.kind != "text":
        return ""
    if all(map(is_number, column.levels)):
        return f"{node.quoted} holds numbers as text. Make it numeric, or remove their quotes."
    if are_dates(column.levels):
        return f"{node.quoted} holds dates as text. Convert the column with pd.to_datetime."
    return stray_cell(node.span.text, column.labelled)


def _numbers(frame: Frame, node: Node) -> Array:
    return numeric(node, frame.whole(node))


def _alike(call: Node, frame: Frame, nodes: list[Node]) -> list[Array]:
    return _broadcast(call, [_numbers(frame, x) for x in nodes])


def _broadcast(call: Node, arrays: list[Array]) -> list[Array]:
    """Beside a matrix, a column goes down its rows."""
    if any(x.ndim == 2 for x in arrays):
        arrays = [x[:, None] if x.ndim == 1 else x for x in arrays]
    try:
        return list(np.broadcast_arrays(*arrays))
    except ValueError:
        raise call.fault(f"The parts of {call.quoted} differ in length.", DataError) from None


def _summary(name: str, values: Array) -> Column:
    seen = values[~np.isnan(values)]
    return Column(np.array(_SUMMARIES[name](seen) if seen.size > (name in "sd var") else np.nan))


def _logical(truths: Array, *inputs: Array) -> Column:
    return Column(np.where(reduce(np.logical_or, map(np.isnan, inputs)), np.nan, truths), "logical")


def _test(frame: Frame, node: Node) -> Column:
    left, right = map(frame.whole, node.args)
    if left.levels or right.levels:
        if node.value not in ("==", "!=") and left.kind != "ordered":
            fault = f"{node.quoted} compares labels that have no order."
            if are_dates((*left.levels, *right.levels)):
                fault = f"{node.quoted} has a date as text. Compare the dates in Python."
            raise node.fault(fault, DataError)
        left, right = left.as_factor(), right.as_factor()
        if not right.values.ndim:
            _require_levels(frame, node.args[1], left, right.levels)
        levels = list(dict.fromkeys([*left.levels, *right.levels]))
        left, right = left.recoded(levels), right.recoded(levels)
    values = _broadcast(node, [left.values, right.values])
    return _logical(_TESTS[node.value](*values), *values)


def _require_levels(frame: Frame, node: Node, column: Column, wanted: tuple[str, ...]) -> None:
    """A slip in a label would change the fit unseen."""
    for text in () if frame.is_new else wanted:
        if text not in column.levels:
            hint = suggestion(text, column.levels) or f" The levels are {some(column.levels)}."
            raise node.fault(f"No level is called {str(text)!r}.{hint}", DataError)


def _function(*names: str) -> Callable[[Transform], Transform]:
    def declare(body: Transform) -> Transform:
        _FUNCTIONS.update(dict.fromkeys(names, body))
        return body

    return declare


@_function("I")
def _identity(frame: Frame, node: Node) -> Column:
    return frame.whole(Arguments(node, "x!")["x"])


@_function("!")
def _not(frame: Frame, node: Node) -> Column:
    values = _numbers(frame, Arguments(node, "x!")["x"])
    return _logical(values == 0, values)


@_function("log")
def _log(frame: Frame, node: Node) -> Column:
    given = Arguments(node, "x! base")
    return Column(np.log(_numbers(frame, given["x"])) / np.log(frame.number(given, "base", math.e)))


@_function("round")
def _round(frame: Frame, node: Node) -> Column:
    given = Arguments(node, "x! digits")
    return Column(np.round(_numbers(frame, given["x"]), frame.count(given, "digits", 0, -20)))


@_function("as.numeric", "as.double", "as.integer")
def _as_numeric(frame: Frame, node: Node) -> Column:
    """A factor gives its codes, and text the numbers that it spells."""
    x = Arguments(node, "x!")["x"]
    column = frame.whole(x)
    values = column.values
    if column.kind == "text":
        try:
            values = np.array([np.nan, *map(float, column.levels)])[
                np.nan_to_num(values).astype(int)
            ]
        except ValueError:
            values = numeric(x, column)
    elif column.levels:
        values = column.recoded(frame.remembered("all levels", x, lambda: column.levels)).values
    return Column(np.trunc(values) if node.value == "as.integer" else values)


@_function("%in%")
def _among(frame: Frame, node: Node) -> Column:
    column, wanted = (frame.whole(x).as_factor() for x in node.args)
    if frame.whole(node.args[0]).levels:
        _require_levels(frame, node.args[1], column, wanted.levels)
    return _logical(~column.recoded(wanted.levels).missing, column.values)


@_function("ifelse")
def _ifelse(frame: Frame, node: Node) -> Column:
    given = Arguments(node, "test! yes! no!")
    yes, no = frame.whole(given["yes"]), frame.whole(given["no"])
    levels: tuple[str, ...] = ()
    if yes.levels or no.levels:
        yes, no = yes.as_factor(), no.as_factor()
        levels = of_labels([*yes.levels, *no.levels], (-1,)).levels
        yes, no = yes.recoded(levels), no.recoded(levels)
    test, *values = _broadcast(node, [_numbers(frame, given["test"]), yes.values, no.values])
    chosen = np.where(np.isnan(test), np.nan, np.where(test != 0, *values))
    return Column(chosen, "text" if levels else "number", levels)


@_function("c")
def _concatenate(frame: Frame, node: Node) -> Column:
    parts = [frame.whole(x) for x in Arguments(node, "...!").rest]
    if any(x.levels for x in parts):
        return of_labels((cell for x in parts for cell in np.ravel(x.as_factor().cells)), (-1,))
    return Column(np.concatenate([x.values.ravel() for x in parts]))


@_function("rep")
def _repeat(frame: Frame, node: Node) -> Column:
    given = Arguments(node, "x! times!")
    return Column(np.tile(frame.constants(given["x"]), frame.count(given, "times", 1)))


@_function(":")
def _colon(frame: Frame, node: Node) -> Column:
    """A range of numbers, or the groups that two columns make together."""
    left, right = map(frame.whole, node.args)
    if not left.values.ndim and not right.values.ndim:
        first, last = (float(frame.constants(x)[0]) for x in node.args)
        if not 0 <= last - first <= _LONGEST_RANGE:
            raise node.fault(f"{node.quoted} must count upward, by at most {_LONGEST_RANGE:,}.")
        return Column(np.arange(first, last + 0.5))
    return joined([left, right], "_")


def joined(columns: list[Column], between: str) -> Column:
    """The combinations of labels that occur."""
    rows = list(zip(*(np.ravel(x.as_factor().cells) for x in columns), strict=False))
    labels = {row: between.join(row) for row in dict.fromkeys(rows) if None not in row}
    firsts: dict[str, tuple[str, ...]] = {}
    for row, text in labels.items():
        if (first := firsts.setdefault(text, row)) != row:
            raise DataError(f"{first} and {row} would both be called {text}. Rename a label.")
    return of_labels(map(labels.get, rows), (-1,))


@_function("interaction")
def _interaction(frame: Frame, node: Node) -> Column:
    columns = [frame.whole(x).as_factor() for x in Arguments(node, "...! drop").rest]
    found = joined(columns, ".")
    ranks = np.lexsort([x.values for x in columns])  # the first changes fastest
    order = dict.fromkeys(x for x in found.cells[ranks] if x is not None)
    return replace(found.recoded(list(order)), kind="factor")


@_function("cbind")
def _cbind(frame: Frame, node: Node) -> Column:
    return Column(np.column_stack(_alike(node, frame, Arguments(node, "...!").rest)))


@_function("factor", "as.factor", "ordered", "as.ordered", "as.character")
def _factor(frame: Frame, node: Node) -> Column:
    given = Arguments(node, "x! levels labels ordered")
    column = frame.whole(given["x"]).as_factor()
    is_ordered = given.flag("ordered", node.value.endswith("ordered") or column.kind == "ordered")
    if "levels" in given:
        levels = tuple(np.ravel(frame.whole(given["levels"]).as_factor().cells))
        if others := [x for x in column.used_levels() if x not in levels]:
            raise given["levels"].fault(f"The levels lack {some(others)}.", DataError)
        column = column.recoded(levels)
    if "labels" in given:
        known = frame.remembered("labelled", node, lambda: column.levels)
        labels = tuple(np.ravel(frame.whole(given["labels"]).as_factor().cells))
        if len(set(labels)) != len(known):
            raise given["labels"].fault(f"{len(known)} distinct labels are needed.", DataError)
        column = replace(column.recoded(known), levels=labels)
    kind = "text" if node.value == "as.character" else "ordered" if is_ordered else "factor"
    return replace(column, kind=kind)


@_function("relevel")
def _relevel(frame: Frame, node: Node) -> Column:
    given = Arguments(node, "x! ref!")
    column, first = frame.whole(given["x"]).as_factor(), frame.whole(given["ref"])
    if not first.levels:
        raise given["ref"].fault("Give the reference level's label, in quotes.")
    _require_levels(frame, given["ref"], column, first.levels)
    levels = dict.fromkeys([*first.levels, *column.levels])
    return replace(column.recoded(list(levels)), kind="factor")


@_function("cut")
def _cut(frame: Frame, node: Node) -> Column:
    given = Arguments(node, "x! breaks!")
    x, breaks = _numbers(frame, given["x"]), np.unique(frame.constants(given["breaks"]))
    if len(breaks) < 2:
        raise given["breaks"].fault("Give the breaks themselves, as in c(0, 10, 20).")
    levels = tuple(
        f"({a:.3g},{b:.3g}]".replace("inf", "Inf") for a, b in itertools.pairwise(breaks)
    )
    inside = (x > breaks[0]) & (x <= breaks[-1])
    return Column(np.where(inside, np.searchsorted(breaks, x), np.nan), "factor", levels)


@_function("scale")
def _scale(frame: Frame, node: Node) -> Column:
    given = Arguments(node, "x! center scale")
    x = _numbers(frame, given["x"])

    def setting(name: str, learnt: Array, off: float) -> Array:
        if name in given and frame.whole(given[name]).kind != "logical":
            return np.array(frame.number(given, name, off))
        return learnt if given.flag(name, True) else np.array(off)

    def fit() -> tuple[Array, Array]:
        centre, count = setting("center", np.nanmean(x, axis=0), 0), np.isfinite(x).sum(axis=0)
        spread = setting("scale", np.sqrt(np.nansum((x - centre) ** 2, axis=0) / (count - 1)), 1)
        if not np.all(spread > 0):
            raise node.fault(f"{given['x'].quoted} does not vary, so it has no scale.", DataError)
        return centre, spread

    centre, spread = frame.remembered("scale", node, fit)
    return Column((x - centre) / spread, headings=frame.whole(given["x"]).headings)


def _basis(frame: Frame, node: Node, x: Node, fit: Callable[[Array], Any]) -> Column:
    values = _numbers(frame, x)
    if values.ndim != 1:
        raise x.fault(f"`{node.value}` takes one column.", DataError)
    seen = np.isfinite(values)
    try:
        basis = frame.remembered("basis", node, lambda: fit(values[seen]))
    except DataError as error:
        raise node.fault(str(error), DataError) from None
    found = basis.evaluate(values[seen])
    matrix = np.full((len(values), found.shape[1]), np.nan)
    matrix[seen] = found
    return Column(matrix)


@_function("poly")
def _poly(frame: Frame, node: Node) -> Column:
    given = Arguments(node, "x! degree ... raw")
    if given.rest:
        raise given.rest[0].fault("`poly` takes one column in instan. Write a term for each.")
    settings = frame.count(given, "degree", 1), given.flag("raw", False), given["x"].span.text
    return _basis(frame, node, given["x"], lambda x: Polynomial.fit(x, *settings))


@_function("bs", "ns")
def _spline(frame: Frame, node: Node) -> Column:
    is_natural = node.value == "ns"
    given = Arguments(node, f"x! df knots {'degree ' * (not is_natural)}intercept Boundary.knots")
    settings: dict[str, Any] = {
        "df": frame.count(given, "df", 0) or None,
        "intercept": given.flag("intercept", False),
        "name": given["x"].span.text,
    }
    for theirs, ours in (("knots", "knots"), ("Boundary.knots", "boundary")):
        settings[ours] = frame.constants(given[theirs]) if theirs in given else None
    if not is_natural:
        settings["degree"] = frame.count(given, "degree", 3)
    kind: Any = NaturalSpline if is_natural else BSpline
    return _basis(frame, node, given["x"], lambda x: kind.fit(x, **settings))
