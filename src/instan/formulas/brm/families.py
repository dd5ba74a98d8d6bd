"""The families, their parameters and their links, each declared once.

A law is a Stan distribution whose arguments name the family's parameters in braces.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from math import inf
from typing import NamedTuple

import numpy as np


class Link(NamedTuple):
    inverse: str
    # Where there is one, default priors are set on the outcome's values on this scale.
    forward: Callable[[np.ndarray], np.ndarray] | None = None


def _off_zero(y: np.ndarray) -> np.ndarray:
    return np.where(y == 0, 0.1, y)


LINKS = {
    "identity": Link("{}", lambda y: y),
    "log": Link("exp({})", lambda y: np.log(_off_zero(y))),
    "inverse": Link("inv({})", lambda y: 1 / _off_zero(y)),
    "sqrt": Link("square({})", np.sqrt),
    "softplus": Link("log1p_exp({})"),
    "squareplus": Link("(({0} + sqrt(square({0}) + 4)) / 2)"),
    "logm1": Link("(1 + exp({}))"),
    "logit": Link("inv_logit({})"),
    "probit": Link("Phi({})"),
    "probit_approx": Link("Phi_approx({})"),
    "cloglog": Link("inv_cloglog({})"),
    "cauchit": Link("(0.5 + atan({}) / pi())"),
    "softit": Link("(1 - inv(1 + log1p_exp({})))"),
}
_REAL = ("identity", "log", "inverse", "softplus", "squareplus")
_POSITIVE = ("log", "identity", "inverse", "softplus", "squareplus")
_COUNTS = ("log", "identity", "sqrt", "softplus", "squareplus")
_CDFS = ("logit", "probit", "probit_approx", "cloglog", "cauchit", "softit")
_UNIT = (*_CDFS, "identity", "log")


class Parameter(NamedTuple):
    """Its `prior` is the default where it is one number, and `intercept` where it has a formula."""

    links: tuple[str, ...]
    lower: float
    upper: float
    prior: str
    intercept: str


WIDE = "student_t(3, 0, 2.5)"
_CHANCE = Parameter((*_CDFS, "identity"), 0, 1, "beta(1, 1)", "logistic(0, 1)")
_PRECISION = Parameter(_POSITIVE, 0, inf, "gamma(0.01, 0.01)", WIDE)
PARAMETERS = {
    "sigma": Parameter(_POSITIVE, 0, inf, "student_t(3, 0, {scale})", WIDE),
    "nu": Parameter(("logm1", "identity"), 1, inf, "gamma(2, 0.1)", "normal(2.7, 0.8)"),
    "alpha": Parameter(_REAL, -inf, inf, "normal(0, 4)", "normal(0, 4)"),
    "beta": Parameter(_POSITIVE, 0, inf, "gamma(1, 0.1)", "normal(1.7, 1.3)"),
    "ndt": Parameter(_POSITIVE, 0, inf, "uniform(0, min_Y)", ""),
    "disc": Parameter(_POSITIVE, 0, inf, "lognormal(0, 1)", "normal(0, 1)"),
    **dict.fromkeys(("shape", "phi"), _PRECISION),
    **dict.fromkeys(("quantile", "zi", "hu", "zoi", "coi"), _CHANCE),
}


class Support(NamedTuple):
    """The values that an outcome may take. Those in `ends` are left out."""

    words: str
    lower: float = -inf
    upper: float = inf
    whole: bool = False
    ends: tuple[float, ...] = ()


REALS = Support("numbers")
POSITIVES = Support("numbers above 0", 0, ends=(0,))
SHARES = Support("numbers strictly between 0 and 1", 0, 1, ends=(0, 1))
COUNTS = Support("whole numbers from 0", 0, whole=True)
BINARY = Support("0 or 1, or two labels", 0, 1, whole=True)
ORDERED = Support("whole numbers from 1, or ordered labels", 1, whole=True)
CATEGORIES = Support("labels", 1, whole=True)


@dataclass(frozen=True)
class Family:
    """`fused` has the laws that take a link in, and `steps` the values that a law is written with.

    `zeros` says how a share of zeros (hu or zi), or of zeros and ones (zoi), joins the law.
    """

    law: str
    parameters: tuple[str, ...]  # besides mu
    links: tuple[str, ...]
    support: Support
    additions: tuple[str, ...] = ("weights", "cens", "trunc", "mi")
    fused: Mapping[str, str] = field(default_factory=dict)
    steps: Mapping[str, str] = field(default_factory=dict)
    priors: Mapping[str, str] = field(default_factory=dict)  # in place of the usual defaults
    on_log_scale: bool = False
    zeros: str = ""
    joint: str = ""  # the law of several responses with correlated residuals


_WITH_SE = ("weights", "se", "cens", "trunc", "mi")
_RATES, _TRIALS = ("weights", "cens", "trunc", "rate"), ("weights", "trials", "cens", "trunc")
FAMILIES = {
    "gaussian": Family(
        "normal({mu}, {sigma})",
        ("sigma",),
        (*_REAL, *_CDFS),
        REALS,
        _WITH_SE,
        joint="multi_normal_cholesky({mu}, {sigma})",
    ),
    "student": Family(
        "student_t({nu}, {mu}, {sigma})",
        ("sigma", "nu"),
        (*_REAL, *_CDFS),
        REALS,
        _WITH_SE,
        joint="multi_student_t_cholesky({nu}, {mu}, {sigma})",
    ),
    "skew_normal": Family(
        "skew_normal({mu} - {omega} * {lean}, {omega}, {alpha})",
        ("sigma", "alpha"),
        (*_REAL, *_CDFS),
        REALS,
        _WITH_SE,
        steps={
            "lean": "sqrt(2 / pi()) * {alpha} / sqrt(1 + square({alpha}))",
            "omega": "{sigma} / sqrt(1 - square({lean}))",
        },
    ),
    "exgaussian": Family(
        "exp_mod_normal({mu} - {beta}, {sigma}, inv({beta}))", ("sigma", "beta"), _REAL, REALS
    ),
    "asym_laplace": Family(
        "skew_double_exponential({mu}, 2 * {sigma}, {quantile})",
        ("sigma", "quantile"),
        _REAL,
        REALS,
    ),
    "lognormal": Family(
        "lognormal({mu}, {sigma})",
        ("sigma",),
        ("identity", "inverse"),
        POSITIVES,
        on_log_scale=True,
    ),
    "gamma": Family("gamma({shape}, {shape} / {mu})", ("shape",), _POSITIVE, POSITIVES),
    "exponential": Family("exponential(inv({mu}))", (), _POSITIVE, POSITIVES),
    "weibull": Family(
        "weibull({shape}, {mu} / tgamma(1 + inv({shape})))", ("shape",), _POSITIVE, POSITIVES
    ),
    "frechet": Family("frechet({nu}, {mu} / tgamma(1 - inv({nu})))", ("nu",), _POSITIVE, POSITIVES),
    "beta": Family("beta({mu} * {phi}, (1 - {mu}) * {phi})", ("phi",), _UNIT, SHARES),
    "bernoulli": Family(
        "bernoulli({mu})", (), _UNIT, BINARY, ("weights",), {"logit": "bernoulli_logit({mu})"}
    ),
    "binomial": Family(
        "binomial({trials}, {mu})",
        (),
        _UNIT,
        COUNTS,
        _TRIALS,
        {"logit": "binomial_logit({trials}, {mu})"},
    ),
    "beta_binomial": Family(
        "beta_binomial({trials}, {mu} * {phi}, (1 - {mu}) * {phi})",
        ("phi",),
        _UNIT,
        COUNTS,
        _TRIALS,
    ),
    "poisson": Family("poisson({mu})", (), _COUNTS, COUNTS, _RATES, {"log": "poisson_log({mu})"}),
    "negbinomial": Family(
        "neg_binomial_2({mu}, {shape})",
        ("shape",),
        _COUNTS,
        COUNTS,
        _RATES,
        {"log": "neg_binomial_2_log({mu}, {shape})"},
        priors={"shape": "inv_gamma(0.4, 0.3)"},
    ),
    "geometric": Family(
        "neg_binomial_2({mu}, {shape})",
        (),
        _COUNTS,
        COUNTS,
        _RATES,
        {"log": "neg_binomial_2_log({mu}, {shape})"},
    ),
    "categorical": Family("categorical_logit({mu})", (), ("logit",), CATEGORIES, ("weights",)),
    # ordinal.py has the laws of these.
    **dict.fromkeys(
        ("cumulative", "sratio", "cratio", "acat"),
        Family("", ("disc",), _CDFS, ORDERED, ("weights", "thres")),
    ),
}
FAMILIES["shifted_lognormal"] = replace(
    FAMILIES["lognormal"], parameters=("sigma", "ndt"), additions=("weights", "cens", "trunc")
)


def _with_zeros(name: str, zeros: str, *more: str) -> Family:
    base = FAMILIES[name]
    ends = tuple(x for x in base.support.ends if x and zeros != "zoi")
    words = (
        base.support.words + {0: "", 1: ", or 0", 2: ", 0 or 1"}[len(base.support.ends) - len(ends)]
    )
    kept = ("weights",) if zeros == "zoi" else _TRIALS
    return replace(
        base,
        parameters=(*base.parameters, zeros, *more),
        support=base.support._replace(words=words, ends=ends),
        additions=tuple(x for x in base.additions if x in kept),
        zeros=zeros,
    )


for _name in ("poisson", "negbinomial", "gamma", "lognormal"):
    FAMILIES[f"hurdle_{_name}"] = _with_zeros(_name, "hu")
for _name in ("poisson", "negbinomial", "binomial", "beta_binomial", "beta"):
    FAMILIES[f"zero_inflated_{_name}"] = _with_zeros(_name, "zi")
FAMILIES["zero_one_inflated_beta"] = _with_zeros("beta", "zoi", "coi")

# Those of brms that instan lacks.
LACKING = [
    "com_poisson",
    "cox",
    "custom_family",
    "dirichlet",
    "dirichlet_multinomial",
    "discrete_weibull",
    "gen_extreme_value",
    "hurdle_cumulative",
    "inverse.gaussian",
    "logistic_normal",
    "multinomial",
    "von_mises",
    "wiener",
    "xbeta",
    "zero_inflated_asym_laplace",
]
