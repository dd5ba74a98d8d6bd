"""Counts with an upper limit."""

from dataclasses import replace
from math import inf

from instan.compiler.ir.maths import exp, log
from instan.compiler.ir.subset import Random, require
from instan.compiler.library import random as draw
from instan.compiler.library.declare import distribution
from instan.compiler.library.domains import (
    binary,
    count,
    finite,
    integer,
    positive_finite,
    probability,
    real,
)
from instan.compiler.library.scalar.gamma import lchoose, log_rising
from instan.compiler.library.scalar.incomplete import log_inc_beta
from instan.compiler.library.scalar.logistic import (
    inv_logit,
    log1m,
    log1m_exp,
    log1m_inv_logit,
    log_inv_logit,
    logit,
)
from instan.compiler.library.univariate.bounded import Uniform
from instan.compiler.library.univariate.terms import log_sum, together

unchecked_count = replace(integer, lower=0)


@distribution("bernoulli", n=binary, theta=probability)
class Bernoulli:
    """1 with probability theta, and otherwise 0."""

    cdf_variate = integer

    @staticmethod
    def lpdf(n: int, theta: float) -> float:
        return log(theta) if n == 1 else log1m(theta)

    @staticmethod
    def lcdf(n: int, theta: float) -> float:
        return -inf if n < 0 else (log1m(theta) if n == 0 else 0.0)

    @staticmethod
    def lccdf(n: int, theta: float) -> float:
        return 0.0 if n < 0 else (log(theta) if n == 0 else -inf)

    @staticmethod
    def rng(random: Random, theta: float) -> int:
        return int(draw.uniform(random) < theta)

    @staticmethod
    def mean(theta: float) -> float:
        return theta


@distribution("bernoulli_logit", n=binary, alpha=real)
class BernoulliLogit:
    """1 with log odds alpha, and otherwise 0."""

    @staticmethod
    def lpdf(n: int, alpha: float) -> float:
        return log_inv_logit((2.0 * n - 1.0) * alpha)

    @staticmethod
    def rng(random: Random, alpha: float) -> int:
        return int(draw.uniform(random) * (1.0 + exp(-alpha)) < 1.0)  # has no branch to mispredict

    @staticmethod
    def mean(alpha: float) -> float:
        return inv_logit(alpha)


@distribution("binomial", n=count, N=count, theta=probability)
class Binomial:
    """The successes in N trials, each with probability theta."""

    cdf_variate = integer

    @staticmethod
    def lpdf(n: int, N: int, theta: float) -> float:
        successes = n * log(theta) if n != 0 else 0.0
        failures = (N - n) * log1m(theta) if n != N else 0.0
        return successes + failures + lchoose(float(N), float(n)) if n <= N else -inf

    @staticmethod
    def lcdf(n: int, N: int, theta: float) -> float:
        if n < 0 or n >= N:
            return -inf if n < 0 else 0.0
        return log_inc_beta(float(N - n), n + 1.0, -logit(theta))

    @staticmethod
    def lccdf(n: int, N: int, theta: float) -> float:
        if n < 0 or n >= N:
            return 0.0 if n < 0 else -inf
        return log_inc_beta(n + 1.0, float(N - n), logit(theta))

    @staticmethod
    def rng(random: Random, N: int, theta: float) -> int:
        return draw.binomial(random, N, theta)

    @staticmethod
    def mean(N: int, theta: float) -> float:
        return N * theta


@distribution("binomial_logit", n=count, N=count, alpha=finite)
class BinomialLogit:
    """The successes in N trials, each with log odds alpha."""

    @staticmethod
    def check(n: int, N: int) -> None:
        require(n <= N, "there are {} successes, but only {} trials", n, N)

    @staticmethod
    def lpdf(n: int, N: int, alpha: float) -> float:
        kernel = n * log_inv_logit(alpha) + (N - n) * log1m_inv_logit(alpha)
        return kernel + lchoose(float(N), float(n))

    @staticmethod
    def rng(random: Random, N: int, alpha: float) -> int:
        return draw.binomial(random, N, inv_logit(alpha))

    @staticmethod
    def mean(N: int, alpha: float) -> float:
        return N * inv_logit(alpha)


@distribution(
    "beta_binomial", n=unchecked_count, N=count, alpha=positive_finite, beta=positive_finite
)
class BetaBinomial:
    """The successes in N trials whose probability is a beta(alpha, beta) variate."""

    cdf_variate = integer

    @staticmethod
    def lpdf(n: int, N: int, alpha: float, beta: float) -> float:
        if n < 0 or n > N:
            return -inf
        outcomes = log_rising(alpha, float(n)) + log_rising(beta, float(N - n))
        return together(outcomes - log_rising(alpha + beta, float(N))) + lchoose(float(N), float(n))

    @staticmethod
    def lcdf(n: int, N: int, alpha: float, beta: float) -> float:
        if n < 0 or n >= N:
            return -inf if n < 0 else 0.0
        lower = n < N * alpha / (alpha + beta)
        first, size = (0, n + 1) if lower else (n + 1, N - n)
        tail = log_sum(size, lambda k: BetaBinomial.lpdf(first + k, N, alpha, beta))
        return tail if lower else log1m_exp(tail)

    @staticmethod
    def lccdf(n: int, N: int, alpha: float, beta: float) -> float:
        return BetaBinomial.lcdf(N - n - 1, N, beta, alpha)

    @staticmethod
    def rng(random: Random, N: int, alpha: float, beta: float) -> int:
        return draw.binomial(random, N, draw.beta(random, alpha, beta))

    @staticmethod
    def mean(N: int, alpha: float, beta: float) -> float:
        return N * alpha / (alpha + beta)


@distribution("hypergeometric", n=count, N=count, a=count, b=count)
class Hypergeometric:
    """The successes among N items taken, without replacement, from a successes and b failures."""

    @staticmethod
    def check(N: int, a: int, b: int) -> None:
        require(a + b >= N, "{} items are taken, but there are only {}", N, a + b)

    @staticmethod
    def lpdf(n: int, N: int, a: int, b: int) -> float:
        if n > a or n > N or N - n > b:
            return -inf
        ways = lchoose(float(a), float(n)) + lchoose(float(b), float(N - n))
        return ways - lchoose(float(a + b), float(N))

    @staticmethod
    def rng(random: Random, N: int, a: int, b: int) -> int:
        return draw.hypergeometric(random, a, b, N)

    @staticmethod
    def mean(N: int, a: int, b: int) -> float:
        return float(N) * a / (a + b)


@distribution("discrete_range", n=integer, lower=integer, upper=integer)
class DiscreteRange:
    """Uniform on the integers from lower to upper."""

    @staticmethod
    def check(lower: int, upper: int) -> None:
        require(lower <= upper, "the lower bound is {}, but the upper is only {}", lower, upper)

    @staticmethod
    def lpdf(n: int, lower: int, upper: int) -> float:
        return -log(upper - lower + 1.0) if n >= lower and n <= upper else -inf

    @staticmethod
    def lcdf(n: int, lower: int, upper: int) -> float:
        return Uniform.lcdf(n + 1.0, float(lower), upper + 1.0)

    @staticmethod
    def lccdf(n: int, lower: int, upper: int) -> float:
        return Uniform.lccdf(n + 1.0, float(lower), upper + 1.0)

    @staticmethod
    def rng(random: Random, lower: int, upper: int) -> int:
        return lower + draw.below(random, upper - lower + 1)

    @staticmethod
    def mean(lower: int, upper: int) -> float:
        return 0.5 * lower + 0.5 * upper
