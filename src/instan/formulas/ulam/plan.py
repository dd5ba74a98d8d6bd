"""The role, type and shape of each name in a model, and the order in which they can be computed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from instan.compiler.library.declare import Domain
from instan.errors import DataError
from instan.formulas.tree import Line, Node
from instan.formulas.ulam.expressions import SCALAR, WHOLE, Reading, Value
from instan.formulas.ulam.families import Density, density_of
from instan.formulas.ulam.parameters import shape_parameter
from instan.formulas.ulam.scope import SQUARE, Column, Scope, Size, Variable, largest, literal
from instan.formulas.ulam.steps import Step, is_element, step_of

Shape = tuple[Size, ...]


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
        self.densities = {line: density_of(line.right) for line in lines if line.arrow == "~"}
        self._own: dict[str, list[Line]] = {}
        self._open: list[str] = []
        for line in lines:
            for member in line.members:
                self._own.setdefault(member.value, []).append(line)
        for own in self._own.values():
            own.sort(key=_overrides)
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
        self._note_idle_lines()
        self._note_second_priors()

    @property
    def parameters(self) -> list[Variable]:
        """In the order of their lines."""
        return [v for name in self._own if (v := self.variables[name]).role == "parameter"]

    @property
    def derived(self) -> list[Variable]:
        return [v for name in self._own if (v := self.variables[name]).role == "derived"]

    @property
    def merges(self) -> list[tuple[Node, ...]]:
        """Each imputed column, with its parameters and the column of their places."""
        nodes = (node for line in self.lines for node in line.walk())
        return [node.args for node in nodes if node.calls("merge_missing")]

    @property
    def gaps(self) -> list[tuple[str, list[str], str]]:
        """Each column with missing values, their parameters if any, and the column of places."""
        imputed = {(places.value, each.value) for _, each, places in self.merges}
        imputed |= {(x.subscripts[0].value, x.subject.value) for x in self.densities if x.gathers}
        return [
            (column.gaps_of, [each for places, each in imputed if places == name], name)
            for name, column in self.columns.items()
            if column.gaps_of
        ]

    def steps_of(self, name: str) -> list[Step]:
        """The definitions of a derived name, or the densities of another."""
        derived = name not in self.columns and self.variables[name].role == "derived"
        own = self._own.get(name) or self._through_merge(name)
        lines = [line for line in own if (line.arrow != "~") == derived]
        return [self.steps[line] for line in lines if line in self.steps]

    def is_filled(self, column: str) -> bool:
        """Whether a column is one joint draw, with some of its values imputed."""
        return column not in self._own and bool(self._through_merge(column))

    def _through_merge(self, column: str) -> list[Line]:
        """The joint density of a whole column is about the vector that fills its gaps."""
        merges = (x for x in self.lines if x.right.calls("merge_missing"))
        filled = {x.subject.value for x in merges if x.right.args[0].value == column}
        lines = (x for x in self.densities if x.left.kind == "name" and x.left.value in filled)
        return [line for line in lines if self.densities[line].support.rank]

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
        """Whether a step is part of the likelihood: about data, whether imputed or not."""
        if step.line.arrow != "~":
            return False
        sources = self.sources([step.line.subject])
        imputed = any(self.columns[name].missing.any() for name in sources & {*self.columns})
        return imputed or not any(each.name in sources for each in self.parameters)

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
        if definitions:
            self._derive(variable)
        else:
            shape_parameter(self, variable)
        self.variables[self._open.pop()] = variable
        self.order.append(variable)
        return variable

    def declared(self, name: str) -> tuple[str, Shape | None]:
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
                found.append([self.axis(each) for each in subscripts])
        if len({len(sizes) for sizes in found}) > 1:
            raise self._own[name][-1].left.fault(
                f"`{name}` has another number of subscripts above."
            )
        return kind, tuple(map(largest, zip(*found, strict=True))) if found else None

    def axis(self, subscript: Node) -> Size:
        """The size that a subscript calls for."""
        return self.rows if subscript.kind == "loop" and self.rows else self.size(subscript)

    def _derive(self, variable: Variable) -> None:
        kind, shape = self.declared(variable.name)
        variable.integer = kind == "int"
        kind = "" if kind in ("real", "int") else kind
        plain = [line for line in variable.lines if not (line.condition or line.subscripts)]
        if len(plain) > 1 and plain[1].arrow != "+=":
            again = plain[1].left
            raise again.fault(f"{again.quoted} is defined on line {plain[0].number} already.")
        forms, is_declared = [], shape is not None
        for line in variable.lines:
            whole = line.arrow == "<<-" or (kind in ("matrix", *SQUARE) and not line.subscripts)
            value, rows = self._right_side(line, whole, variable.integer)
            forms.append((line, value.type.rank, whole))
            found = None if value.shape is None else (*filter(None, [rows]), *value.shape)
            if shape is None or (rows and not shape and not is_declared):
                if found is None:
                    example = f"{value.type.base}[{'n, m' if value.type.rank > 1 else 'n'}]"
                    raise line.left.fault(
                        f"The size of {line.left.quoted} is not clear. Give it a type, as in"
                        f" `{example}: {variable.name}`."
                    )
                kind = kind or (value.type.base if value.type.rank else "")
                shape, variable.by_row = found, bool(rows)
        variable.shaped(shape or (), kind)
        for line, rank, whole in forms:
            rank = len(variable.shape) if whole and not line.subscripts else rank
            self.steps[line] = step = step_of(line, variable.shape, rank, self, whole)
            variable.by_row |= len(variable.shape) == len(step.loops) == 1 and not line.subscripts

    def _right_side(self, line: Line, whole: bool, integer: bool) -> tuple[Value, Size | None]:
        """The value that a line assigns, and the number of rows if it does so for each."""
        right = line.right
        reading = Reading(self, guarded=True)
        if line.condition:
            reading.test(line.condition)
        value = reading.unsplit(right, WHOLE if whole else SCALAR, integer)
        if line.subscripts or not reading.rows:
            return value, None
        if value.type.rank > 1:
            raise right.fault("This is a matrix in each row. The matrix product is `%*%`.")
        return value, reading.length() or self.rows

    def slots(self, name: str) -> Iterator[tuple[Node, Domain, Line]]:
        """The arguments of distributions that are this name, with or without subscripts."""
        for line, density in self.densities.items():
            for argument, domain in density.slots:
                base = argument.args[0] if argument.kind == "index" else argument
                if base.kind == "name" and base.value == name:
                    yield argument, domain, line

    def shape_of(self, line: Line) -> Shape | None:
        """The shape of a line's subject, if it can be known without the line's arguments."""
        member = line.members[0]
        lines = self._own[member.value]
        if member.value in self.columns or any(each.arrow != "~" for each in lines):
            return self.lookup(member).shape
        known = self.variables.get(member.value)
        return known.shape if known else self.declared(member.value)[1]

    def width(self, line: Line, density: Density) -> Size | None:
        """The length of the vectors that a line's distribution takes."""
        if line.subject.calls("c"):
            return literal(len(line.members))
        if density.name == "mixture":
            return literal(len(density.parts))
        if density.support.rank:
            return shape[-1] if (shape := self.shape_of(line)) else None
        column = self.columns.get(line.subject.value)
        if not column or not any(domain.rank for _, domain in density.slots):
            return None
        if (column.values < 1).any():
            message = f"Categories count from 1, but {column.first(column.values < 1)}. Add 1."
            raise line.subject.fault(message, DataError)
        column.require_index(line.subject)
        return literal(column.levels - density.name.startswith("ordered"))

    def _sampling(self, line: Line, density: Density) -> Step:
        shapes = [self.lookup(member).shape for member in line.members]
        column = self.columns.get(line.subject.value)
        if column and column.labels:
            ordinal = density.name.startswith("ordered")
            if density.support.lower != 1 or (ordinal and not column.ranked):
                fix = "Code them as numbers"
                if ordinal:
                    fix = "Give them an order, as a Categorical"
                elif len(column.labels) == 2:
                    fix += f", as `{column.title} == {column.labels[1]!r}` does in Python"
                fault = f"{line.subject.quoted} holds labels. {fix}."
                raise column.refuse_labels(line.subject, fault)
        step = step_of(line, shapes[0], density.support.rank, self)
        return replace(step, width=step.width or self.width(line, density))

    def _note_idle_lines(self) -> None:
        """A frame may happen to have a column with a parameter's name."""
        unknowns = {each.name for each in self.parameters}
        holed = {column.gaps_of for column in self.columns.values()}
        for line, step in self.steps.items():
            column = None if line.subject.value in holed else self.columns.get(line.subject.value)
            if column and not self.sources(step.nodes) & unknowns:
                message = (
                    f"`{column.title}` is in the data, so it is no parameter, and this line has no"
                    " effect on the fit."
                )
                self.warnings.append(line.subject.span.point(message, "warning"))

    def _note_second_priors(self) -> None:
        for variable in self.parameters:
            steps = self.steps_of(variable.name)
            whole = [step.line for step in steps if not (step.line.condition or step.is_part)]
            for line in whole[1:2]:
                message = (
                    f"`{variable.name}` has a prior on line {whole[0].number} already, and the two"
                    " densities multiply."
                )
                self.warnings.append(line.subject.span.point(message, "warning"))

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


def _overrides(line: Line) -> bool:
    """Whether a line defines only some elements, and so comes after one that defines them all."""
    some = line.condition or line.gathers or any(is_element(line, x) for x in line.subscripts)
    return line.arrow != "~" and bool(some)
