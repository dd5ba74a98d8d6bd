"""Lines that can be fitted, but hardly say what was meant."""

from collections.abc import Iterator, Sequence

from instan.compiler.stan import Diagnostic
from instan.formulas.tree import Line
from instan.formulas.ulam.expand import FUSED, inline
from instan.formulas.ulam.families import density_of
from instan.formulas.ulam.plan import Plan


def slips(plan: Plan, lines: Sequence[Line], outcome: str | None) -> Iterator[Diagnostic]:
    """`lines` are the user's, before any family has taken its link in."""
    built_in = {f"{name}_{link}": (name, x, k) for name, (x, k, link) in FUSED.items()}
    read = {name for line in plan.lines for part in line.inputs for name in part.names}
    read |= {name for x in plan.parameters for end in x.bounds if end for name in end.names}
    parameters = {each.name for each in plan.parameters}
    for line in (x for x in lines if x.arrow == "~" and not x.skips):
        density, subject = density_of(line.right), line.subject
        if density.name in built_in:
            plain, inverse, place = built_in[density.name]
            if inline(argument := density.arguments[place], lines).calls(inverse):
                message = (
                    f"`{density.name}` has its link built in, and {argument.quoted} has had it"
                    f" already. Write `{plain}`, or drop the link."
                )
                yield argument.span.point(message, "warning")
        # One whose prior reads other names may be a prediction.
        is_idle = subject.value in parameters - read and not line.right.names
        if outcome and is_idle:
            message = f"No line reads {subject.quoted}, so the data say nothing about it."
            yield subject.span.point(message, "warning")
        if subject.value == outcome and not plan.columns[subject.value].values.size:
            message = f"{subject.quoted} has no rows, so the fit is only the prior."
            yield subject.span.point(message, "warning")
