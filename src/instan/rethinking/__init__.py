"""The functions of *Statistical Rethinking*, under the book's names with `_` for `.`."""

from instan.rethinking.datasets import data
from instan.rethinking.helpers import (
    HPDI,
    PI,
    center,
    coerce_index,
    inv_logit,
    logit,
    normalize,
    standardize,
    unstandardize,
)
from instan.rethinking.model import FormulaModel, check, is_formula, restore
from instan.rethinking.predictions import extract_prior, extract_samples, link, sim
from instan.rethinking.quadratic import Quap, quap
from instan.rethinking.sampled import FormulaFit, map2stan, stan, ulam
from instan.rethinking.summaries import coef, precis, stancode, vcov

__all__ = [
    "HPDI",
    "PI",
    "FormulaFit",
    "FormulaModel",
    "Quap",
    "center",
    "check",
    "coef",
    "coerce_index",
    "data",
    "extract_prior",
    "extract_samples",
    "inv_logit",
    "is_formula",
    "link",
    "logit",
    "map2stan",
    "normalize",
    "precis",
    "quap",
    "restore",
    "sim",
    "stan",
    "stancode",
    "standardize",
    "ulam",
    "unstandardize",
    "vcov",
]
