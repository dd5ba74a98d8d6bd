"""Expressions in a fit's variables, such as `mu[2] - mu[1]`, worked out for every draw.

Stan's parser reads them. Each value is an array with the draws along its first axis, which has
length 1 for a constant.
"""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from instan.compiler.stan import limits, tree
from instan.compiler.stan.diagnostics import GiveUp, Report
from instan.compiler.stan.source import Source
from instan.compiler.stan.syntax.cursor import Abandon
from instan.compiler.stan.syntax.expressions import ExpressionParser
from instan.compiler.stan.syntax.lexer import Lexer
from instan.errors import InstanError
from instan.files.labels import REORDERING, numbered_labels, some, tidy_cell

if TYPE_CHECKING:
    from instan.files.layout import Layout
    from instan.results.draws import Draws

Array = np.ndarray


class ExpressionError(InstanError, ValueError):
    """An expression cannot be worked out."""


_COMPARISONS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}
_EQUALITIES = {"==": np.equal, "!=": np.not_equal}
_TESTS: dict[str, Any] = _COMPARISONS | _EQUALITIES
_TESTS |= {"&&": np.logical_and, "||": np.logical_or, "!": np.logical_not}
_ARITHMETIC = {"add": np.add, "subtract": np.subtract, "minus": np.negative, "plus": np.positive}
_ARITHMETIC |= {"multiply": np.multiply, "divide": np.divide, "pow": np.power}
# Shortcuts that need no compiling. Every other function comes from Stan's library.
_SAME_NAME = "exp log log2 log10 log1p expm1 sqrt cbrt square abs floor ceil sin cos tan tanh"
_ELEMENTWISE: dict[str, Callable[..., Array]] = {
    **{name: getattr(np, name) for name in _SAME_NAME.split()},
    "fmin": np.minimum,
    "fmax": np.maximum,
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
    plain, settled = "", {}
    spelt, aliases = _with_identifiers(draws.layout, text)
    for piece in _CELL.split(spelt):
        if _CELL.fullmatch(piece):
            piece, axes = _numbered(draws.layout, piece)
            settled[len(plain) + len(piece)] = axes
        plain += re.sub(r"\blp__\b", "target()", piece)
    with limits.room_to_recurse(), np.errstate(all="ignore"):
        value = _Evaluation(draws, settled, aliases).value(_parse(plain, text))
    count = draws.num_draws
    return np.broadcast_to(value, (count, *value.shape[1:])).copy()


def _with_identifiers(layout: Layout, text: str) -> tuple[str, dict[str, str]]:
    """The text with stand-ins for names of cells that Stan cannot read, such as b_x:z."""
    odd = [x for x in layout.named_cells() if x in text and not re.fullmatch(r"(?a)\w+", x)]
    aliases = {f"cell__{k}": name for k, name in enumerate(sorted(odd, key=len, reverse=True))}
    for alias, name in aliases.items():
        text = re.sub(rf"(?<![\w.]){re.escape(name)}(?![\w.])", alias, text)
    return text, aliases


def _numbered(layout: Layout, cell: str) -> tuple[str, Collection[int]]:
    """The cell with positions for its labels, which Stan could not parse; and the axes changed."""
    name, _, inside = cell[:-1].partition("[")
    axes = layout.axis_labels.get(name, ())
    # Commas part the subscripts, unless they are in quotes or in the one label of a vector.
    parts = [inside] if len(axes) == 1 else re.findall(r"""(?:"[^"]*"|'[^']*'|[^,])+""", inside)
    changed = []
    for axis, (part, labels) in enumerate(zip(parts, axes, strict=False)):
        places = {tidy_cell(f"[{text}]"): k for k, text in enumerate(labels or (), 1)}
        if place := places.get(tidy_cell(f"[{part}]")):
            parts[axis] = str(place)
            changed.append(axis)
        elif labels and re.fullmatch(r"""\s*(["'].*|[^\W\d][\w ]*)""", part):
            raise ExpressionError(f"{name} has no label {part.strip()}. It has {some(labels)}.")
    return f"{name}[{','.join(parts)}]" if changed else cell, changed


def shaped_like(layout: Layout, text: str, shape: tuple[int, ...]) -> str:
    """The variable whose axes an expression has, as it goes cell by cell; or else the text."""
    words = re.findall(r"\w+\b(?!\s*\[)", text)
    if any(call.startswith(REORDERING) for call in re.findall(r"(\w+)\s*\(", text)):
        return text
    # A variable that is computed on demand has only its labels to show its shape.
    shapes = {name: tuple(len(x or ()) for x in axes) for name, axes in layout.axis_labels.items()}
    shapes |= {each.name: each.shape for each in layout.variables}
    wholes = [word for word in words if shapes.get(word) == shape]
    labelled = [word for word in wholes if word in layout.axis_labels]
    if any(layout.axis_labels[word] != layout.axis_labels[labelled[0]] for word in labelled):
        return text
    return [*labelled, *wholes, text][0]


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
    """`settled` has, by where a cell ends in the text, the axes whose labels were looked up."""

    def __init__(
        self, draws: Draws, settled: Mapping[int, Collection[int]], aliases: Mapping[str, str]
    ) -> None:
        self.draws, self.settled, self.aliases = draws, settled, aliases

    def value(self, node: tree.Expression) -> Array:
        match node:
            case tree.Literal(number):
                return np.array([number], float)
            case tree.Target():
                return self.draws.stan_variable("lp__")
            case tree.Variable() | tree.Part():
                found = self.draws.stan_variable(self.aliases.get(node.span.text, node.span.text))
                if isinstance(found, tuple):
                    raise ExpressionError(f"{node.span.text} is a tuple: pick one of its parts.")
                return found
            case tree.Index(inner, indices):
                return self.pick(node, self.value(inner), indices)
            case tree.Conditional(test, then, otherwise):
                return _each(
                    node, np.where, self.truth(node, test), *map(self.value, (then, otherwise))
                )
            case tree.Logical(operator, left, right):
                return _each(node, _test(operator), self.truth(node, left), self.truth(node, right))
            case tree.Call():
                return self.call(node)
        raise ExpressionError(f"`{node.span.text}` cannot be part of an expression on draws.")

    def call(self, node: tree.Call) -> Array:
        name, arguments = node.name, node.arguments
        if node.operator == "!":
            return _each(node, _test("!"), self.truth(node, arguments[0]))
        if node.operator in _TESTS:
            return self.compare(node)
        if name in _REDUCTIONS and len(arguments) == 1:
            if (x := self.value(arguments[0])).ndim == 1:
                raise ExpressionError(
                    f"`{node.span.text}` would work within each draw, where"
                    f" `{arguments[0].span.text}` is a single number. For a summary over the"
                    " draws, take it from fit.summary() or NumPy, and write its value here."
                )
            return _REDUCTIONS[name](x.reshape(len(x), -1), axis=1)
        function = (_ARITHMETIC | _ELEMENTWISE).get(name.removeprefix("elt_"))
        if function and node.operator != "%/%" and len(arguments) == getattr(function, "nin", 1):
            return _each(node, function, *map(self.value, arguments))
        if node.operator or name.endswith("_rng"):
            raise ExpressionError(
                f"`{node.operator or name}` cannot be used on draws. Compute it in generated"
                " quantities."
            )
        from instan.results.quantities import library

        values = [self.value(each) for each in arguments]
        try:
            return library.call(node, values)
        except InstanError as error:
            cause = re.sub(r"^Line \d+: ", "", str(error))  # of a program that nobody sees
            raise ExpressionError(f"Cannot work out `{node.span.text}`: {cause}") from None

    def compare(self, node: tree.Call) -> Array:
        (left, right), test = node.arguments, _test(node.operator)
        # Parentheses around the left side settle what is meant.
        if not (isinstance(left, tree.Call) and left.operator) or _is_enclosed(left):
            return _each(node, test, self.value(left), self.value(right))
        if any({left.operator, node.operator} <= set(kind) for kind in (_COMPARISONS, _EQUALITIES)):
            # 0 < x < 1 means what it does in mathematics, not what it would in a program.
            last = _each(node, test, self.value(left.arguments[1]), self.value(right))
            return _each(node, _test("&&"), self.value(left), last)
        if left.operator == "!":
            inner = left.arguments[0]
            denied = _test("!")(_each(node, test, self.value(inner), self.value(right)))
            own = _each(node, test, _test("!")(self.value(inner)), self.value(right))
            if not np.array_equal(own, denied, equal_nan=True):
                raise ExpressionError(
                    f"In `{node.span.text}`, Stan's `!` takes only `{inner.span.text}`. To deny"
                    f" the test, write `!({inner.span.text} {node.operator} {right.span.text})`."
                )
            return own
        return _each(node, test, self.value(left), self.value(right))

    def truth(self, node: tree.Expression, part: tree.Expression) -> Array:
        """Stan takes any int as true or false. A real, or the 2 of `k == 1 || 2`, is a slip."""
        value = self.value(part)
        known = value[np.isfinite(value)]
        is_constant = not any(isinstance(x, tree.Variable | tree.Target) for x in tree.walk(part))
        if not (np.isin(known, (0, 1)) if is_constant else known % 1 == 0).all():
            raise ExpressionError(
                f"In `{node.span.text}`, `{part.span.text}` is not a test. Write each test in"
                " full, as in `k == 1 || k == 2`."
            )
        return value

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
            if number.shape == (1,) and len(picks) - 1 not in self.settled.get(node.span.end, ()):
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


def _each(node: tree.Expression, function: Any, *values: Array) -> Array:
    """Apply a function cell by cell. A scalar goes with every cell."""
    shapes = [value.shape[1:] for value in values if value.ndim > 1]
    if len(set(shapes)) > 1:
        raise ExpressionError(f"In `{node.span.text}`, the sizes differ: {shapes}.")
    if len(shapes) > 1 and getattr(node, "operator", "") in ("*", "/"):
        raise ExpressionError(f"In `{node.span.text}`, write `.*` or `./` to go cell by cell.")
    rank = max(value.ndim for value in values)
    return function(*[x.reshape(x.shape + (1,) * (rank - x.ndim)) for x in values])


def _is_enclosed(operation: tree.Call) -> bool:
    return operation.span.end > operation.arguments[-1].span.end


def _test(operator: str) -> Callable[..., Array]:
    """A draw that is NaN makes the test neither true nor false."""
    return lambda *xs: np.where(sum(map(np.isnan, xs)), np.nan, _TESTS[operator](*xs))
