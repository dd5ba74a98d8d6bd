"""Making a likelihood's loop over rows shorter, once for each data set.

Rows with the same data become one row with a weight. In a Gaussian likelihood, the data that
enter the mean linearly need not be the same: such rows become the few rows of a triangular factor.
The loop keeps its form, so it is never longer than before, and no choice depends on the data.
"""

from collections import Counter

from instan.ir.algebra import (
    add,
    both,
    convert,
    div,
    eq,
    linear,
    load,
    lt,
    make,
    maximum,
    mul,
    negate,
    rebuild,
    select,
    stride,
    sub,
    substitute,
    summed,
)
from instan.ir.expr import (
    FLOAT,
    FLOAT_ONE,
    FLOAT_ZERO,
    INT,
    TRUE,
    ZERO,
    Buffer,
    Expr,
    Index,
    Symbol,
    walk,
)
from instan.ir.reader import call
from instan.ir.statements import Alloc, Block, Check, For, If, Store, is_guard
from instan.ir.tensors import View, new_array
from instan.passes.hoist import Setup
from instan.passes.rows import compress

# A loop of at most this many rows, known beforehand, is left as it is.
_SHORT = 16


def collapse(block: Block, target: Expr, setup: Setup, taken: Expr = TRUE) -> Block:
    """`taken` is whether the data lead to this block at all."""
    result: Block = []
    for s in block:
        static = setup.static
        if isinstance(s, If) and s.test.free <= static:
            then = collapse(s.then, target, setup, both(taken, s.test))
            otherwise = collapse(s.otherwise, target, setup, both(taken, negate(s.test)))
            s = s.but(then=then, otherwise=otherwise)
        elif isinstance(s, For) and _is_likelihood(s, target, static):
            s = _Rows(s.but(count=select(taken, s.count, 0)), setup, static).collapsed() or s
        result.append(s)
    return result


def _is_likelihood(loop: For, target: Expr, static: set[Symbol]) -> bool:
    terms = [s for s in loop.body if isinstance(s, Store) and s.buffer is target]
    checks = list(filter(is_guard, loop.body))
    short = loop.count.op == "const" and loop.count.value <= _SHORT
    whole = len(terms) + len(checks) == len(loop.body)
    return bool(terms) and whole and loop.count.free <= static and not (loop.flags or short)


def _is_finite(e: Expr) -> Expr:
    return lt(make("abs", e), float("inf"))


class _Columns:
    """Data that differ from row to row. One that is inside a sum is a column for each term."""

    def __init__(self, loop: For) -> None:
        self.loop, self.rows = loop, add(maximum(loop.count, 0), 1)  # `compress` needs a spare
        self.starts: dict[tuple[Expr, Index | None], Expr] = {}
        self.uses: Counter[tuple[Expr, Index | None]] = Counter()
        self.count: Expr = ZERO
        self.buffer = Buffer("columns", None)

    def position(self, e: Expr, term: Index | None, row: Expr) -> Expr:
        term = term if term in e.free else None
        self.uses[e, term] += 1
        if (e, term) not in self.starts:
            self.starts[e, term] = self.count
            self.count = add(self.count, 1 if term is None else maximum(term.count, 0))
        return add(mul(add(self.starts[e, term], ZERO if term is None else term), self.rows), row)

    def fill(self, setup: Setup) -> View:
        self.buffer.size = mul(self.count, self.rows)
        setup.emit(Alloc(self.buffer))
        body: Block = []
        for e, term in list(self.starts):
            store = Store(self.buffer, self.position(e, term, self.loop.index), e)
            body.append(store if term is None else For(term, [store]))
        setup.emit(self.loop.but(body=body))
        return View(setup, self.buffer, (self.count, self.rows), FLOAT)


