"""A model as a list of mathematical statements."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from instan.compiler.library.types import INT
from instan.compiler.stan import tree
from instan.compiler.stan.limits import room_to_recurse
from instan.formulas.tree import Line, Node
from instan.formulas.ulam.families import Density, density_of
from instan.results.source import dialect_of
from instan.views.reports import maths
from instan.views.reports.maths import DOTS, SPACE, Math, row, sign

MOST = 60  # statements
_DEEPEST, _LARGEST = 16, 400  # of one side of a statement, past which it is left to the code

_BLOCKS = ("transformed data", "transformed parameters", "model", "generated quantities")
_NOTHING: Math = ("row",)
_ONE: Math = ("number", "1")
_LOG_P: Math = row(("upright", "log"), SPACE, ("letter", "p"))


class Statement(NamedTuple):
    left: Math
    relation: str
    right: Math
    remark: Math  # its loops, conditions and bounds


def statements(model: Any) -> list[Statement]:
    """Those of a Stan program or of a list of formulas, in the order written."""
    with room_to_recurse():
        is_list = dialect_of(model) == "ulam"
        found = list(_formulas(model.formulas) if is_list else _program(model.program))
        if len(found) > MOST:
            found[MOST:] = [Statement(_NOTHING, "⋮", _NOTHING, _NOTHING)]
        names = maths.names(tuple(found))

        def final(math: Math) -> Math:
            return _fitting(maths.spelt(math, names))

        return [Statement(final(a), relation, final(b), final(c)) for a, relation, b, c in found]


def _fitting(math: Math) -> Math:
    level, size = [math], 0
    for _ in range(_DEEPEST):
        level = [part for node in level for part in node if isinstance(part, tuple)]
        size += len(level)
    return DOTS if level or size > _LARGEST else math


def _remark(parts: Sequence[Math]) -> Math:
    return row(*[each for part in parts for each in (sign(";"), SPACE, part)][2:])


def _between(low: Node | None, inner: Math, high: Node | None) -> list[Math]:
    if low and high:
        return [row(maths.of(low, True), sign("≤"), inner, sign("≤"), maths.of(high, True))]
    return [row(inner, sign(s), maths.of(x, True)) for s, x in (("≥", low), ("≤", high)) if x]


def _cut(low: Node | None, high: Node | None) -> list[Math]:
    if not (low or high):
        return []
    ends = [
        maths.of(end, True) if end else ("number", infinity)
        for end, infinity in ((low, "−∞"), (high, "∞"))
    ]
    marks = ("[" if low else "(") + ("]" if high else ")")
    return [row(("upright", "truncated to"), SPACE, maths.fenced(maths.listed(ends), marks))]


def _flat(name: str, remarks: Sequence[Math]) -> Statement:
    density = row(("letter", "p"), maths.fenced(maths.name(name)))
    return Statement(density, "∝", _ONE, _remark(remarks))


def _when(word: str, test: Node) -> Math:
    return row(("upright", word), SPACE, maths.of(test, True))


def _unsaid(bound: Node | None, limit: float | None) -> Node | None:
    """A bound, unless the distribution has it anyway."""
    return None if bound is None or bound.constant == limit is not None else bound


# Formulas


def _formulas(model: Any) -> Iterator[Statement]:
    for line in model.lines:
        left = maths.of(line.left)
        remarks = [_when("if", line.condition)] if line.condition else []
        if line.arrow != "~":
            yield Statement(left, "=", maths.of(line.right), _remark(remarks))
            continue
        density = density_of(line.right)
        remarks += [*_cut(*density.cut), *_formula_bounds(model, line, density)]
        if density.name == "custom" or line.skips:
            outcome = line.right.make("number", 0) if line.skips else density.log(line.subject)
            yield Statement(
                row(_LOG_P, maths.fenced(left)), "=", maths.of(outcome), _remark(remarks)
            )
        else:
            yield Statement(left, "∼", _family(density), _remark(remarks))
    for name in model.start:
        if name in model.names and not model.plan.steps_of(model.names[name]):
            yield _flat(name, [])


def _family(density: Density) -> Math:
    arguments = [*map(maths.of, density.arguments), *map(_family, density.parts)]
    return maths.distribution(density.name, arguments)


def _formula_bounds(model: Any, line: Line, density: Density) -> Iterator[Math]:
    for member in line.members:
        variable = model.plan.variables.get(model.names.get(member.value))
        if variable in model.plan.parameters and density.name != "uniform":
            ends = []
            for side, bound in enumerate(variable.bounds):
                for limit in density.limits(side):
                    bound = _unsaid(bound, limit.constant)
                ends.append(bound)
            yield from _between(ends[0], maths.of(member), ends[1])


# Stan programs


def _program(program: Any) -> Iterator[Statement]:
    for block in _BLOCKS:
        if block == "generated quantities":
            for each in program.without_prior:
                yield _flat(each.name, _constraint(each))
        for statement in program.written.blocks[block]:
            yield from _statement(statement, [])


def _statement(node: tree.Statement | None, context: list[Math]) -> Iterator[Statement]:
    match node:
        case tree.Block(inner):
            for each in inner:
                yield from _statement(each, context)
        case tree.For(variable, lower, upper, body):
            span = maths.listed([_math(lower), DOTS, _math(upper)])
            yield from _statement(body, [*context, row(maths.name(variable.name), sign("="), span)])
        case tree.ForEach(variable, container, body):
            among = row(maths.name(variable.name), sign("∈"), _math(container))
            yield from _statement(body, [*context, among])
        case tree.While(test, body):
            yield from _statement(body, [*context, _when("while", _node(test))])
        case tree.If(test, then, otherwise):
            yield from _statement(then, [*context, _when("if", _node(test))])
            yield from _statement(otherwise, [*context, _when("unless", _node(test))])
        case tree.Declaration(name, value=value) if value:
            yield _definition(maths.name(name), value, context)
        case tree.Assign(target, value):
            again = any(part.span.text == target.span.text for part in tree.walk(value))
            yield _definition(_math(target), value, context, "←" if again else "=")
        case tree.Sample(density, truncation):
            ends = (truncation.lower, truncation.upper) if truncation else (None, None)
            yield _sample(density, [*context, *_cut(*(_node(x) if x else None for x in ends))])
        case tree.Increment(_, tree.Call(name) as density) if re.search("_lu?p[dm]f$", name):
            yield _sample(density, context)
        case tree.Increment(_, value):
            yield Statement(_LOG_P, "←", row(_LOG_P, sign("+"), _term(value)), _remark(context))
        case tree.Perform(call):
            yield Statement(_NOTHING, "", _math(call), _remark(context))
        case tree.Jump(kind) | tree.Message(kind) if kind != "print":
            yield Statement(_NOTHING, "", ("upright", kind), _remark(context))


def _term(value: tree.Expression) -> Math:
    return maths.term(_math(value)) if value.type.scalar else maths.applied("sum", [_math(value)])


def _definition(
    left: Math, value: tree.Expression, context: list[Math], relation: str = "="
) -> Statement:
    node = _node(value)
    while node.calls("to_vector", "to_row_vector") and node.args[0].value.endswith("_rng"):
        node = node.args[0]
    if node.kind == "call" and node.value.endswith("_rng"):
        family = maths.distribution(node.value[:-4], [*map(maths.of, node.args)])
        return Statement(left, "∼", family, _remark(context))
    return Statement(left, relation, maths.of(node), _remark(context))


def _sample(density: tree.Call, context: list[Math]) -> Statement:
    variate, *arguments = density.arguments
    family = re.sub("_lu?p[dm]f$", "", density.name)
    domains = getattr(density.callee, "arguments", None)
    support = next(iter(domains.values())) if isinstance(domains, dict) else None
    bounds = [
        part
        for use in tree.variables(variate)[:1]
        if use.declaration.block == "parameters"
        for part in _constraint(use.declaration, support, family)
    ]
    right = maths.distribution(family, [*map(_math, arguments)])
    return Statement(_math(variate), "∼", right, _remark([*context, *bounds]))


def _constraint(variable: tree.Declaration, support: Any = None, family: str = "") -> list[Math]:
    """What a parameter's declaration says of it, beyond its distribution's support."""
    sized, name = variable.sized, maths.name(variable.name)
    if not sized or sized.constraint in ("", "offset_multiplier"):
        return []
    if not {*(sides := sized.constraint.split("_"))} <= {"lower", "upper"}:
        implied = family.startswith(("dirichlet", "lkj", "wishart", "inv_wishart"))
        return [] if implied else [row(name, SPACE, ("upright", " ".join(sides)))]
    bounds = dict(zip(sides, map(_node, sized.bounds), strict=True))
    low, high = (_unsaid(bounds.get(x), getattr(support, x, None)) for x in ("lower", "upper"))
    return _between(low, name, high)


def _math(expression: tree.Expression) -> Math:
    return maths.of(_node(expression))


def _node(expression: tree.Expression | None) -> Node:
    """A Stan expression as a formula's tree has it."""

    def call(function: str, *arguments: tree.Expression | None) -> Node:
        return Node("call", function, tuple([_node(each) for each in arguments]))

    match expression:
        case None | tree.Range(None, None):
            return Node("empty")
        case tree.Literal(value):
            return Node("number", str(value).removesuffix(".0"))
        case tree.Variable(name):
            return Node("name", name)
        case tree.Promote(inner):
            return _node(inner)
        case tree.Call(name, arguments, operator):
            whole = operator == "/" and expression.type == INT
            return call("%/%" if whole else operator or name, *arguments)
        case tree.Logical(operator, left, right):
            return call(operator[0], left, right)
        case tree.Conditional(test, then, otherwise):
            return call("ifelse", test, then, otherwise)
        case tree.Range(lower, upper):
            return call(":", lower, upper)
        case tree.Index(inner, indices):
            return Node("index", "[", call("", inner, *indices).args)
        case tree.Part(inner, number):
            return _node(inner).at(Node("number", str(number)))
        case tree.Collection(kind, items):
            return call(kind, *items)
    return Node("text", expression.span.text)
