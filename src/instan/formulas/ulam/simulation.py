"""From the plan of a model, the plan of a program that derives and draws on stored parameters.

Drawing is one more rewriting: `y ~ dnorm(mu, s)` becomes `gq> y <- normal_rng(mu, s)`. The values
that the caller supplies are unconstrained parameters, so a row of them is a point of the program.
"""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from instan.errors import DataError, ProgramError
from instan.formulas.parser import fill
from instan.formulas.tree import Line, Node, renaming, suggestion
from instan.formulas.ulam import functions, truncated
from instan.formulas.ulam.bounds import drawn_bounds, has_other_bounds
from instan.formulas.ulam.expand import inline
from instan.formulas.ulam.plan import Plan
from instan.formulas.ulam.scope import MOST_GAPS, PLAIN, Column, Size, Variable, fresh
from instan.formulas.ulam.steps import Step, is_reduction

_PRODUCTS = ("*", "%*%", "compose_noncentered", "diag_pre_multiply", "diag_post_multiply")


class Undrawable(ProgramError):
    """A line gives a density, but no way to draw from it."""


def repeated(
    new: Mapping[str, Column], old: Mapping[str, tuple[int, ...]]
) -> tuple[dict[str, Column], dict[int, int]]:
    """The new columns with single values repeated, and what has become of each `old` length."""
    found, lengths = dict(new), dict[int, int]()
    for name, column in new.items():
        if old[name]:
            count = len(column.values) if column.values.ndim else 1
            known = lengths.get(old[name][0], 1)
            lengths[old[name][0]] = count if known == 1 else known
    for name, column in new.items():
        if len(old[name]) == 1 and column.values.size == 1:
            values = np.full(lengths[old[name][0]], column.values.item())
            found[name] = replace(column, values=values)
    return found, lengths


