"""Pieces that many families share."""

from collections.abc import Callable
from dataclasses import replace
from math import inf

from instan.compiler.ir.subset import named
from instan.compiler.library.domains import real
from instan.compiler.library.scalar.logistic import log_sum_exp

# A variate that is allowed below zero, where its density vanishes.
unchecked_positive = replace(real, lower=0.0)


@named
def together(term: float) -> float:
    """A sum that `~` keeps or drops whole, as Stan does."""
    return term


def standardise(y: float, mu: float, sigma: float) -> float:
    """For cdfs, which an infinite limit of truncation must leave with a gradient of 0."""
    return y if abs(y) == inf else (y - mu) / sigma


def log_sum(count: int, log_term: Callable[[int], float]) -> float:
    """The log of the sum of `exp(log_term(k))` for k below `count`."""
    value = -inf
    for k in range(count):
        value = log_sum_exp(value, log_term(k))
    return value
