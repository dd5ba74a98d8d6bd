"""Printing a plan as a Stan program."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from instan.formulas.ulam.expressions import WHOLE, Reading
from instan.formulas.ulam.functions import DEFINITIONS
from instan.formulas.ulam.plan import Plan
from instan.formulas.ulam.scope import SQUARE, Variable
from instan.formulas.ulam.steps import Statement, Step

# Lines of Stan, each with the number of the formula that it comes from, or 0.
Code = list[tuple[str, int]]


class Translation(NamedTuple):
    code: str
    origins: tuple[int, ...]  # for each line of the code
    data: dict[str, np.ndarray]


def write(plan: Plan, prior_only: bool = False) -> Translation:
    densities = [plan.steps[line] for line in plan.densities if line in plan.steps]
    densities = [step for step in densities if not (prior_only and plan.observes(step))]
    blocks = {
        "transformed data": _stored(plan, "transdata"),
        "parameters": [],
        "transformed parameters": _stored(plan, "transpars"),
        "model": _untagged(plan, densities) + _loops(plan, densities),
        "generated quantities": _stored(plan, "gq"),
    }
    used = _words(itertools.chain(*blocks.values()))
    parameters = [each for each in _parameters(plan) if not prior_only or each.name in used]
    blocks["parameters"] = [_declare(plan, each) for each in parameters]
    used |= _words(blocks["parameters"])
    data, declarations = _data(plan, used)
    definitions = [code for name, code in DEFINITIONS.items() if _is_used(name, used)]
    functions = "\n\n".join(definitions)
    blocks = {"functions": [(x, 0) for x in functions.splitlines()], "data": declarations, **blocks}
    code = [line for name, body in blocks.items() if body for line in _braces(f"{name} ", body)]
    return Translation("".join(f"{text}\n" for text, _ in code), tuple(n for _, n in code), data)


def _is_used(function: str, words: set[str]) -> bool:
    return function in words or re.sub("_lp[dm]f$", "", function) in words


def _words(code: Iterator[tuple[str, int]] | Code) -> set[str]:
    return {word for text, _ in code for word in re.findall(r"\w+", text)}


def _braces(opening: str, body: Code) -> Code:
    number = body[0][1]
    return [
        (f"{opening}{{", number),
        *((f"  {text}".rstrip(), n) for text, n in body),
        ("}", number),
    ]


def _data(plan: Plan, used: set[str]) -> tuple[dict[str, np.ndarray], Code]:
    columns = [v for v in plan.variables.values() if v.role == "data" and v.name in used]
    used = used | {size.text for each in columns for size in each.shape}
    scalars = [v for v in plan.variables.values() if v.role == "data" and v.name in used]
    columns = [*(v for v in scalars if not v.shape), *(v for v in columns if v.shape)]
    data = {name: np.array(size) for name, size in plan.sizes.items() if name in used}
    code = [(f"int {name};", 0) for name in data]
    for each in columns:
        data[each.name] = plan.columns[each.name].values.astype(int if each.integer else float)
        code.append(_declare(plan, each))
    return data, code


def _parameters(plan: Plan) -> list[Variable]:
    """In the order of their lines, but after any that their bounds name."""
    ordered: dict[str, Variable] = {}

    def add(variable: Variable) -> None:
        for name in (name for bound in variable.bounds if bound for name in bound.names):
            if name not in plan.columns and name != variable.name:
                add(plan.variables[name])
        ordered.setdefault(variable.name, variable)

    for variable in plan.parameters:
        add(variable)
    return list(ordered.values())


def _declare(plan: Plan, variable: Variable, value: str = "") -> tuple[str, int]:
    constrained = variable.role == "parameter" or variable.block
    kind = variable.kind if constrained and not variable.integer else variable.base
    sizes, dims = [size.text for size in variable.shape], variable.type.dims
    own = ", ".join(sizes[dims + (kind in SQUARE) :])
    bounds = ", ".join(
        f"{side}={Reading(plan).read(bound, WHOLE, variable.integer).within(5)}"
        for side, bound in zip(("lower", "upper"), variable.bounds, strict=True)
        if bound
    )
    array = f"array[{', '.join(sizes[:dims])}] " if dims else ""
    type = f"{array}{kind}{bounds and f'<{bounds}>'}{own and f'[{own}]'}"
    number = variable.lines[0].number if variable.lines else 0
    return f"{type} {variable.name}{value and f' = {value}'};", number


def _stored(plan: Plan, block: str) -> Code:
    variables = [each for each in plan.order if each.block == block]
    steps = [step for each in variables for step in plan.steps_of(each.name)]
    needed = _needed(plan, steps)
    if not needed:
        return [line for each in variables for line in _define(plan, each)]
    body = [
        line
        for each in plan.order
        if each in needed or each in variables
        for line in (
            _define(plan, each) if each in needed else _loops(plan, plan.steps_of(each.name))
        )
    ]
    return [*(_declare(plan, each) for each in variables), *_braces("", body)]


def _needed(plan: Plan, steps: Sequence[Step], local: bool = False) -> list[Variable]:
    """The untagged names that these steps need: before their loops or, if `local`, inside."""
    names = plan.sources([node for step in steps for node in step.nodes], stored=False)
    derived = [v for v in plan.order if v.name in names and v.role == "derived" and not v.block]
    return [variable for variable in derived if variable.local == local]


def _untagged(plan: Plan, steps: Sequence[Step]) -> Code:
    return [line for each in _needed(plan, steps) for line in _define(plan, each)]


def _define(plan: Plan, variable: Variable) -> Code:
    first, *others = steps = plan.steps_of(variable.name)
    plain = not others and first.target.kind == "name" and not first.line.condition
    if plain and (value := first.statement(plan).value):
        return [_declare(plan, variable, value)]
    return [_declare(plan, variable), *_loops(plan, steps)]


def _loops(plan: Plan, steps: Sequence[Step]) -> Code:
    """Conditional lines about one outcome share a loop, so that its terms come in row order."""
    bodies: dict[object, tuple[Statement, Code]] = {}
    for step in steps:
        statement, line = step.statement(plan), step.line
        body = [*_locals(plan, statement), *((text, line.number) for text in statement.text)]
        if statement.test:
            body = _braces(f"if ({statement.test}) ", body)
        shares = line.condition and line.arrow == "~" and line.left.kind == "name"
        bodies.setdefault(line.left.value if shares else step, (statement, []))[1].extend(body)
    code: Code = []
    for statement, body in bodies.values():
        for counter, size in reversed(list(zip(plan.counters, statement.loops, strict=False))):
            body = _braces(f"for ({counter} in 1:{size.text}) ", body)
        code += body
    return code


def _locals(plan: Plan, statement: Statement) -> Code:
    """The definitions, for one row, of the names that a statement reads by row."""
    code: dict[Variable, tuple[str, int]] = {}

    def add(variable: Variable) -> None:
        if variable not in code:
            own = plan.steps_of(variable.name)[0].statement(plan)
            for each in own.locals:
                add(each)
            item = Variable(
                variable.name, "derived", lines=variable.lines, integer=variable.integer
            )
            item.shaped(variable.shape[1:], variable.kind if variable.type.dims else "")
            code[variable] = _declare(plan, item, own.value)

    for variable in statement.locals:
        add(variable)
    return list(code.values())
