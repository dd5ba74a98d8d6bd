"""Loops in which something is counted again, or lost, for want of an index."""

from instan.compiler.stan import tree
from instan.compiler.stan.diagnostics import Report, quoted
from instan.compiler.stan.lints.survey import Survey, owner, reads, scalar_arguments
from instan.compiler.stan.tree import bare, written

Loop = tree.For | tree.ForEach


def lint(survey: Survey, report: Report) -> None:
    for loop in survey.loops():
        if loop.variable.name in report.excused:
            continue
        body = loop.body.statements if isinstance(loop.body, tree.Block) else [loop.body]
        inside = {each for each in body if isinstance(each, tree.Declaration)}
        samples = [each for each in body if isinstance(each, tree.Sample)]
        changing = {loop.variable, *inside, *(written(loop) if samples else ())}
        for sample in samples:
            _repeated(sample, loop, changing, report)
            _against_all(sample, loop, report)
        if len(body) == 1 and isinstance(body[0], tree.Assign):
            _overwritten(body[0], loop, report)


def _repeated(
    sample: tree.Sample, loop: Loop, changing: set[tree.Declaration], report: Report
) -> None:
    name, variate = loop.variable.name, sample.density.arguments[0]
    # A literal variate, as in `1 ~ bernoulli(p)`, is one observation for each pass.
    if not (variable := owner(variate)) or reads(variate, changing):
        return
    if not reads(sample, changing):
        message = f"This does not depend on `{name}`, so each pass counts the same density again."
        fix = f"Move it out of the loop, or index its variables with `[{name}]`."
        report.warn("repeated-density", sample.span, message, fix)
    elif variate.type.rank and variable.block in ("data", "parameters"):
        message = f"Each pass counts all of {quoted(variate.span)} again."
        fix = f"Index it with `[{name}]`, or move the statement out of the loop."
        report.warn("repeated-density", variate.span, message, fix)


def _against_all(sample: tree.Sample, loop: Loop, report: Report) -> None:
    """One observation, with arguments that have a value for every pass."""
    variate = sample.density.arguments[0]
    variable = owner(variate)
    is_datum = variate.type.scalar and variable and variable.block == "data"
    if not (is_datum and isinstance(loop, tree.For)):
        return
    for argument, _, _ in scalar_arguments(sample.density):
        for use in _whole_vectors(argument):
            extents = tree.extents(use.declaration)
            if extents and extents[0].span.text == loop.upper.span.text:
                message = f"{quoted(variate.span)} is counted once for each element of"
                fix = f"Write `{use.name}[{loop.variable.name}]`."
                report.warn("repeated-density", use.span, f"{message} `{use.name}`.", fix)


def _whole_vectors(value: tree.Expression) -> list[tree.Variable]:
    """The variables that make a piece of arithmetic a vector."""
    found, waiting = [], [value]
    while waiting:
        if (node := bare(waiting.pop())).type.rank != 1:
            continue
        if tree.is_use(node):
            found.append(node)
        elif isinstance(node, tree.Call):
            waiting += node.arguments
    return found


def _overwritten(assignment: tree.Assign, loop: Loop, report: Report) -> None:
    target, value, name = assignment.target, assignment.value, loop.variable.name
    if tree.is_use(target) and reads(value, {loop.variable}):
        # A user's function may print or add to the target, and that is not lost.
        calls = (getattr(node, "callee", None) for node in tree.walk(value))
        has_effects = any(isinstance(callee, tree.Definition) for callee in calls)
        if not has_effects and not reads(value, {target.declaration}):
            message = f"Each pass overwrites `{target.name}`, so only the last value is left."
            fix = f"Give it an element for each pass and assign to `[{name}]`, or add with `+=`."
            report.warn("overwritten", target.span, message, fix)
