"""A line with its loops made explicit, and the Stan statement inside those loops."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from instan.compiler.library.types import promotions
from instan.errors import DataError
from instan.formulas.tree import Line, Node
from instan.formulas.ulam.expressions import SCALAR, WHOLE, Reading, Value, described
from instan.formulas.ulam.families import Density, density_of
from instan.formulas.ulam.scope import PLAIN, Scope, Size, Variable, literal
from instan.formulas.ulam.shapes import agreed


class Statement(NamedTuple):
    loops: tuple[Size, ...]
    test: str
    text: list[str]
    locals: list[Variable]
    value: str = ""  # of a plain assignment


@dataclass(frozen=True, eq=False)
class Step:
    """Inside `loops`, the `target` is given a density or the value of `right`."""

    line: Line
    target: Node
    right: Node
    loops: tuple[Size, ...] = ()
    width: Size | None = None  # of the vectors that its family takes
    whole: bool = False

    @property
    def density(self) -> Density:
        return density_of(self.right)

    @property
    def nodes(self) -> list[Node]:
        return [self.target, self.right, *filter(None, [self.line.condition])]

    @property
    def is_part(self) -> bool:
        """Whether it is about some elements of its subject, by their numbers or by the data."""
        return self.line.gathers or any(s.kind == "number" for s in self.target.args[1:])

    def cut_is_declared(self, subject: Variable) -> bool:
        """Whether the subject's bounds will keep it inside this line's truncation."""
        line = self.line
        if subject.role != "parameter" or subject.kind not in PLAIN:
            return False
        if line.condition or line.gathers:
            return False
        # The bounds of a matrix are the same for all its cells.
        by_cell = self.is_part or any(end.names for end in self.density.cut if end)
        return len(subject.shape) < 2 or not by_cell

    def statement(self, scope: Scope) -> Statement:
        condition = self.line.condition
        reading = Reading(scope, self.width, guarded=bool(condition))
        test = reading.test(condition).text if condition else ""
        for variable in reading.locals:  # which would be defined only inside the test
            variable.read_whole = True
        build = self._sampling if self.line.arrow == "~" else self._assignment
        statement = build(reading)._replace(test=test, locals=reading.locals)
        if self.loops:
            reading.rows.insert(0, (self.loops[0], self.line.subject))
            reading.length()
        elif reading.rows:
            raise reading.rows[0][1].fault(
                f"{reading.rows[0][1].quoted} has a value for each row, but"
                f" {self.line.left.quoted} is a single thing.",
                DataError,
            )
        return statement

    def _sampling(self, reading: Reading) -> Statement:
        density, scope = self.density, reading.scope
        for argument, domain in density.slots:
            if not domain.rank:
                reading.single(argument, SCALAR, domain.type == "int")
        if not density.is_family:
            term = reading.single(density.log(self.target), SCALAR)
            return Statement(self.loops, "", [f"target += {term.text};"], [])
        subject = scope.lookup(self.line.members[0])
        read = [name for node in (*density.arguments, *density.cut) if node for name in node.names]
        mass_varies = bool({*read} - {*scope.columns})
        cut = any(density.cut) and (mass_varies or not self.cut_is_declared(subject))
        target, loops, mode = self.target, self.loops, SCALAR
        every = not self.line.gathers and len(loops) == len(subject.shape) == subject.type.rank
        if every and density.vectorised and not (reading.rows or self.line.condition or cut):
            if len(loops) == 1:
                target, loops, mode = self.line.subject, (), WHOLE
            elif subject.type.base == "matrix" and len(loops) == 2 and not density.discrete:
                target, loops, mode = self.line.subject.into("to_vector"), (), WHOLE
        (variate, *arguments), _ = reading.arguments(density.call("lpdf", target), mode)
        text = f"{variate.text} ~ {density.name}({', '.join(each.text for each in arguments)})"
        if cut:
            ends = [e and reading.single(e, SCALAR, density.discrete).text for e in density.cut]
            text += f" T[{ends[0] or ''}, {ends[1] or ''}]"
        return Statement(loops, "", [f"{text};"], [])

    def _assignment(self, reading: Reading) -> Statement:
        variable = reading.scope.lookup(self.line.subject)
        mode = WHOLE if self.whole else SCALAR
        right = self.right
        value = reading.unsplit(right, mode, variable.integer)
        if self.target.kind == "name":
            target = Value(variable.name, variable.type, variable.shape)
        else:
            own = Reading(reading.scope, guarded=True)
            target = own.index(self.target, mode, variable.integer)
        if value.type.rank == 1 and promotions(value.type, target.type) is None:
            value = value.transposed()
        if promotions(value.type, target.type) is None:
            raise right.fault(
                f"This is {described(value.type)}, but {self.line.left.quoted} is"
                f" {described(target.type)}."
            )
        for wanted, found in zip(target.shape or (), value.shape or (), strict=False):
            agreed([(wanted, self.line.subject), (found, right)])
        sign = "+=" if self.line.arrow == "+=" else "="
        return Statement(self.loops, "", [f"{target.text} {sign} {value.text};"], [], value.text)


def is_element(line: Line, subscript: Node) -> bool:
    """Whether a subscript on the left picks an element, rather than stands for an axis."""
    counts = line.type is not None and line.left.value == "["
    return subscript.kind == "number" and not counts


def step_of(
    line: Line, shape: Sequence[Size], rank: int, scope: Scope, whole: bool = False
) -> Step:
    """Loop over the subject's axes, but for the last `rank`, which the right side covers."""
    if line.gathers:
        reading = Reading(scope, guarded=True)
        if not whole:
            for subscript in line.subscripts:
                reading.subscript(subscript, None, SCALAR, line.subject)
        length = reading.length()
        return Step(line, line.left, line.right, (length,) if length else (), whole=whole)
    empty, joint = line.left.make("empty"), line.subject.calls("c")
    given = [*line.subscripts, *[empty] * (len(shape) - len(line.subscripts))]
    free = [axis for axis, subscript in enumerate(given) if not is_element(line, subscript)]
    if len(given) > len(shape) or len(free) < rank - joint:
        kind = ("a single number", "a vector", "a matrix")[min(rank, 2)]
        raise line.left.fault(f"The right side is about {kind}, and {line.left.quoted} is not.")
    looped = free[: len(free) - rank + joint]
    if len(looped) > len(scope.counters):
        raise line.left.fault(f"A line may loop over {len(scope.counters)} axes.")
    groups = {}
    for axis in free:
        place = line.left.make("loop", looped.index(axis)) if axis in looped else empty
        if given[axis].kind == "name":
            groups[given[axis].value] = place
        given[axis] = place

    def by_group(node: Node) -> Node | None:
        """In a line about `a[g]`, the subscript g is that of the group at hand."""
        if node.kind != "index":
            return None
        parts = [
            (n.kind == "name" and groups.get(n.value)) or n.rewrite(by_group) for n in node.args[1:]
        ]
        return Node("index", node.value, (node.args[0].rewrite(by_group), *parts), node.span)

    while given and given[-1] is empty:
        given.pop()
    parts = [member.at(*given) for member in line.members]
    target = line.subject.make("call", "c", *parts) if joint else parts[0]
    width = literal(len(parts)) if joint else shape[free[-1]] if rank else None
    loops = tuple(shape[axis] for axis in looped)
    return Step(line, target, line.right.rewrite(by_group), loops, width, whole)
