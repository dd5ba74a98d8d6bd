"""Finding the summaries of the fitted data, which new data must not change."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from instan.compiler.library.declare import Function
from instan.compiler.lower.flow import VIEWS
from instan.compiler.lower.nodes import is_elementwise
from instan.compiler.lower.prediction.sizes import Along
from instan.compiler.lower.prediction.uses import Names, Unpredictable, is_data, reads
from instan.compiler.stan import tree

_STATISTICS = {"mean", "sd", "variance", "min", "max", "quantile"}
_FACTORS = {"qr_thin_R", "crossprod", "columns_dot_self", "columns_dot_product", "quantile"}
# Each row of the result comes from the same row of the arguments.
_BY_ROW = VIEWS | {"rows_dot_product", "rows_dot_self", "append_col", "append_row", "append_array"}
_BY_ROW |= {"diag_post_multiply", "diag_pre_multiply", "rep_matrix", "rep_array", "multiply"}
_BY_ROW |= {"cumulative_sum", "csr_matrix_times_vector", "qr_thin_Q"}
_ADVICE = "Work it out once in transformed data, in a variable of its own."


def _hands_on(outer: tree.Node, node: tree.Node) -> bool:
    """Whether an expression only picks, repeats or rearranges the cells of one inside it."""
    match outer:
        case tree.Promote(value) | tree.Index(value):
            return value is node
        case tree.Call(name, [first, *_]):
            return first is node and (name in VIEWS or name.startswith("rep_"))
    return False


class Summaries:
    """`along` follows the rows that are new, and `moved` are the variables with new values."""

    def __init__(self, along: Along, moved: Names) -> None:
        self.along, self.uses, self.moved = along, along.uses, moved
        self.frozen: set[tree.Node] = set()
        self.read: Names = set()  # what the frozen expressions need of the fit
        self._entered: set[tree.Definition] = set()

    def find(self, roots: Iterable[tree.Node]) -> None:
        """Add to `frozen` the expressions in these that keep the values that were fitted."""
        for node in roots:
            if isinstance(node, tree.Expression) and self._is_summary(node):
                self._freeze(node)
            elif isinstance(node, tree.Call) and node.name in tree.SIZES:
                continue
            elif isinstance(node, tree.Call) and isinstance(node.callee, tree.Definition):
                self.find(node.arguments)
                if node.callee not in self._entered and node.callee.body:
                    self._entered.add(node.callee)
                    self.find([node.callee.body])
            elif isinstance(node, tree.Assign):
                steps = [x for path in tree.paths(node.target) for x in path[1:]]
                subscripts = [x for step in steps for x in getattr(step, "indices", ())]
                self.find([node.value, *subscripts])
            else:
                self.find(tree.children(node))

    def _moves(self, node: tree.Node) -> bool:
        return bool(self.uses.sources(node) & self.moved)

    def _is_summary(self, node: tree.Expression) -> bool:
        if self._is_baseline(node):
            return self._moves(node)
        if node.type.discrete and node.type.scalar and self._is_number(node):
            return self._is_fitted_count(node) and self._moves(node)
        if isinstance(node, tree.Variable):
            return self._is_gathered(node) and self._ends_as_real(node) and self._moves(node)
        if not isinstance(node, tree.Call) or not isinstance(node.callee, Function):
            return False
        if node.name in tree.SIZES or (node.type.discrete and self._is_size(node)):
            return False
        reduces = self._reduces(node)
        if reduces and not (node.name == "multiply" and self.along.axes(node)):
            return self._moves(node)
        mixes = reduces or not (is_elementwise(node) or node.name in _BY_ROW or "ode_" in node.name)
        if mixes and any(map(self.along.axes, node.arguments)) and self._moves(node):
            why = "ties the rows together, so that it has no value for new ones"
            raise Unpredictable(node, why, "Predict them in generated quantities.")
        return False

    def _is_number(self, node: tree.Expression) -> bool:
        """Whether an integer is the same in every row, and ends up in a real number."""
        around: Iterator[Any] = self.uses.around(node)
        ends = (x for x in around if not (is_elementwise(x) and x.type.discrete))
        is_fixed = all(x.role == "top" for x in reads(node)[0])
        return is_fixed and (isinstance(next(ends, None), tree.Promote) or self._ends_as_real(node))

    def _is_fitted_count(self, node: tree.Expression) -> bool:
        writes = [x for each in self.uses.sources(node) for x in self.uses.writes[each]]
        return self.along.counts(node) or any(map(self._reduces, tree.walk(node, *writes)))

    def _is_size(self, node: tree.Call) -> bool:
        """Whether an integer says how many the new data have of something."""
        if node.name not in ("min", "max"):
            return node.name == "sum"
        outer = next(x for x in self.uses.around(node) if not isinstance(x, tree.Expression))
        named: list[Any] = [x for x in tree.variables(*self.uses.ends) if x.declaration is outer]
        ends = [x for use in named or [node] for x in (use, *self.uses.around(use))]
        is_fitted = any(getattr(x, "block", "") == "parameters" for x in ends)
        return not is_fitted and not self.uses.ends.isdisjoint(ends)

    def _ends_as_real(self, node: tree.Expression, passed: tuple[tree.Node, ...] = ()) -> bool:
        """Whether it serves as a quantity. Integers may instead lay out the new rows."""
        if not node.type.discrete:
            return True
        match outer := self.uses.parent.get(node):
            case tree.Expression() if _hands_on(outer, node) or is_elementwise(outer):
                return self._ends_as_real(outer, passed)
            case tree.Collection():
                return self._ends_as_real(outer, passed)
            case tree.Call(name) if name in _STATISTICS | {"sum"}:
                return self._ends_as_real(outer, passed)
            case tree.Assign() | tree.Declaration() if outer.value is node and outer not in passed:
                copies = tree.targets(outer) if isinstance(outer, tree.Assign) else {outer}
                uses = [x for x in self.uses.reading if x.declaration in copies]
                return bool(uses) and all(self._ends_as_real(x, (*passed, outer)) for x in uses)
        return False

    def _is_baseline(self, node: tree.Expression) -> bool:
        """Whether it is a fixed row that the others are measured from, as x[1] in x - x[1]."""
        if not (origins := self._fixed_rows(node)):
            return False
        others = list(self._combined_with(node))
        named = reads(*others)[0]
        by_row = self.along.repeats(node) or any(map(self.along.axes, others))
        return by_row and bool(origins & (named | self.uses.made_of(set(filter(is_data, named)))))

    def _fixed_rows(self, node: tree.Node) -> Names:
        """The x of a fixed row such as x[1], also by way of a variable that is set to one."""
        match node:
            case tree.Index(value, indices) if not self.along.axes(node):
                rows = [x for k, x in enumerate(indices) if k in self.along.axes(value)]
                if rows and all(x.role == "top" for x in reads(*rows)[0]):
                    return reads(value)[0]
            case tree.Variable(declaration=named) if is_data(named) and not self.along.axes(node):
                writes = self.uses.writes[named]
                if len(writes) == 1 and writes[0].span.end <= node.span.start:
                    return {x for part in tree.walk(*writes) for x in self._fixed_rows(part)}
        return set()

    def _combined_with(self, node: tree.Node) -> Iterator[tree.Expression]:
        """The other operands of the arithmetic around it, as far as that is on data alone."""
        for outer in self.uses.around(node):
            if isinstance(outer, tree.Call) and (is_elementwise(outer) or outer.operator):
                yield from (x for x in outer.arguments if x is not node)
                if any(x.block == "parameters" for x in self.uses.sources(outer)):
                    return
            elif not _hands_on(outer, node):
                return
            node = outer

    def _reduces(self, node: tree.Node) -> bool:
        """Whether a call of the library makes something of all the rows together."""
        if not isinstance(node, tree.Call) or not isinstance(node.callee, Function):
            return False
        if node.name in tree.SIZES or node.name in VIEWS or not node.arguments:
            return False
        first, axes = node.arguments[0], [self.along.axes(x) for x in node.arguments]
        if node.name == "multiply" and first.type.rank and 0 in axes[1]:
            return node.arguments[1].type.base != "row_vector"
        whole = isinstance(first, tree.Variable) and first.declaration.block == "data"
        if node.name in _STATISTICS and whole and first.type.rank:
            return True
        return any(axes) and (node.type.scalar or node.name in _FACTORS)

    def _is_gathered(self, use: tree.Variable) -> bool:
        """Whether it reads, after a loop over the rows, what that loop has added up."""
        variable, along = use.declaration, self.along
        if variable.role not in ("top", "local") or along.declared(variable):
            return False
        writes = [x for x in self.uses.writes[variable] if isinstance(x, tree.Assign)]
        loops = {loop for x in writes for loop in along.loops(x)} - {*along.loops(variable)}
        earlier = any(loop.span.start < use.span.start for loop in loops)
        return earlier and loops.isdisjoint(self.uses.around(use))

    def _freeze(self, node: tree.Expression) -> None:
        """It will be worked out from the fitted variables' last values, if it read those."""
        why = "summarises rows that the new data change"
        outer = [x for x in self.uses.around(node) if isinstance(x, tree.Assign)]
        updated = tree.targets(outer[0]) if outer and isinstance(node, tree.Variable) else set()
        for variable in reads(node)[0]:
            if variable.role == "loop" and not self.along.repeats(variable):
                continue
            is_outermost = all(isinstance(x, tree.Block) for x in self.uses.around(variable))
            if not is_outermost:
                raise Unpredictable(node, f"{why}, by way of {variable.name}", _ADVICE)
            here = [x.span for x in self.uses.writes[variable] if x.span.source is node.span.source]
            later = any(span.end >= node.span.end for span in here)
            if later and variable not in updated:
                raise Unpredictable(node, f"{why}, and {variable.name} is set again", _ADVICE)
        self.frozen.add(node)
        self.read |= {x for x in reads(node)[0] if x.role != "loop"}
