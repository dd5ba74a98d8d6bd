"""The table of what a program can be compiled for.

The treatments by role are imported where they are used, since sampling needs none of them.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from instan.compiler.ir.algebra import convert
from instan.compiler.ir.expr import FLOAT, POINTER, ZERO, Symbol
from instan.compiler.ir.statements import Entry
from instan.compiler.lower.nodes import model_statements
from instan.compiler.lower.program import ProgramLowering
from instan.compiler.stan import tree


class Purpose(NamedTuple):
    """`density` writes the entry `gradient`, whose cost is published. `entry` writes any other."""

    density: Callable[[ProgramLowering], Entry] | None = None
    entry: Callable[[ProgramLowering], Entry] | None = None
    sites: bool = False  # whether the density has the entries for learned coordinates
    checks: bool = False  # whether the set-up checks the data, or relies on one that has
    describes: bool = True  # whether it publishes the variables' shapes, as all that check do
    thins: bool = False  # whether it takes the further input `kept`

    def set_up(self, program: tree.Program, constants: Mapping[str, int]) -> ProgramLowering:
        whole = ProgramLowering(program, constants)
        if self.thins:
            whole.read_kept()
        if not self.checks:
            whole.setup.body[:] = whole.unchecked(whole.setup.body, self.describes)
        return whole


def _prior(whole: ProgramLowering) -> Entry:
    from instan.compiler.lower.terms import Terms

    return whole.gradient(Terms)


def _thinned(whole: ProgramLowering) -> Entry:
    from instan.compiler.lower.points import Points, Thinning

    return whole.gradient(lambda lower: Points(Thinning(lower, whole.kept)))


def _priors(whole: ProgramLowering) -> Entry:
    """`part` writes each top-level prior, the rest of the prior and the Jacobian."""
    from instan.compiler.lower.terms import Priors

    q, out, lower, builder = whole.start(), Symbol("out", POINTER), whole.lower, whole.builder
    priors = lower.treatment = Priors(lower)
    lower.target, lower.frame.drops = builder.cell("target", 0.0), False
    whole.constrain(q)
    lower.run(priors.needed(model_statements(whole.program)))
    cells = *priors.cells.values(), priors.rest, lower.target
    for place, total in enumerate([builder.read(cell, ZERO, FLOAT) for cell in cells]):
        builder.store(out, place, total)
    return whole.finish("part", q, out)


def _points(whole: ProgramLowering) -> Entry:
    """`part` fills a `Window`, and leaves the number of all points in `out[0]`."""
    from instan.compiler.lower.points import Points, Window

    q, lower, builder = whole.start(), whole.lower, whole.builder
    lower.target, lower.frame.drops = builder.cell("target", 0.0), False
    window = Window(lower)
    lower.treatment = Points(window)
    whole.constrain(q)
    lower.run(model_statements(whole.program))
    builder.store(window.out, 0, convert(window.advance(ZERO), FLOAT))
    return whole.finish("part", q, window.out, window.size)


PURPOSES = {
    "sampling": Purpose(ProgramLowering.gradient, ProgramLowering.outputs, sites=True, checks=True),
    "optimising": Purpose(partial(ProgramLowering.gradient, jacobian=False), checks=True),
    "inits": Purpose(entry=ProgramLowering.unconstrain, checks=True),
    "prior": Purpose(_prior, sites=True),
    "thinned": Purpose(_thinned, sites=True, thins=True),
    "priors": Purpose(entry=_priors, describes=False),
    "points": Purpose(entry=_points, describes=False),
}
