"""Habits from other languages that mean something else in Stan."""

from instan.compiler.library.types import INT
from instan.compiler.stan import tree
from instan.compiler.stan.diagnostics import Report, brief, quoted
from instan.compiler.stan.lints.survey import Survey, constant
from instan.compiler.stan.tree import bare

_ORDERINGS = ("<", "<=", ">", ">=")
_FROM_ONE = "Stan counts from 1."
_LAST = "The last element of `x` is `x[size(x)]`."


def lint(survey: Survey, report: Report) -> None:
    wanted_real = {id(call) for node in survey.all(tree.Promote) for call in _arithmetic(node)}
    for call in survey.all(tree.Call):
        if call.operator == "/" and call.type == INT:
            _division(call, id(call) in wanted_real, report)
        elif call.operator in _ORDERINGS:
            _chain(call, report)
    for index in survey.all(tree.Index):
        _literal_index(index, report)
    for loop in survey.all(tree.For):
        _from_zero(loop, report)
    bodies = [branch.then for branch in survey.all(tree.If) if not branch.otherwise]
    bodies += [node.body for node in survey.loops()]
    for body in bodies + [node.body for node in survey.all(tree.While)]:
        if isinstance(body, tree.Block) and not body.statements and body.span.text == ";":
            message = "This `;` ends the loop or `if`, which then governs nothing."
            report.warn("empty-body", body.span, message, "Remove it.")


def _arithmetic(promotion: tree.Promote) -> list[tree.Call]:
    """The int operations whose result is then used as a real."""
    calls, stack = [], [promotion.value]
    while stack:
        if isinstance(node := stack.pop(), tree.Call) and node.operator in ("+", "-", "*", "/"):
            calls.append(node)
            stack += node.arguments
    return calls


def _division(call: tree.Call, wanted_real: bool, report: Report) -> None:
    top, bottom = map(constant, call.arguments)
    if top is not None and bottom and top % bottom == 0:
        return
    outcome = f"is {int(top / bottom)}" if top is not None and bottom else "drops the remainder"
    left, right = (brief(argument.span) for argument in call.arguments)
    real = f"{left} / {right}.0" if right.isdigit() else f"1.0 * {left} / {right}"
    message = f"Both sides are ints, so {quoted(call.span)} {outcome}."
    fix = f"Write `{real}` for a fraction, or `%/%` if rounding towards 0 is meant."
    report.warn("integer-division", call.span, message, fix, sure=wanted_real)


def _chain(call: tree.Call, report: Report) -> None:
    left = bare(call.arguments[0])
    if not isinstance(left, tree.Call) or left.operator not in _ORDERINGS:
        return
    if left.span.end == left.arguments[1].span.end:  # so it has no parentheses
        middle, last = brief(left.arguments[1].span), brief(call.arguments[1].span)
        message = f"This compares `{last}` with the 0 or 1 that {quoted(left.span)} gives."
        fix = f"Write `{brief(left.span)} && {middle} {call.operator} {last}`."
        report.warn("chained-comparison", call.span, message, fix)


def _literal_index(node: tree.Index, report: Report) -> None:
    extents = tree.extents(node.value.declaration) if tree.is_use(node.value) else []
    for place, index in enumerate(node.indices):
        number = constant(index.lower if isinstance(index, tree.Range) else index)
        size = constant(extents[place]) if place < len(extents) and index.type == INT else None
        if number is not None and number < 1:
            fix = _FROM_ONE if number == 0 else f"{_FROM_ONE} {_LAST}"
            report.warn("index-range", index.span, f"There is no element {number}.", fix)
        elif number is not None and size is not None and number > size:
            message = f"{quoted(node.value.span)} has size {size} here, so no element {number}."
            report.warn("index-range", index.span, message, "Check the index and the declaration.")


def _from_zero(loop: tree.For, report: Report) -> None:
    if constant(loop.lower) != 0:
        return
    nodes = list(tree.walk(loop.body))
    if any(isinstance(node, tree.If | tree.Conditional | tree.Logical) for node in nodes):
        return
    for node in nodes:
        for index in node.indices if isinstance(node, tree.Index) else ():
            if tree.is_use(index) and index.declaration is loop.variable:
                message = f"The loop starts at 0, and {quoted(node.span)} has no element there."
                report.warn("index-range", loop.lower.span, message, _FROM_ONE)
