"""Expressions in a fit's variables, such as `mu[2] - mu[1]`, worked out for every draw.

Stan's parser reads them. Each value is an array with the draws along its first axis, which has
length 1 for a constant.
"""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from instan.errors import InstanError
from instan.formats.labels import numbered_labels, tidy_cell
from instan.stan import limits, tree
from instan.stan.diagnostics import GiveUp, Report
from instan.stan.source import Source
from instan.stan.syntax.cursor import Abandon
from instan.stan.syntax.expressions import ExpressionParser
from instan.stan.syntax.lexer import Lexer

if TYPE_CHECKING:
    from instan.draws import Draws

Array = np.ndarray


class ExpressionError(InstanError, ValueError):
    """An expression cannot be worked out."""


_COMPARISONS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}
_TESTS: dict[str, Any] = _COMPARISONS | {"==": np.equal, "!=": np.not_equal}
_TESTS |= {"&&": np.logical_and, "||": np.logical_or, "!": np.logical_not}
_ARITHMETIC = {"add": np.add, "subtract": np.subtract, "minus": np.negative, "plus": np.positive}
_ARITHMETIC |= {"multiply": np.multiply, "divide": np.divide, "pow": np.power}
_SAME_NAME = "exp log log2 log10 log1p expm1 sqrt cbrt square abs floor ceil sin cos tan tanh"
_ELEMENTWISE: dict[str, Callable[..., Array]] = {
    **{name: getattr(np, name) for name in _SAME_NAME.split()},
    "fmin": np.minimum,
    "fmax": np.maximum,
    "inv": lambda x: 1 / x,
    "logit": lambda p: np.log(p) - np.log1p(-p),
    "inv_logit": lambda x: 1 / (1 + np.exp(-x)),
    "Phi": lambda x: np.vectorize(math.erfc, [float])(-x / math.sqrt(2)) / 2,
}
_REDUCTIONS: dict[str, Any] = {
    **{name: getattr(np, name) for name in ("sum", "prod", "mean", "min", "max")},
    "sd": functools.partial(np.std, ddof=1),
    "variance": functools.partial(np.var, ddof=1),
}
_CELL = re.compile(r"([A-Za-z][\w.]*\[[^\[\]]*\])")


def evaluate(draws: Draws, text: str) -> Array:
    """The value at each draw, of shape (chains * draws, ...). A test gives 1 or 0."""
    # A cell may go by a label that Stan could not parse, as in a[New York].
    labels = draws.layout.labels() if "[" in text else []
    numbered = dict(zip(labels, draws.layout.labels(numbered=True) if labels else (), strict=True))
    if draws.layout.axis_labels:
        numbered = {tidy_cell(label): cell for label, cell in numbered.items()} | numbered
    plain, settled = "", set()
    for piece in _CELL.split(text):
        cell = numbered.get(piece) or numbered.get(tidy_cell(piece))
        plain += cell or re.sub(r"\blp__\b", "target()", piece)
        if cell:
            settled.add(len(plain))
    with limits.room_to_recurse(), np.errstate(all="ignore"):
        value = _Evaluation(draws, settled).value(_parse(plain, text))
    count = draws.chains * draws.num_draws_sampling
    return np.broadcast_to(value, (count, *value.shape[1:])).copy()


def _parse(text: str, written: str) -> tree.Expression:
    report = Report()
    try:
        if "#" in text:  # the lexer would follow an #include
            raise ExpressionError(f"Cannot read `{written}`: it holds a `#`.")
        parser = ExpressionParser(Lexer(Source(text), [], report).tokens, report)
        node = parser.expression()
        if parser.token.kind != "end":
            parser.expected("an operator", "The logical ones are `&&`, `||` and `!`.")
    except (Abandon, GiveUp):
        pass
    else:
        if not report.errors:
            return node
    faults = [f"{fault.message} {fault.fix}" for fault in report.diagnostics[:1]]
    raise ExpressionError(" ".join([f"Cannot read `{written[:200]}`.", *faults]).strip())


