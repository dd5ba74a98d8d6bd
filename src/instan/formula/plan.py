"""The role, type and shape of each name in a model, and the order in which they can be computed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from instan.errors import DataError
from instan.formula.expressions import SCALAR, WHOLE, Reading
from instan.formula.families import Density, density_of
from instan.formula.parser import TYPES
from instan.formula.scope import SQUARE, Column, Scope, Size, Variable, literal
from instan.formula.steps import Step, is_element, step_of
from instan.formula.tree import Line, Node, suggestion
from instan.library.declare import Domain
from instan.library.multivariate import domains

Shape = tuple[Size, ...]

# The type that keeps a parameter inside a domain.
_KINDS = {
    domains.simplex: "simplex",
    domains.simplexes: "simplex",
    domains.cut_points: "ordered",
    domains.correlation: "corr_matrix",
    domains.covariance: "cov_matrix",
}


class Plan(Scope):
    """`starts` gives the shapes of initial values, and `others` the data's unused names."""

    def __init__(
        self,
        lines: Sequence[Line],
        columns: Mapping[str, Column],
        starts: Mapping[str, tuple[int, ...]] | None = None,
        others: Sequence[str] = (),
    ) -> None:
        super().__init__(columns, (n.value for x in lines for n in x.walk() if n.kind == "name"))
        self.lines, self.starts, self.others = list(lines), starts or {}, others
        self.order: list[Variable] = []  # each after those that it depends on
        self.steps: dict[Line, Step] = {}
        self.inferable: set[str] = set()  # derived names whose shape follows from their line
        self.densities = {line: density_of(line.right) for line in lines if line.arrow == "~"}
        self._own: dict[str, list[Line]] = {}
        self._open: list[str] = []
        for line in lines:
            for member in line.members:
                self._own.setdefault(member.value, []).append(line)
        outcomes = [m for line in lines for m in line.members if m.value in columns]
        shapes = [self.lookup(member).shape for member in outcomes]
        self.rows = next((shape[0] for shape in shapes if shape), None)
        for line in lines:
            for member in line.members:
                self.lookup(member)
        for line, density in self.densities.items():
            if density.name != "flat":
                self.steps[line] = self._sampling(line, density)
        # Reading each statement once settles which names are ints, and which are read whole.
        for step in self.steps.values():
            step.statement(self)
        self._check_blocks()

    @property
    def parameters(self) -> list[Variable]:
        """In the order of their lines."""
        return [v for name in self._own if (v := self.variables[name]).role == "parameter"]

    @property
    def derived(self) -> list[Variable]:
        return [v for name in self._own if (v := self.variables[name]).role == "derived"]

    def steps_of(self, name: str) -> list[Step]:
        """The definitions of a derived name, or the densities of another."""
        derived = self.variables[name].role == "derived"
        lines = [line for line in self._own.get(name, ()) if (line.arrow != "~") == derived]
        return [self.steps[line] for line in lines if line in self.steps]

    def sources(self, nodes: Sequence[Node], stored: bool = True) -> set[str]:
        """The names that these read, also through derived names: stored ones, if `stored`."""
        found: set[str] = set()
        waiting = [name for node in nodes for name in node.names]
        while waiting:
            if (name := waiting.pop()) not in found:
                found.add(name)
                variable = self.variables.get(name)
                if variable and variable.role == "derived" and (stored or not variable.block):
                    waiting += [n for s in self.steps_of(name) for x in s.nodes for n in x.names]
        return found

    def observes(self, step: Step) -> bool:
        """Whether a step is part of the likelihood."""
        if step.line.arrow != "~":
            return False
        columns = [self.columns.get(name) for name in self.sources([step.line.subject])]
        role = self.lookup(step.line.members[0]).role
        return (
            role == "data"
            or any(column and column.missing.any() for column in columns)
            or (
                role == "derived"
                and not any(v.name in self.sources([step.target]) for v in self.parameters)
            )
        )

    def lookup(self, node: Node) -> Variable:
        name = node.value
        if name in self.variables or name in self.columns:
            return super().lookup(node)
        if name in self._open:
            circle = " -> ".join([*self._open[self._open.index(name) :], name])
            raise node.fault(f"{node.quoted} depends on itself: {circle}.")
        self._open.append(name)
        definitions = [line for line in self._own[name] if line.arrow != "~"]
        variable = Variable(name, "derived" if definitions else "parameter")
        variable.lines = definitions or self._own[name]
        for line in variable.lines:
            for each in (n for part in line.inputs for n in part.walk() if n.kind == "name"):
                if each.value != name or line.arrow != "~" or not line.right.calls("custom"):
                    self.lookup(each)
        (self._derive if definitions else self._shape_parameter)(variable)
        self.variables[self._open.pop()] = variable
        self.order.append(variable)
        return variable

    def _declared(self, name: str) -> tuple[str, Shape | None]:
        """The type and the shape that the left sides of a name's lines give it."""
        kind, found = "", []
        for line in self._own[name]:
            subscripts = () if line.gathers else line.subscripts
            if line.type:
                kind, sizes = line.type.value, [self.size(each) for each in line.type.args]
                if kind in ("real", "int") and sizes == [literal(1)]:
                    sizes = []
                elif not sizes:
                    continue
                sizes += sizes[-1:] * (kind in SQUARE)
                groups = [s for s in subscripts if s.kind in ("name", "number")]
                groups = [s for s in groups if not is_element(line, s)]
                return kind, (*map(self.size, groups), *sizes)
            if subscripts:
                found.append([self._axis(each) for each in subscripts])
        if len({len(sizes) for sizes in found}) > 1:
            raise self._own[name][-1].left.fault(
                f"`{name}` has another number of subscripts above."
            )
        return kind, tuple(map(_largest, zip(*found, strict=True))) if found else None

    def _axis(self, subscript: Node) -> Size:
        return self.rows if subscript.kind == "loop" and self.rows else self.size(subscript)

    def _derive(self, variable: Variable) -> None:
        kind, declared = self._declared(variable.name)
        variable.integer = kind == "int"
        kind = "" if kind in ("real", "int") else kind
        plain = [line for line in variable.lines if not (line.condition or line.subscripts)]
        if len(plain) > 1 and plain[1].arrow != "+=":
            raise plain[1].left.fault(
                f"{plain[1].left.quoted} is defined on line {plain[0].number}."
            )
        ranks = {}
        for line in variable.lines:
            whole = line.arrow == "<<-" or (kind in ("matrix", *SQUARE) and not line.subscripts)
            right = line.right.args[0] if line.right.calls(".within") else line.right
            reading = Reading(self, guarded=True)
            if line.condition:
                reading.test(line.condition)
            value = reading.unsplit(right, WHOLE if whole else SCALAR, variable.integer)
            ranks[line] = value.type.rank, whole
            rows = (
                None
                if line.subscripts
                else reading.length() or (self.rows if reading.rows else None)
            )
            if rows and value.type.rank > 1:
                raise right.fault("This is a matrix in each row. The matrix product is `%*%`.")
            inferred = None if value.shape is None else (*filter(None, [rows]), *value.shape)
            if declared is None and inferred is None:
                raise line.left.fault(
                    f"The size of {line.left.quoted} is not clear. Give it a type, as in"
                    f" `{value.type.base}[{'n, m' if value.type.rank > 1 else 'n'}]: {variable.name}`."
                )
            if inferred is not None and (declared is None or len(declared) == len(inferred)):
                if len(variable.lines) == 1 and not line.subscripts:
                    self.inferable.add(variable.name)
                if declared is None:
                    kind = kind or (value.type.base if value.type.rank else "")
                    declared, variable.by_row = inferred, bool(rows)
        variable.shaped(declared or (), kind)
        for line, (rank, whole) in ranks.items():
            rank = len(variable.shape) if whole and not line.subscripts else rank
            self.steps[line] = step = step_of(line, variable.shape, rank, self, whole)
            variable.by_row |= len(variable.shape) == len(step.loops) == 1 and not line.subscripts

    def slots(self, name: str) -> Iterator[tuple[Node, Domain, Line]]:
        """The arguments of distributions that are this name, with or without subscripts."""
        for line, density in self.densities.items():
            for argument, domain in density.slots:
                base = argument.args[0] if argument.kind == "index" else argument
                if base.kind == "name" and base.value == name:
                    yield argument, domain, line

    def _shape_parameter(self, variable: Variable) -> None:
        name, first = variable.name, variable.lines[0]
        priors = [self.densities[line] for line in variable.lines]
        if first.subject.calls("c") and first.type:
            raise first.type.fault(
                "With `c()`, each name is one element of the draw: drop the type."
            )
        kind, shape = self._declared(name)
        if kind == "int" or any(prior.discrete for prior in priors):
            self._not_observed(
                first, name, "A parameter cannot be discrete: sum over it with `custom`."
            )
        start = tuple(map(literal, self.starts.get(name, ())))
        elements = [s for line in variable.lines for s in line.subscripts if is_element(line, s)]
        if elements and len(start) == len(shape or ()) and not kind:
            shape = tuple(map(_largest, zip(shape or (), start, strict=True)))
        own = priors[0].support if not first.subject.calls("c") else None
        kinds = [_KINDS.get(domain) for _, domain, _ in self.slots(name)]
        if own:
            factor = priors[0].name == "lkj_corr_cholesky"
            kinds.insert(0, "cholesky_factor_corr" if factor else _KINDS.get(own))
        if kind in ("", "real", "vector", "matrix"):
            kind = next(filter(None, kinds), "" if kind == "real" else kind)
        if shape is None:
            rank = TYPES[kind] + (kind in SQUARE) if kind else own.rank if own else 0
            shape = start if len(start) >= max(rank, 1) else self._infer(variable, rank)
        variable.shaped(shape, kind if len(shape) >= TYPES.get(kind, 0) + (kind in SQUARE) else "")
        if len(elements) == len(variable.lines) and len(shape) == 1 and not start:
            absent = set(range(1, shape[0].value + 1)) - {each.constant for each in elements}
            if absent:
                raise first.left.fault(
                    f"`{name}[{min(absent)}]` has no prior. One for all its elements reads"
                    f" `vector[{shape[0].value}]: {name} ~ ...`."
                )
        for axis, size in enumerate(shape):
            if size.index and (labels := self.columns[size.index].labels):
                variable.labels[axis] = labels

    def _infer(self, variable: Variable, rank: int) -> Shape:
        """A parameter's shape, from the places that it fills and from its prior's arguments."""
        name, line = variable.name, variable.lines[0]
        for argument, domain, user in self.slots(name):
            # A mean is shared by the rows of an outcome, but not by the members of a draw.
            shared = domain is domains.finite_vectors and len(self._shape_of(user) or ()) == 1
            shared = shared and not user.subject.calls("c") or domain is domains.positive_vectors
            if argument.kind == "name" and domain.rank and not shared:
                if width := self._width(user, self.densities[user]):
                    return (width,) * domain.rank
        if used := self._shape_from_uses(name):
            return used
        reading, prior = Reading(self, guarded=True), self.densities[line]
        for argument, domain in prior.slots:
            shape = (
                reading.unsplit(argument, WHOLE if domain.rank else SCALAR).shape
                if domain.rank != 1 or not argument.calls("c")
                else (literal(len(argument.args)),)
            )
            if rank and shape:
                return shape[-1:] * rank
        if rank:
            example = f"{'corr_matrix' if rank > 1 else 'vector'}[3]: {name}"
            raise line.left.fault(f"The size of `{name}` is not clear. Write a type: `{example}`.")
        rows = reading.length()
        readers = (each for each in self.lines for part in each.inputs if name in part.names)
        if not any(readers) and prior.name != "flat":
            hint = suggestion(name, self.others) and len(name) > 2 and self.rows is None
            if hint or (rows and self.rows is None):
                self._not_observed(line, name, "If it is a parameter, give it a type.")
        return (rows,) if rows else ()

    def _not_observed(self, line: Line, name: str, otherwise: str) -> None:
        hint = suggestion(name, self.others)
        raise line.left.fault(f"`{name}` is not in the data.{hint} {otherwise}", DataError)

    def _shape_from_uses(self, name: str) -> Shape | None:
        found = []
        for node in (n for line in self.lines for part in line.inputs for n in part.walk()):
            named = [each.kind == "name" and each.value == name for each in node.args]
            if node.kind == "index" and named[0]:
                subscripts = node.args[1:]
                if all(s.kind in ("number", "loop") or s.value in self.columns for s in subscripts):
                    found.append([self._axis(each) for each in subscripts])
            elif node.calls("%*%") and named[1] and node.args[0].value in self.columns:
                found.append(list(self.lookup(node.args[0]).shape[-1:]))
        return tuple(map(_largest, zip(*found, strict=False))) if found else None

    def _shape_of(self, line: Line) -> Shape | None:
        """The shape of a line's subject, if it can be known without the line's arguments."""
        member = line.members[0]
        lines = self._own[member.value]
        if member.value in self.columns or any(each.arrow != "~" for each in lines):
            return self.lookup(member).shape
        known = self.variables.get(member.value)
        return known.shape if known else self._declared(member.value)[1]

    def _width(self, line: Line, density: Density) -> Size | None:
        """The length of the vectors that a line's distribution takes."""
        if line.subject.calls("c"):
            return literal(len(line.members))
        if density.name == "mixture":
            return literal(len(density.parts))
        if density.support.rank:
            return shape[-1] if (shape := self._shape_of(line)) else None
        column = self.columns.get(line.subject.value)
        if not column or not any(domain.rank for _, domain in density.slots):
            return None
        column.require_index(line.subject)
        return literal(column.levels - density.name.startswith("ordered"))

    def _sampling(self, line: Line, density: Density) -> Step:
        shapes = [self.lookup(member).shape for member in line.members]
        column = self.columns.get(line.subject.value)
        if column and column.labels:
            ordinal = density.name.startswith("ordered")
            if density.support.lower != 1 or (ordinal and not column.ranked):
                fix = (
                    "Give them an order, as a Categorical." if ordinal else "Code them as numbers."
                )
                raise line.subject.fault(f"{line.subject.quoted} holds labels. {fix}", DataError)
        step = step_of(line, shapes[0], density.support.rank, self)
        return replace(step, width=step.width or self._width(line, density))

    def _check_blocks(self) -> None:
        """Each block of a Stan program sees only those before it."""
        for line, step in self.steps.items():
            block = "" if line.arrow == "~" else self.lookup(line.subject).block
            if line.arrow != "~" and block in ("", "gq"):
                continue
            for name in sorted(self.sources(step.nodes)):
                source = self.variables.get(name)
                if source and source.block == "gq" and name != line.subject.value:
                    message = f"This needs `{name}`, which the model cannot see: drop its `gq>`."
                    raise line.left.fault(message)
                if source and block == "transdata" and source.role == "parameter":
                    raise line.left.fault(
                        f"`transdata>` is for data alone, but this needs `{name}`."
                    )


def _largest(sizes: Sequence[Size]) -> Size:
    return max(sizes, key=lambda size: size.value)
