"""A fit's rows as its user knows them."""

from instan.checks.effects.designs.base import Design, no_column
from instan.checks.effects.designs.program import ProgramDesign
from instan.checks.effects.designs.regression import RegressionDesign
from instan.checks.prediction import one_outcome
from instan.results.draws import Draws
from instan.results.source import dialect_of

__all__ = ["Design", "design_of", "no_column"]


def design_of(fit: Draws, of: str | None = None) -> Design:
    if isinstance(fit, Draws) and dialect_of(fit) == "brm":
        return RegressionDesign(fit, of)
    return ProgramDesign(fit, one_outcome(fit, of, "outcome"))