class Simulation:
    """Ask for names with `want`, then take the `plan`.

    `new` replaces columns, and parameters that go by row. The outcomes and parameters in `drawn`
    come from their lines; other parameters, and the derived names in `given`, are supplied.
    """

    def __init__(
        self,
        fitted: Plan,
        new: Mapping[str, Column] | None = None,
        drawn: Collection[str] = (),
        given: Collection[str] = (),
    ) -> None:
        self.fitted, self.drawn, self.given = fitted, drawn, given
        self.new = dict(new or {})
        self.lines: list[Line] = []
        self.columns: dict[str, Column] = {}
        self.supplied: dict[str, str] = {}  # each parameter here, and the fitted name it stands for
        self._taken = set(fitted.taken)
        self._seen: set[str] = set()
        self._redrawn: list[Variable] = []
        self._made: dict[object, Node] = {}
        # The columns that mark missing values, where none are missing any longer.
        self._complete = {k for k, x in fitted.columns.items() if self._changes(x.gaps_of)}
        self._latent = _latent(fitted) if self.new or drawn else set()
        self.lengths = self._new_lengths()
        if new is not None and not new and fitted.rows:
            self.lengths[fitted.rows.value] = 1

    def _new_lengths(self) -> dict[int, int]:
        """What has become of each length of the fitted columns."""
        old = {
            name: self.fitted.columns[name].values.shape
            if name in self.fitted.columns
            else (self.fitted.variables[name].shape[0].value,)
            for name in self.new
        }
        self.new, lengths = repeated(self.new, old)
        return lengths

    def plan(self) -> Plan:
        for latent in self._redrawn:
            self._require_unmeasured(latent)
        return Plan(self.lines, self.columns)

    @property
    def uses_new(self) -> bool:
        """Whether what has been asked for reads any of the new values, or stands in for them."""
        return not self._seen.isdisjoint(self.new)

    def want(self, name: str) -> None:
        self._visit(Node("name", name))
        self.lines = [
            replace(line, block="gq") if line.subject.value == name and line.arrow != "~" else line
            for line in self.lines
        ]

    def want_log_likelihood(self, outcome: str) -> str:
        """Ask for the log density of each row of an outcome, and return its name."""
        steps = self.fitted.steps_of(outcome)
        place, loops = steps[0].line.left, steps[0].loops
        name = self._fresh("log_lik", place)
        type = self._type("", [self._rows(size) for size in loops], place)
        left = name.at(*(place.make("loop", axis) for axis in range(len(loops))))
        conditions = [(_unskipped(x.line) if self.new else x.line).condition for x in steps]
        # A row that no line covers stays NaN.
        for condition in conditions if all(conditions) else [None]:
            self._add(Line(left, "<-", place.make("number", 0), "gq", type, condition))
        for step, condition in zip(steps, conditions, strict=True):
            term = self._with_width(step, step.density.log(step.target))
            self._add(Line(left, "+=", term, "gq", type, condition))
        return name.value

    def want_truth(self, condition: Node, rows: Size | None) -> str:
        """Ask for 1 in each row where a condition holds and 0 elsewhere, and return its name."""
        name = self._fresh("holds", condition)
        truth = fill("ifelse(x, 1, 0)", condition, {"x": condition})
        self._add(Line(name, "<-", truth, "gq", self._type("", [rows] if rows else [], condition)))
        return name.value

    def _fresh(self, name: str, place: Node) -> Node:
        self._taken.add(name := fresh(name, self._taken))
        self._seen.add(name)
        return place.make("name", name)

    def _add(self, line: Line) -> None:
        line = line.rewrite(self._adapt)
        self.lines.append(line)
        for node in line.walk():
            if node.kind == "name":
                self._visit(node)

    def _changes(self, name: str) -> bool:
        return name in self.new or (name in self.drawn and name in self.fitted.columns)

    def _adapt(self, node: Node) -> Node | None:
        """Changed columns have nothing missing, and summaries keep the values that were fitted."""
        if node.calls("merge_missing") and self._changes(node.args[0].value):
            return node.args[0]
        if node.kind == "name" and node.value in self._complete:
            return node.make("number", 0)
        if node.calls("standardize") and (macro := functions.expand_macro(node)):
            return macro.rewrite(self._adapt)
        if node.kind != "call" or not set(node.names) <= self.fitted.taken:
            return None
        if not (self.fitted.is_summary(node) or self._reduces_rows(node)):
            return None
        whole = inline(node, self.fitted.lines)
        names = self._fitted_names(whole.names, node)
        return whole.rewrite(renaming(names)) if names else None

    def _differs(self, name: str) -> bool:
        """Whether a name that is not derived stands for other values here than in the fit."""
        if self._changes(name) or name in self._complete:
            return True
        if column := self.fitted.columns.get(name):
            return any(length in self.lengths for length in column.values.shape[:1])
        variable = self.fitted.variables[name]
        return (
            variable.role == "parameter"
            and name not in self.drawn
            and (self._grows(variable) or self._is_stale(variable))
        )

    def _is_stale(self, variable: Variable) -> bool:
        """Whether it is a latent value for each row, and the rows or its predictors are new."""
        fitted = self.fitted
        if variable.name not in self._latent or variable.name in {*self.new, *self.given}:
            return False
        sources = fitted.sources([step.right for step in fitted.steps_of(variable.name)])
        latent = [fitted.variables[name] for name in sources & self._latent - {variable.name}]
        is_resized = self._rows(variable.shape[0]) != variable.shape[0]
        return is_resized or any(map(self._changes, sources)) or any(map(self._is_stale, latent))

    def _require_unmeasured(self, latent: Variable) -> None:
        """A draw from its prior would ignore a measurement of it in the new data."""
        # The first outcome is what the model predicts, so new data may hold it.
        subjects = dict.fromkeys(x for line in self.fitted.lines for x in line.subject.names)
        observed = [name for name in subjects if name in self.fitted.columns]
        for name in {*observed[1:]} & self.new.keys() - {*self.drawn}:
            for step in self.fitted.steps_of(name):
                if latent.name in self.fitted.sources([step.right]):
                    message = f"This measures `{latent.name}`, so the new data must give that too."
                    raise step.line.left.fault(message, DataError)

    def _grows(self, variable: Variable) -> bool:
        return any(self._groups(size) != size for size in variable.shape)

    def _reduces_rows(self, call: Node) -> bool:
        """Whether a call makes one number of rows or groups that differ here."""
        fitted = self.fitted
        sources = [fitted.lookup(call.make("name", name)) for name in fitted.sources([call])]
        many = [x for x in sources if x.role != "data" or x.shape[:1] == (fitted.rows,)]
        return any(self._differs(x.name) for x in many) and is_reduction(call, fitted)

    def _fitted_names(self, names: Iterable[str], place: Node) -> dict[str, str]:
        """For those of these names that differ here, others that keep the fitted values."""
        return {
            name: self._fitted_copy(name, place).value
            for name in names
            if any(map(self._differs, self.fitted.sources([place.make("name", name)])))
        }

    def _fitted_copy(self, name: str, place: Node) -> Node:
        if name not in self._made:
            copy = self._made[name] = self._fresh(f"{name}_fitted", place)
            variable = self.fitted.lookup(place.make("name", name))
            if variable.role == "data":
                self.columns[copy.value] = self.fitted.columns[name]
            elif variable.role == "parameter":
                self._supply(variable, copy)
            else:
                for line in self._definitions(variable, variable.shape):
                    names = [x.value for x in line.walk() if x.kind == "name"]
                    known = [x for x in names if x in self.fitted.taken]
                    self._add(line.rewrite(renaming(self._fitted_names(known, place))))
        return self._made[name]

    def _visit(self, node: Node) -> None:
        if (name := node.value) in self._seen:
            return
        self._seen.add(name)
        variable = self.fitted.lookup(node)
        if name in self.drawn:
            self._draw(variable)
        elif self._is_stale(variable):
            self._redrawn.append(variable)
            self._draw(variable)
        elif variable.role == "data" or name in self.new:
            self._column(node)
        elif variable.role == "derived" and name not in self.given:
            for line in self._definitions(variable, [self._rows(x) for x in variable.shape]):
                self._add(line)
        elif self._grows(variable):
            self._grow(variable)
        else:
            self._supply(variable, node)

    def _column(self, node: Node) -> None:
        column = self.new.get(node.value) or self.fitted.columns[node.value]
        shape = column.values.shape
        if node.value not in self.new and shape and shape[0] in self.lengths:
            raise node.fault(f"The new data lack `{column.title}`.", DataError)
        if node.value in self.new and column.missing.any():
            raise node.fault(f"In the new data, {column.first(column.missing)}.", DataError)
        self.columns[node.value] = column

    def _groups(self, size: Size) -> Size:
        """A size with room for the groups of the new data."""
        if size.column not in self.new:
            return size
        column = self.new[size.column]
        if column.values.ndim and column.levels > size.value + column.values.size + MOST_GAPS:
            raise DataError(
                f"In the new data, {column.title} counts to {column.levels:,}. Number new groups"
                f" from {size.value + 1}."
            )
        return size._replace(value=max(size.value, column.levels))

    def _rows(self, size: Size) -> Size:
        is_latent = any(size == self.fitted.variables[name].shape[0] for name in self._latent)
        if (size.column or size.text.isdigit()) and not is_latent:
            return self._groups(size)
        return size._replace(value=self.lengths.get(size.value, size.value))

    def _count(self, size: Size, place: Node) -> Node:
        """A size as data, so that other new data need no other program."""
        if size.text.isdigit():
            return place.make("number", size.value)
        if size not in self._made:
            self._made[size] = name = self._fresh("size", place)
            self.columns[name.value] = Column(size.text, np.array(float(size.value)))
        return self._made[size]

    def _type(self, base: str, shape: Sequence[Size], place: Node) -> Node:
        if not shape:
            return place.make("call", "real", place.make("number", 1))
        base = base if base not in ("", "int", "real") else "matrix" if shape[1:] else "vector"
        return place.make("call", base, *(self._count(size, place) for size in shape))

    def _supply(self, variable: Variable, name: Node) -> None:
        place = variable.lines[0].left
        name = place.make("name", name.value)
        self.supplied[name.value] = variable.name
        type = self._type(variable.base, variable.shape, place)
        self.lines.append(Line(name, "~", place.make("empty"), type=type))

    def _definitions(self, variable: Variable, shape: Sequence[Size]) -> Iterator[Line]:
        for step in self.fitted.steps_of(variable.name):
            line = replace(step.line, block="", arrow="<<-" if step.whole else "<-")
            if variable.name in self.fitted.inferable:
                yield replace(line, type=None)
            else:
                type = self._type(variable.base, shape, line.left)
                yield replace(line, left=_by_element(step.target), right=step.right, type=type)

    def _grow(self, variable: Variable) -> None:
        """Draw every group afresh, then put back those that were fitted."""
        place = variable.lines[0].left
        grown = [size for size in variable.shape if self._groups(size) != size]
        steps = self.fitted.steps_of(variable.name)
        if variable.role == "derived" or any(not set(grown) <= set(step.loops) for step in steps):
            raise place.fault(
                f"The new data have new groups of `{self.new[grown[0].column].title}`, but this"
                " line ties the groups together, so it cannot draw one more.",
                DataError,
            )
        if not self._varies(variable, grown):
            column, known = self.new[grown[0].column], grown[0].value
            code = int(column.values[column.values > known].min(initial=column.levels))
            label = column.labels[code - 1] if column.labels else str(code)
            hint = suggestion(label, column.labels[:known]) if column.labels else ""
            raise place.fault(
                f"The new data have `{column.title}` = {label!r}, which was not fitted.{hint} Only"
                " varying effects, whose prior has parameters, can predict a new group.",
                DataError,
            )
        self._draw(variable)
        kept = self._fitted_copy(variable.name, place)
        one = place.make("number", 1)
        corner = [one.into(":", self._count(size, place)) for size in variable.shape]
        left = place.make("name", variable.name).at(*corner)
        self._add(Line(left, "<<-", kept, "gq", gathers=True))

    def _varies(self, variable: Variable, groups: Sequence[Size]) -> bool:
        """Whether the fit says how groups differ: by their prior's parameters, or by a scale."""
        fitted, steps = self.fitted, self.fitted.steps_of(variable.name)
        if fitted.sources([step.right for step in steps]) & {
            each.name for each in fitted.parameters if each is not variable
        }:
            return True
        standard = all(slot.constant == 1 for step in steps for slot, _ in step.density.slots[-1:])
        shared = {
            each.name for each in fitted.parameters if not {*groups, fitted.rows} & {*each.shape}
        }
        products = (
            [fitted.sources([factor]) for factor in node.args]
            for line in fitted.lines
            for node in line.right.walk()
            if node.calls(*_PRODUCTS)
        )
        return standard and any(
            variable.name in one and shared & other
            for factors in products
            for one, other in itertools.permutations(factors, 2)
        )

    def _with_width(self, step: Step, node: Node) -> Node:
        """An expression that no longer needs its line to tell how long its vectors are."""

        def rule(each: Node) -> Node | None:
            if not each.calls(".vector") or not step.width:
                return None
            width = self._count(self._rows(step.width), each)
            return each.args[0].rewrite(rule).into(".vector", width)

        return node.rewrite(rule)

    def _draw(self, variable: Variable) -> None:
        steps = self.fitted.steps_of(variable.name)
        place = (steps[0].line if steps else variable.lines[0]).left
        by_row = variable.role == "data" or self._is_stale(variable)
        resize = self._rows if by_row else self._groups
        shape = [resize(size) for size in variable.shape]
        name, type = place.make("name", variable.name), self._type(variable.base, shape, place)
        whole = [s for s in steps if not s.line.condition and not s.is_part]
        if not steps or (whole and len(steps) > 1):
            count = "more than one distribution" if steps else "no prior"
            raise place.fault(f"{name.value} has {count}, so it cannot be drawn.", Undrawable)
        unsorted = name
        if variable.kind.endswith("ordered"):
            unsorted = self._fresh(f"{variable.name}_unsorted", place)
            left = name.at(*(place.make("loop", axis) for axis in range(len(shape) - 1)))
            self._add(Line(left, "<-", unsorted.at(*left.args[1:]).into("sort_asc"), "gq", type))
        for step in steps:
            value = self._as_observed(name, self._random(variable, step))
            left = _by_element(step.target)
            if step.line.subject.calls("c"):
                k = step.line.subject.names.index(variable.name)
                left = _by_element(step.target.args[k])
                joint = self._joint(step, value, shape, left.args[1:])
                value = joint.at(*left.args[1:], place.make("number", k + 1))
            left = left.rewrite(renaming({variable.name: unsorted.value}))
            line = _unskipped(step.line) if variable.role == "data" else step.line
            self._add(replace(line, left=left, arrow="<-", right=value, block="gq", type=type))

    def _as_observed(self, name: Node, value: Node) -> Node:
        """Where an outcome reads itself, as in `W ~ dbinom(W + L, p)`, that is the data's value."""
        if name.value not in self.fitted.columns or name.value not in self.fitted.sources([value]):
            return value
        self._column(name)
        copy = self._fresh(f"{name.value}_observed", name)
        self.columns[copy.value] = self.columns.pop(name.value)
        return inline(value, self.fitted.lines).rewrite(renaming({name.value: copy.value}))

    def _joint(self, step: Step, value: Node, shape: list[Size], loops: Sequence[Node]) -> Node:
        """One draw serves all the members of a `c()`."""
        if step not in self._made and step.width:
            place = step.line.left
            self._made[step] = name = self._fresh("_".join(step.line.subject.names), place)
            type = self._type("vector", [*shape, step.width], place)
            condition = _unskipped(step.line).condition
            self._add(Line(name.at(*loops), "<-", value, "gq", type, condition))
        return self._made[step]

    def _random(self, variable: Variable, step: Step) -> Node:
        density, place = step.density, step.line.right
        families = [each.name for each in density.parts or (density,)]
        ordered = variable.kind.endswith("ordered")
        # Sorting gives the prior of an ordered vector only if its elements share one.
        alike = (
            not density.support.rank
            and not step.is_part
            and not any(self.fitted.lookup(n).shape for n in place.walk() if n.kind == "name")
        )
        constrained = variable.kind not in PLAIN
        bounds = drawn_bounds(variable, step)
        fits = alike if ordered else density.support.rank or not constrained
        drawable = all(name == "mixture" or functions.overloads(f"{name}_rng") for name in families)
        # A bound that the density knows nothing of also weighs on the density's own parameters.
        varies = self.fitted.sources([place]) & {each.name for each in self.fitted.parameters}
        tilts = varies and variable.name in self.drawn and has_other_bounds(variable, step)
        if tilts or not fits or not drawable or (any(bounds) and density.support.rank):
            raise place.fault("There is no way to draw from this distribution.", Undrawable)
        width = self._count(self._rows(step.width), place) if step.width else place
        value = self._with_width(step, density.draw(width))
        if not any(bounds):
            return value
        ends = [bound or place.make("empty") for bound in bounds]
        exact = density.name + truncated.SUFFIX
        if not functions.overloads(exact):
            return value.into(".within", *ends)
        endless = str(truncated.OPEN_COUNT) if density.discrete else "positive_infinity()"
        low, high = (
            fill(sign + endless, place, {}) if end.kind == "empty" else end
            for end, sign in zip(ends, "-+", strict=True)
        )
        return place.make("call", exact, low, high, *value.args)


def _latent(plan: Plan) -> set[str]:
    """The parameters with a value for each row: as many, and neither coefficients nor groups."""
    others = set()
    for node in (node for line in plan.lines for node in line.right.walk()):
        if node.calls("%*%", "dot_product", "merge_missing"):
            others |= plan.sources(node.args[1:])
        elif node.kind == "index" and node.args[1].kind not in ("loop", "empty"):
            others.add(node.args[0].value)
    vectors = [x for x in plan.parameters if x.shape and x.kind in PLAIN and x.name not in others]
    return {x.name for x in vectors if plan.rows and x.shape[0].value == plan.rows.value}


def _unskipped(line: Line) -> Line:
    """Rows that the fit has skipped can still be predicted."""
    return line.rewrite(lambda node: node.make("number", 1) if node.calls(".kept") else None)


def _by_element(target: Node) -> Node:
    """A left side on which a number picks an element, though the line has a type."""
    return replace(target, value="[[") if target.kind == "index" else target
