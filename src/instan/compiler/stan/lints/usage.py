"""Variables that are never used, or are read before they have a value."""

from collections.abc import Iterable

from instan.compiler.stan import tree
from instan.compiler.stan.diagnostics import Report
from instan.compiler.stan.lints.survey import Survey, constant
from instan.compiler.stan.syntax.words import COMPACT
from instan.compiler.stan.tree import written

_OUTPUT = ("transformed parameters", "generated quantities")


def lint(survey: Survey, report: Report) -> None:
    _unused(survey, report)
    unset = {
        declaration
        for declaration in survey.all(tree.Declaration)
        if declaration.sized
        and declaration.value is None
        and declaration.block not in ("data", "parameters")
        and declaration.name not in report.excused
        and 0 not in map(constant, tree.extents(declaration))
    }
    if unset:
        reads = _Reads(unset, report)
        for statements in survey.blocks.values():
            reads.statements(statements, set())
    for variable in (v for block in _OUTPUT for v in survey.program.variables(block)):
        if variable in unset and not variable.reassigned:
            message = f"`{variable.name}` is never given a value."
            fix = "Assign to it in this block, or remove it."
            report.warn("unset", variable.span, message, fix)


def _unused(survey: Survey, report: Report) -> None:
    def used(blocks: Iterable[str]) -> set[tree.Declaration]:
        return {n.declaration for block in blocks for n in survey.nodes[block] if tree.is_use(n)}

    def idle(block: str, uses: set[tree.Declaration]) -> list[tree.Declaration]:
        variables = survey.program.variables(block)
        return [v for v in variables if v not in uses and v.name not in report.excused]

    in_density = used(("parameters", "transformed parameters", "model"))
    # A program for `generate_quantities` takes its parameters from another fit.
    borrows = survey.nodes["generated quantities"] and not survey.nodes["model"]
    for variable in idle("parameters", in_density):
        proper = variable.sized is not None and variable.sized.constraint in COMPACT
        message = f"The parameter `{variable.name}` is not used by the model, so its posterior is "
        message += "flat." if proper else "improper, and its draws will drift without end."
        fix = "Give it a prior and use it, or remove it."
        report.warn("unused-parameter", variable.span, message, fix, sure=not (proper or borrows))
    elsewhere = used(("data", "transformed data", "generated quantities"))
    for variable in idle("data", in_density | elsewhere):
        # After a many-draws warning, an unused number is probably what that draw should have read.
        hint = f"The data variable `{variable.name}` is never used: was this meant to use it?"
        if not (variable.type.scalar and report.extend("many-draws", hint)):
            message = f"The data variable `{variable.name}` is never used."
            report.warn("unused-data", variable.span, message, "Use it, or remove it.", sure=False)


class _Reads:
    """Follows the statements in order, and takes from `unset` whatever may have been assigned.

    `looped` is what the loops around a statement assign. A read that the first pass may skip can
    see those values, so they count as set from there on.
    """

    def __init__(self, unset: set[tree.Declaration], report: Report) -> None:
        self.unset = unset
        self.report = report

    def statements(self, nodes: Iterable[tree.Node], looped: set[tree.Declaration]) -> None:
        for node in nodes:
            if not self.unset:
                return
            match node:
                case tree.Assign(target, value):
                    paths = tree.paths(target)
                    steps = [
                        step for path in paths for step in path if isinstance(step, tree.Index)
                    ]
                    self._read([value, *(i for step in steps for i in step.indices)], looped)
                    self.unset.difference_update(
                        p[0].declaration for p in paths if tree.is_use(p[0])
                    )
                case tree.For() | tree.ForEach() | tree.While():
                    heading = [n for n in tree.children(node) if isinstance(n, tree.Expression)]
                    self._read(heading, looped)
                    if any(u.declaration.role != "top" for u in tree.variables(*heading)):
                        self.unset -= looped
                    self.statements([node.body], looped | written(node))
                case tree.If():
                    self.unset -= looped
                    self.statements(tree.children(node), looped)
                case tree.Block(statements):
                    self.statements(statements, looped)
                case tree.Message():
                    pass
                case _:
                    self._read([node], looped)

    def _read(self, roots: Iterable[tree.Node], looped: set[tree.Declaration]) -> None:
        for node in tree.walk(*roots, values_only=True):
            if isinstance(node, tree.Conditional | tree.Logical | tree.Range):
                self.unset -= looped
            elif isinstance(node, tree.Call) and not node.operator:
                self.unset -= {variable for variable in looped if variable.type.rank}
            elif tree.is_use(node) and node.declaration in self.unset:
                self.unset.remove(node.declaration)
                start = "the smallest int" if node.type.discrete else "NaN"
                message = (
                    f"`{node.name}` is read here before it is given a value, so it is {start}."
                )
                fix = f"Assign to it first: declaring it on line {node.declaration.span.line} does "
                self.report.warn("unset", node.span, message, fix + "not set it to 0.")
