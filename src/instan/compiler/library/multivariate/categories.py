"""Distributions of categories, of their counts and of their probabilities."""

from math import inf

from instan.compiler.ir.maths import log
from instan.compiler.ir.subset import Array, Random, empty, require, tabulate, total
from instan.compiler.library import random as draw
from instan.compiler.library.containers import checks
from instan.compiler.library.containers.reductions import (
    cumulative_sum,
    log_sum_exp,
    softmax,
    sum_,
    sum_of,
)
from instan.compiler.library.containers.shapes import reverse
from instan.compiler.library.declare import Keep, distribution, function
from instan.compiler.library.domains import positive_count
from instan.compiler.library.multivariate import domains
from instan.compiler.library.scalar.elementary import lmultiply
from instan.compiler.library.scalar.gamma import lbeta, log_gamma


def check_category(y: int, count: int) -> None:
    require(y <= count, "the outcome is {}, but there are only {} categories", y, count)


def pick(random: Random, weights: Array) -> int:
    """An index from 0, drawn in proportion to the weights."""
    sums = cumulative_sum(weights)
    goal = draw.uniform(random) * sums[len(sums) - 1]
    return total(len(sums) - 1, lambda k: 1 if sums[k] <= goal else 0)


@distribution("categorical", y=positive_count, theta=domains.simplex)
class Categorical:
    """Category k with probability theta[k]."""

    @staticmethod
    def check(y: int, theta: Array) -> None:
        check_category(y, len(theta))

    @staticmethod
    def lpdf(y: int, theta: Array) -> float:
        return log(theta[y - 1])

    @staticmethod
    def rng(random: Random, theta: Array) -> int:
        return 1 + pick(random, theta)

    @staticmethod
    def categories(theta: Array) -> int:
        return len(theta)


@distribution("categorical_logit", y=positive_count, beta=domains.finite_vector)
class CategoricalLogit:
    """Category k with probability softmax(beta)[k]."""

    @staticmethod
    def check(y: int, beta: Array) -> None:
        check_category(y, len(beta))

    @staticmethod
    def lpdf(y: int, beta: Array) -> float:
        return beta[y - 1] - log_sum_exp(beta)

    @staticmethod
    def rng(random: Random, beta: Array) -> int:
        checks.not_empty(beta)
        return 1 + pick(random, softmax(beta))

    @staticmethod
    def categories(beta: Array) -> int:
        return len(beta)


def _arrangements(y: Array, of: Array, keep: Keep) -> float:
    checks.same_size(len(y), len(of), "the numbers of counts and of categories")
    return log_gamma(sum_(y) + 1.0) - sum_of(y, lambda n: log_gamma(n + 1.0)) if keep() else 0.0


@distribution("multinomial", y=domains.counts, theta=domains.simplex)
class Multinomial:
    """Counts of independent draws from the categories' probabilities theta."""

    @staticmethod
    def lpdf(y: Array, theta: Array, keep: Keep) -> float:
        constant = _arrangements(y, theta, keep)
        return constant + total(len(y), lambda k: y[k] * log(theta[k] if y[k] > 0 else 1.0))


@distribution("multinomial_logit", y=domains.counts, beta=domains.finite_vector)
class MultinomialLogit:
    """As `multinomial`, with probabilities softmax(beta)."""

    @staticmethod
    def lpdf(y: Array, beta: Array, keep: Keep) -> float:
        constant = _arrangements(y, beta, keep)
        return constant + total(len(y), lambda k: y[k] * beta[k]) - sum_(y) * log_sum_exp(beta)


@function("vector, int -> int[]")
def multinomial_rng(random: Random, theta: Array, trials: int) -> Array:
    checks.simplex(theta, "theta ")
    require(trials >= 0, "the number of trials is {}, but must be zero or more", trials)
    remaining = reverse(cumulative_sum(reverse(theta)))
    counts, left = empty(len(theta), int), trials
    for k in range(len(theta)):
        counts[k] = draw.binomial(random, left, theta[k] / remaining[k]) if theta[k] > 0.0 else 0
        left -= counts[k]
    return counts


@function("vector, int -> int[]")
def multinomial_logit_rng(random: Random, beta: Array, trials: int) -> Array:
    checks.each(beta, lambda value: value < inf, "below infinity", "beta ")
    return multinomial_rng(random, softmax(beta), trials)


@distribution("dirichlet", theta=domains.simplexes, alpha=domains.positive_vectors)
class Dirichlet:
    """Probabilities with mean alpha / sum(alpha), closer to it as that sum grows."""

    @staticmethod
    def lpdf(theta: Array, alpha: Array, keep: Keep) -> float:
        checks.same_size(len(theta), len(alpha), "the sizes of the variate and of alpha")
        constant = log_gamma(sum_(alpha)) - sum_of(alpha, log_gamma) if keep("alpha") else 0.0
        return constant + total(len(theta), lambda k: lmultiply(alpha[k] - 1.0, theta[k]))

    @staticmethod
    def rng(random: Random, alpha: Array) -> Array:
        # Gamma draws of small shape underflow, so their logarithms are drawn.
        logs = empty(len(alpha))
        for k in range(len(alpha)):
            logs[k] = log(draw.gamma(random, alpha[k] + 1.0)) - draw.exponential(random) / alpha[k]
        return softmax(logs)

    @staticmethod
    def mean(alpha: Array) -> Array:
        return tabulate(len(alpha), lambda k: alpha[k] / sum_(alpha))


@distribution("dirichlet_multinomial", y=domains.counts, alpha=domains.positive_vector)
class DirichletMultinomial:
    """Counts that are multinomial given probabilities that are `dirichlet(alpha)`."""

    @staticmethod
    def lpdf(y: Array, alpha: Array, keep: Keep) -> float:
        checks.same_size(len(y), len(alpha), "the numbers of counts and of categories")

        def term(n: int, shape: float) -> float:
            return lbeta(shape, float(n)) + (log(float(n)) if keep() else 0.0) if n > 0 else 0.0

        return term(sum_(y), sum_(alpha)) - total(len(y), lambda k: term(y[k], alpha[k]))


@function("vector, int -> int[]")
def dirichlet_multinomial_rng(random: Random, alpha: Array, trials: int) -> Array:
    checks.positive_finite(alpha, "alpha ")
    return multinomial_rng(random, Dirichlet.rng(random, alpha), trials)
