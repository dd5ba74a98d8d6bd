"""Making a likelihood's loop over rows shorter, once for each data set.

Rows with the same data become one row with a weight. In a Gaussian likelihood, the data that
enter the mean linearly need not be the same: such rows become the few rows of a triangular factor.
Each such term gets a loop of its own, and no choice depends on the data.
"""

from collections import Counter
from functools import reduce

from instan.compiler.ir.algebra import (
    add,
    both,
    convert,
    div,
    eq,
    in_row,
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
    summed,
)
from instan.compiler.ir.expr import (
    BOOL,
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
from instan.compiler.ir.reader import call
from instan.compiler.ir.statements import Alloc, Block, Check, For, If, Store, has_effect, nested
from instan.compiler.ir.tensors import View, new_array
from instan.compiler.passes.flatten import flatten
from instan.compiler.passes.fuse import is_short
from instan.compiler.passes.hoist import Setup
from instan.compiler.passes.rewriting import expressions, substituted
from instan.compiler.passes.rows import compress
from instan.compiler.passes.tables import has_cell_for_each


def collapse(block: Block, target: Expr, setup: Setup, taken: Expr = TRUE) -> Block:
    """`taken` is whether the data lead to this block at all."""
    result: Block = []
    for s in block:
        if isinstance(s, If) and s.test.free <= setup.static:
            # The test becomes part of loops' counts, which no pass expands, so it is computed now.
            test = setup.read(setup.cell("test", s.test), ZERO, BOOL) if s.test.costly else s.test
            then = collapse(s.then, target, setup, both(taken, test))
            otherwise = collapse(s.otherwise, target, setup, both(taken, negate(test)))
            result.append(s.but(then=then, otherwise=otherwise))
        elif isinstance(s, For) and _is_likelihood(s, target, setup.static):
            guarded = s.but(count=select(taken, s.count, 0))
            for loop in flatten(guarded, target, setup) or [guarded]:
                result += _merged(loop, target, setup)
        else:
            result.append(s)
    return result


def _merged(loop: For, target: Expr, setup: Setup) -> Block:
    """Each Gaussian term that can be factored gets a loop of its own, and the rest share one."""
    loops: Block = []
    if not is_short(loop):
        for term in _gaussian_terms(loop, target, setup.static):
            checks = [s for s in loop.body if isinstance(s, Check) and _is_implied(s, term.value)]
            alone = loop.but(body=[*checks, term])
            if factored := _Rows(alone, target, setup).factored(term, checks):
                loops.append(factored)
                loop = loop.but(body=[s for s in loop.body if s not in alone.body])
        if loop.body and (merged := _Rows(loop, target, setup).merged()):
            return [merged, *loops]
    return [loop.but(count=loop.index.count), *loops] if loop.body else loops


def _gaussian_terms(loop: For, target: Expr, static: set[Symbol]) -> list[Store]:
    """Those that need nothing else in the body, and that repeat none of its costly work."""
    terms = [s for s in loop.body if isinstance(s, Store) and s.buffer is target]
    own = {x for s in loop.body for x in (s.defines, *s.writes)} - {target}

    def is_cheap(e: Expr) -> bool:
        calls = (x for x in walk([e], lambda x: x.costly) if x.op == "call")
        return not any(loop.index in x.free and not x.free <= {*static, loop.index} for x in calls)

    return [
        s
        for s in terms
        if _is_gaussian(s.value)
        and own.isdisjoint(s.free)
        and (len(terms) == 1 or is_cheap(s.value))
    ]


def _is_implied(s: Check, density: Expr) -> bool:
    """A mean that is not finite makes the term NaN or -inf, which rejects the point too."""
    y, mean, _ = density.args
    return s.ok in (eq(y, y), _is_finite(mean))


def _is_likelihood(loop: For, target: Expr, static: set[Symbol]) -> bool:
    """Whether its passes only add to the target, and there are as many as the data say."""
    plain = loop.writes & loop.free == {target} and not any(map(has_effect, nested(loop.body)))
    return plain and loop.count.free <= static and not loop.flags


def _is_gaussian(e: Expr) -> bool:
    return e.op == "density" and e.value.family == "normal"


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
    def __init__(self, loop: For, target: Expr, setup: Setup) -> None:
        self.loop, self.target, self.setup = loop, target, setup
        self.static, self.row = setup.static, loop.index
        self.keys, self.picks, self.linear = _Columns(loop), _Columns(loop), _Columns(loop)
        self.kept = Symbol("row", INT)  # stands for the shorter loop's index until that is made
        self.weight = Symbol("weight", FLOAT)
        self.columns: dict[Expr, Index] = {}
        self.seen: set[Expr] = set()
        self.possible = True

    def is_data(self, e: Expr, term: Index | None = None) -> bool:
        return all(x in self.static or x is self.row or x is term for x in e.free)

    def merged(self) -> For | None:
        self.add_keys(self.loop.body)
        return self.shorter(self.weighted(self.loop.body), False) if self.possible else None

    def weighted(self, block: Block) -> Block:
        return [
            s.but(value=mul(s.value, self.weight))
            if isinstance(s, Store) and s.buffer is self.target
            else s.within(self.weighted)
            for s in block
        ]

    def factored(self, term: Store, implied: list[Check]) -> For | None:
        y, mean, scale = term.value.args
        residual = sub(*[self.linear_form(x, FLOAT_ONE, None) for x in (y, mean)])
        self.add_key(scale)
        if not self.possible:
            return None
        # Pooling needs the variate as the first column, with no parameter multiplying it.
        pooled = self.row not in scale.free and self.is_data(y) and self.row in y.free
        pooled &= self.linear.uses[y, None] == 1
        z, peak = div(residual, scale), rebuild(term.value, (FLOAT_ZERO, FLOAT_ZERO, scale))
        self.check_linear_data(implied)
        term = term.but(value=sub(mul(self.weight, peak), mul(mul(z, z), 0.5)))
        return self.shorter([term], pooled)

    def shorter(self, body: Block, pooled: bool) -> For:
        setup, size = self.setup, (self.keys.rows,)
        setup.line = self.loop.line
        columns = [each.fill(setup) for each in (self.keys, self.picks, self.linear)]
        sources, weights = (new_array(setup, "rows", size, type) for type in (INT, FLOAT))
        row = Index(call(setup, compress, *columns, 0 if pooled else -1, sources, weights))
        known: dict[Expr, Expr] = {
            self.kept: row,
            self.row: load(sources.buffer, row, INT),
            self.weight: load(weights.buffer, row, FLOAT),
        }
        return For(row, substituted(body, known)).but(line=self.loop.line)

    def add_keys(self, block: Block) -> None:
        for s in nested(block):
            for e in [s.ok] if isinstance(s, Check) else expressions(s):
                self.add_key(e)
            if isinstance(s, For):
                self.add_pick(s.count)  # rows of like length should share a vector

    def add_key(self, e: Expr) -> None:
        """Rows may merge only if they agree in all the data that `e` reads."""
        if self.row not in e.free or e in self.seen:
            return
        self.seen.add(e)
        if self.is_data(e):
            # A key that moves with the row, as n does in `theta[n]`, leaves no two rows equal.
            self.possible &= stride(e, self.row) is None
            self.keys.position(convert(e, FLOAT), None, ZERO)
        elif (term := self.column_of(e)) is not None:
            self.keys.position(convert(e, FLOAT), term, ZERO)
        elif e.op == "load" and (place := self.add_whole_row(e)) is not None:
            self.add_key(place)
        else:
            if e.op == "load":
                self.add_pick(e.args[1])
            for x in (e.args[0].value, e.args[1]) if e.op == "sum" else e.args:
                self.add_key(x)

    def column_of(self, e: Expr) -> Index | None:
        """If `e` is a cell of a data matrix, the index that goes along its row."""
        term, *others = e.free - self.static - {self.row}
        if others or not (isinstance(term, Index) and term.count.free <= self.static):
            return None
        cell = has_cell_for_each(e, (self.row, term)) and stride(e.args[1], self.row) is not None
        return term if cell else None

    def add_whole_row(self, e: Expr) -> Expr | None:
        """For a load from somewhere in the row's own data, take them all, and give the place."""
        buffer, index = e.args
        plain = [mul(x, times) for x, times in linear(index).items() if self.is_data(x)]
        length = stride(reduce(add, plain, ZERO), self.row)
        if buffer not in self.static or length is None or length is ZERO:
            return None
        place = in_row(index, self.row, length)
        if place is not None:
            column = self.columns.setdefault(length, Index(length))
            self.add_key(load(buffer, add(mul(self.row, length), column), e.type))
        return place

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
            self.add_key(e)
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
