"""The functions of *Statistical Rethinking*, under the book's names with `_` for `.`."""

from instan.api.ulam import FormulaModel, map2stan, quap, stan, ulam
from instan.checks.extracting import extract_prior, extract_samples
from instan.checks.linking import link, sim
from instan.results.quantities.precis import coef, precis, vcov
from instan.rethinking.datasets import data
from instan.rethinking.helpers import (
    HPDI,
    PI,
    center,
    coerce_index,
    inv_logit,
    logit,
    normalize,
    stancode,
    standardize,
    unstandardize,
)
from instan.rethinking.simulations import dordlogit, pordlogit, rlkjcorr, rordlogit, sim_happiness

__all__ = [
    "HPDI",
    "PI",
    "FormulaModel",
    "center",
    "coef",
    "coerce_index",
    "data",
    "dordlogit",
    "extract_prior",
    "extract_samples",
    "inv_logit",
    "link",
    "logit",
    "map2stan",
    "normalize",
    "pordlogit",
    "precis",
    "quap",
    "rlkjcorr",
    "rordlogit",
    "sim",
    "sim_happiness",
    "stan",
    "stancode",
    "standardize",
    "ulam",
    "unstandardize",
    "vcov",
]
