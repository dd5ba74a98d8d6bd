"""One linear formula as it is being written, which each kind of term adds to."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import inf

from instan.formulas.brm.coefficients import Coefficients
from instan.formulas.brm.draft import Draft, Maker
from instan.formulas.brm.expressions import number
from instan.formulas.brm.priors import Address, Place, Slot
from instan.formulas.tree import Node


@dataclass
class Linear:
    """`terms` add up to its value in the row at hand.

    `scale` is that of the default priors of its standard deviations, and `intercept` the default
    prior of its intercept. An ordinal mean has `thresholds` in place of that, and its `specific`
    terms are vectors with a cell for each.
    """

    draft: Draft
    place: Place
    scale: float = 2.5
    intercept: str = ""
    sigma: str = ""
    thresholds: int = 0
    terms: list[str] = field(default_factory=list)
    specific: list[str] = field(default_factory=list)
    # What the coefficient of each term with mo, me or mi multiplies, by the parts of its name.
    products: dict[frozenset[str], str] = field(default_factory=dict)
    unpenalised: list[tuple[list[str], Maker]] = field(default_factory=list)  # of smooths
    series: Node | None = None  # the term that ties residuals together over time
    shift: str = ""  # what centring the predictors has added to the intercept

    def __post_init__(self) -> None:
        self.coefficients = Coefficients(self.draft, self.place, self.sigma)

    def spread(self, kind: str, coef: str = "", group: str = "") -> Slot:
        """A standard deviation."""
        default = f"student_t(3, 0, {number(self.scale)})"
        return Slot(Address(kind, self.place, coef, group), default, 0, inf)