class _Rows:
    def __init__(self, loop: For, setup: Setup, static: set[Symbol]) -> None:
        self.loop, self.setup, self.static, self.row = loop, setup, static, loop.index
        self.keys, self.picks, self.linear = _Columns(loop), _Columns(loop), _Columns(loop)
        self.kept = Symbol("row", INT)  # stands for the shorter loop's index until that is made
        self.possible = True

    def is_data(self, e: Expr, term: Index | None = None) -> bool:
        return all(x in self.static or x is self.row or x is term for x in e.free)

    def collapsed(self) -> For | None:
        checks = [s for s in self.loop.body if isinstance(s, Check)]
        terms = [s for s in self.loop.body if isinstance(s, Store)]
        weight, first = Symbol("weight", FLOAT), terms[0].value
        implied: list[Check] = []
        pooled = False
        if len(terms) == 1 and first.op == "density" and first.value.family == "normal":
            y, mean, scale = first.args
            residual = sub(*[self.linear_form(x, FLOAT_ONE, None) for x in (y, mean)])
            # A mean that is not finite makes the term NaN or -inf, which rejects the point too.
            implied = [s for s in checks if s.ok in (eq(y, y), _is_finite(mean))]
            checks = [s for s in checks if s not in implied]
            self.add_keys(scale, None)
            # The variate is then the first column, and no parameter multiplies it.
            pooled = self.row not in scale.free and self.is_data(y) and self.row in y.free
            pooled &= self.linear.uses[y, None] == 1
            z, peak = div(residual, scale), rebuild(first, (FLOAT_ZERO, FLOAT_ZERO, scale))
            terms = [terms[0].but(value=sub(mul(weight, peak), mul(mul(z, z), 0.5)))]
        else:
            for s in terms:
                self.add_keys(s.value, None)
            terms = [s.but(value=mul(s.value, weight)) for s in terms]
        for check in checks:
            self.add_keys(check.ok, None)
        if not self.possible:
            return None
        self.setup.line = self.loop.line
        self.check_linear_data(implied)
        return self.shorter([*checks, *terms], weight, pooled)

    def shorter(self, body: Block, weight: Symbol, pooled: bool) -> For:
        setup, size = self.setup, (self.keys.rows,)
        columns = [each.fill(setup) for each in (self.keys, self.picks, self.linear)]
        sources, weights = (new_array(setup, "rows", size, type) for type in (INT, FLOAT))
        row = Index(call(setup, compress, *columns, 0 if pooled else -1, sources, weights))
        known: dict[Expr, Expr] = {
            self.kept: row,
            self.row: load(sources.buffer, row, INT),
            weight: load(weights.buffer, row, FLOAT),
        }
        body = [s.mapped(lambda e: substitute(e, known)) for s in body]
        return For(row, body).but(line=self.loop.line)

    def add_keys(self, e: Expr, term: Index | None) -> None:
        """Rows may merge only if they agree in all the data that `e` reads."""

        def inside(x: Expr) -> bool:
            return self.row in x.free and not self.is_data(x, term) and x.op != "sum"

        for x in walk([e], inside):
            if x.op == "load" and inside(x):
                self.add_pick(x.args[1])
            if self.row not in x.free or inside(x):
                continue
            if self.is_data(x, term):
                # A parameter for each row makes every row different.
                self.possible &= stride(x, self.row) is None
                self.keys.position(convert(x, FLOAT), term, ZERO)
            elif self.can_enter(x, term):
                self.add_keys(x.args[1], x.args[0])  # type: ignore[arg-type]
            elif self.row not in x.args[1].free:
                self.add_keys(x.args[0].value, term)  # a sum whose length the row gives
            else:
                self.possible = False

    def add_pick(self, index: Expr) -> None:
        """Rows are sorted by the data that pick their parameters."""
        for x in linear(index):
            if self.row in x.free and self.is_data(x):
                self.picks.position(convert(x, FLOAT), None, ZERO)

    def can_enter(self, e: Expr, term: Index | None) -> bool:
        return e.op == "sum" and term is None and e.args[0].value.free <= self.static

    def linear_form(self, e: Expr, data: Expr, term: Index | None) -> Expr:
        """`data * e` as a sum of terms, each of which has exactly one linear column as a factor."""

        def column(x: Expr) -> Expr:
            return load(self.linear.buffer, self.linear.position(x, term, self.kept), FLOAT)

        if self.row in e.free:
            if self.is_data(e, term):
                return column(mul(data, e))
            if e.op in ("add", "sub", "neg"):
                return make(e.op, *[self.linear_form(x, data, term) for x in e.args])
            if self.can_enter(e, term):
                index = e.args[0]
                assert isinstance(index, Index)
                return summed(index, self.linear_form(e.args[1], data, index))
            orders = {"mul": (e.args, e.args[::-1]), "div": (e.args,)}.get(e.op, ())
            for x, factor in orders:
                if self.row not in factor.free:
                    return make(e.op, self.linear_form(x, data, term), factor)
            for x, factor in orders:
                if self.is_data(factor, term):
                    return self.linear_form(x, make(e.op, data, factor), term)
            self.add_keys(e, term)
        return mul(column(data), e)

    def check_linear_data(self, implied: list[Check]) -> None:
        """Data that would make the mean NaN at every point are named now, by that check."""
        for check in implied[-1:]:
            for e, term in self.linear.starts:
                inner: Block = [check.but(ok=_is_finite(e), values=(*check.values[:-1], e))]
                if all(self.is_data(x) for x in check.values[:-1]):
                    self.setup.emit(
                        self.loop.but(body=inner if term is None else [For(term, inner)])
                    )
