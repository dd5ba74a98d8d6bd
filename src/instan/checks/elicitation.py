"""The parameters of a prior, from what is believed of a quantity."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from scipy import optimize, special

from instan.checks.prediction import check_choice

# Each symmetric family's quantile function, at location 0 and scale 1.
_STANDARD: dict[str, Callable[..., Any]] = {
    "normal": special.ndtri,
    "student_t": lambda p, nu: special.stdtrit(nu, p),
    "cauchy": lambda p: math.tan(math.pi * (p - 0.5)),
    "logistic": special.logit,
    "double_exponential": lambda p: -math.log(2 - 2 * p),
}
_HALVES = [f"half_{name}" for name in ("normal", "student_t", "cauchy")]
_POSITIVE = ("lognormal", "gamma", "inv_gamma", "weibull", "beta")
FAMILIES = (*_STANDARD, "uniform", *_POSITIVE, "exponential", *_HALVES)


class Prior(dict[str, float]):
    """Parameters by Stan's names, in Stan's order. It prints as a program would have it."""

    family: str

    def __repr__(self) -> str:
        # Enough digits that a location stays apart from its neighbours on the scale of sigma.
        ratio = abs(self["mu"]) / self["sigma"] if "mu" in self else 0
        if self.family == "uniform":
            ratio = abs(self["alpha"]) / (self["beta"] - self["alpha"])
        digits = 4 + int(math.log10(max(ratio, 1)))
        return f"{self.family}({', '.join(f'{x:z.{digits}g}' for x in self.values())})"


def prior(
    family: str,
    between: tuple[float, float] | None = None,
    prob: float = 0.95,
    *,
    below: float | None = None,
    nu: float = 3,
) -> Prior:
    """The member of a family that puts `prob` between two values, and equal shares on each side.

    The exponential and the half families have one parameter, and put `prob` `below` a value.
    `nu` is the degrees of freedom of a Student t.
    """
    check_choice("family", family, FAMILIES)
    if not (0 < prob < 1 or (prob == 1 and family == "uniform")):
        raise ValueError(f"prob must lie between 0 and 1, not {prob}.")
    if not nu > 0:
        raise ValueError(f"nu must be positive, not {nu}.")
    if (between is None) == (below is None):
        raise ValueError("Give either between=(low, high) or below=high.")
    low, high = (0, below) if between is None else between
    if high is None or not -math.inf < low < high < math.inf:
        raise ValueError(f"The ends must be finite and in order, not {low} and {high}.")
    name, tail = family.removeprefix("half_"), (1 - prob) / 2
    shape = {"nu": float(nu)} if name == "student_t" else {}
    if family in (*_HALVES, "exponential"):
        if low != 0:
            raise ValueError(f"{family} starts at 0 and has one parameter: give below=high.")
        if family == "exponential":
            found = {"beta": -math.log1p(-prob) / high}
        else:
            found = {**shape, "mu": 0, "sigma": high / _STANDARD[name](1 - tail, **shape)}
    elif between is None:
        raise ValueError(f"{family} has two parameters: give between=(low, high).")
    elif family in _STANDARD:
        scale = (high - low) / 2 / _STANDARD[name](1 - tail, **shape)
        found = {**shape, "mu": (low + high) / 2, "sigma": scale}
    elif family == "uniform":
        margin = (high - low) * tail / prob
        found = {"alpha": low - margin, "beta": high + margin}
    elif low <= 0 or (family == "beta" and high >= 1):
        ends = "between 0 and 1" if family == "beta" else "above 0"
        raise ValueError(f"For {family}, both ends must lie strictly {ends}.")
    else:
        found = _positive(family, low, high, tail)
    result = Prior({key: float(value) for key, value in found.items()})
    result.family = name
    return result


def _positive(family: str, low: float, high: float, tail: float) -> dict[str, Any]:
    width = math.log(high) - math.log(low)
    if family == "lognormal":
        return {"mu": math.log(low) + width / 2, "sigma": width / 2 / -special.ndtri(tail)}
    if family == "weibull":
        shape = math.log(math.log(tail) / math.log1p(-tail)) / width
        return {"alpha": shape, "sigma": high / (-math.log(tail)) ** (1 / shape)}
    if family == "beta":

        def second(a: float) -> float:
            return _root(lambda b: tail - special.betaincc(a, b, high), 60)

        a = _root(lambda a: special.betainc(a, second(a), low) - tail)
        return {"alpha": a, "beta": second(a)}
    # The ratio of the ends fixes the shape, and the reciprocal of a gamma has the same ratio.
    shape = _root(lambda a: special.gammainc(a, special.gammainccinv(a, tail) * low / high) - tail)
    top = special.gammainccinv(shape, tail)
    return {"alpha": shape, "beta": top / high if family == "gamma" else top * low}


def _root(function: Callable[[float], Any], reach: float = 25) -> float:
    """Of a function that changes sign once among the positive numbers."""
    for least in (-reach, -6, -3):
        if function(math.exp(least)) * function(math.exp(reach)) < 0:
            return math.exp(optimize.brentq(lambda x: function(math.exp(x)), least, reach))
    raise ValueError("No member of the family has so narrow or so wide an interval.")