class _Evaluation:
    """The cells that end at the `settled` places of the text have had their labels looked up."""

    def __init__(self, draws: Draws, settled: set[int]) -> None:
        self.draws, self.settled = draws, settled

    def value(self, node: tree.Expression) -> Array:
        match node:
            case tree.Literal(number):
                return np.array([number], float)
            case tree.Target():
                return self.draws.stan_variable("lp__")
            case tree.Variable() | tree.Part():
                found = self.draws.stan_variable(node.span.text)
                if isinstance(found, tuple):
                    raise ExpressionError(f"{node.span.text} is a tuple: pick one of its parts.")
                return found
            case tree.Index(inner, indices):
                return self.pick(node, self.value(inner), indices)
            case tree.Conditional(test, then, otherwise):
                return self.each(node, np.where, test, then, otherwise)
            case tree.Logical(operator, left, right):
                return self.each(node, _test(operator), left, right)
            case tree.Call():
                return self.call(node)
        raise ExpressionError(f"`{node.span.text}` cannot be part of an expression on draws.")

    def call(self, node: tree.Call) -> Array:
        name, arguments = node.name, node.arguments
        if node.operator in _COMPARISONS and _is_comparison(first := arguments[0]):
            # 0 < x < 1 means what it does in mathematics, not what it would in a program.
            assert isinstance(first, tree.Call)
            last = tree.Call(
                name, [first.arguments[1], arguments[1]], node.operator, span=node.span
            )
            return self.each(node, _test("&&"), first, last)
        if node.operator in _TESTS:
            return self.each(node, _test(node.operator), *arguments)
        if name in _REDUCTIONS and len(arguments) == 1:
            x = self.value(arguments[0])
            return _REDUCTIONS[name](x.reshape(len(x), -1), axis=1)
        function = (_ARITHMETIC | _ELEMENTWISE).get(name.removeprefix("elt_"))
        if function is None or node.operator == "%/%":
            known = ", ".join([*_ELEMENTWISE, *_REDUCTIONS])
            raise ExpressionError(
                f"`{node.operator or name}` cannot be used like this on draws. The functions are"
                f" {known}. Compute anything else in generated quantities."
            )
        if len(arguments) != (wanted := getattr(function, "nin", 1)):
            raise ExpressionError(f"In `{node.span.text}`, {name} takes {wanted} argument(s).")
        return self.each(node, function, *arguments)

    def each(self, node: tree.Expression, function: Any, *arguments: tree.Expression) -> Array:
        """Apply a function cell by cell. A scalar goes with every cell."""
        values = [self.value(argument) for argument in arguments]
        shapes = [value.shape[1:] for value in values if value.ndim > 1]
        if len(set(shapes)) > 1:
            raise ExpressionError(f"In `{node.span.text}`, the sizes differ: {shapes}.")
        if len(shapes) > 1 and getattr(node, "operator", "") in ("*", "/"):
            raise ExpressionError(f"In `{node.span.text}`, write `.*` or `./` to go cell by cell.")
        rank = max(value.ndim for value in values)
        return function(*[x.reshape(x.shape + (1,) * (rank - x.ndim)) for x in values])

    def pick(self, node: tree.Index, value: Array, indices: list[tree.Expression]) -> Array:
        if len(indices) >= value.ndim:
            raise ExpressionError(f"`{node.span.text}` has too many indices.")

        layout, inner = self.draws.layout, node.value
        for each in () if isinstance(inner, tree.Variable) else tree.walk(inner):
            axes = layout.axis_labels.get(each.span.text, ())
            if isinstance(each, tree.Variable) and any(map(numbered_labels, axes)):
                raise ExpressionError(
                    f"In `{node.span.text}`, a number could be a label of {each.span.text} or a"
                    f" position. Put all the subscripts on {each.span.text} itself."
                )

        def position(index: tree.Expression, size: int) -> int:
            number = self.value(index)
            if number.shape == (1,) and node.span.end not in self.settled:
                try:
                    number = np.array([layout.position(inner.span.text, len(picks) - 1, number[0])])
                except KeyError as error:
                    raise ExpressionError(error.args[0]) from None
            if number.shape != (1,) or not (1 <= number[0] <= size and number[0] % 1 == 0):
                raise ExpressionError(f"In `{node.span.text}`, an index must be from 1 to {size}.")
            return int(number[0])

        picks: list[int | slice] = [slice(None)]
        for index, size in zip(indices, value.shape[1:], strict=False):
            if isinstance(index, tree.Range):
                first = 0 if index.lower is None else position(index.lower, size) - 1
                picks.append(slice(first, index.upper and position(index.upper, size)))
            else:
                picks.append(position(index, size) - 1)
        return value[tuple(picks)]


def _is_comparison(node: tree.Expression) -> bool:
    return isinstance(node, tree.Call) and node.operator in _COMPARISONS


def _test(operator: str) -> Callable[..., Array]:
    """A draw that is NaN makes the test neither true nor false."""
    return lambda *xs: np.where(sum(map(np.isnan, xs)), np.nan, _TESTS[operator](*xs))
